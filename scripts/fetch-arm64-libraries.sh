#!/usr/bin/env bash
# Unpacks Debian's Arm64 builds of the libraries into a folder, for cross-compiling. The system is not changed.
set -euo pipefail

if (($# != 1)); then
  echo "Usage: $0 FOLDER" >&2
  exit 2
fi
[[ -d $1 ]] && exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/root"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o APT::Sandbox::User="$(id -un)"
  -o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$work")
"${apt[@]}" update

# These depend on the packages with their shared libraries and what those need, whose names differ between releases.
packages=(libedit-dev libfmt-dev libgmock-dev libgtest-dev libpcre2-dev libutf8proc-dev libxxhash-dev libzip-dev
  zlib1g-dev)
mapfile -t shared < <(apt-cache "${apt[@]:2}" depends --important --recurse "${packages[@]}" |
  grep -oP 'Depends: \K(lib(bsd|bz2|edit|fmt|lzma|md|pcre2-8|ssl|tinfo|utf8proc|xxhash|zip|zstd)|zlib1g)[-.0-9t]*$' |
  sort -u)
(cd "$work" && "${apt[@]}" download "${packages[@]}" "${shared[@]}")
for package in "$work"/*.deb; do dpkg-deb --extract "$package" "$work/root"; done

# The programs look in /usr/lib alone, and links to /lib would reach the host's.
[[ ! -d $work/root/lib ]] || cp --archive "$work/root/lib" "$work/root/usr"
find "$work/root/usr" -type l -lname '/lib/*' | while read -r link; do
  ln --symbolic --force "$(basename "$(readlink "$link")")" "$link"
done
mkdir -p "$(dirname "$1")"
mv "$work/root" "$1.partial"
mv "$1.partial" "$1"
