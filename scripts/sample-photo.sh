#!/usr/bin/env bash
# Prints the path of a real photo: scikit-image's cat, from Debian's python3-skimage. If that package is not installed,
# only its archive is fetched, and the one file is kept under build/.
set -euo pipefail

installed=/usr/lib/python3/dist-packages/skimage/data/chelsea.png
kept=$(cd "$(dirname "$0")/.." && pwd)/build/chelsea.png

if [[ -f $installed ]]; then
  echo "$installed"
  exit
fi

if [[ ! -f $kept ]]; then
  mkdir -p "$(dirname "$kept")"
  folder=$(mktemp -d "$kept.XXXXXX")
  trap 'rm -rf "$folder"' EXIT
  cd "$folder"
  # Package lists of its own work without root, and where the system's are missing or stale.
  mkdir -p lists/partial
  own=(-qq -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder" -o "APT::Sandbox::User=$(id -un)")
  download() {
    apt-get download -qq -o "APT::Sandbox::User=$(id -un)" python3-skimage 2>/dev/null ||
      { apt-get "${own[@]}" update && apt-get "${own[@]}" download python3-skimage; }
  }
  if ! command -v apt-get >/dev/null || ! download >&2; then
    echo "The sample photo comes from Debian's python3-skimage, which could not be fetched. Name your own: IMAGE=photo.jpg" >&2
    exit 1
  fi
  dpkg-deb --fsys-tarfile python3-skimage_*.deb | tar -xO ".$installed" >photo
  mv photo "$kept"
fi
echo "$kept"
