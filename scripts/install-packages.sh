#!/usr/bin/env bash
# Installs those Debian packages of the named sets that are missing. On macOS, it takes the build set from Homebrew.
set -euo pipefail

usage() {
  echo "Usage: $0 SET..., where a set is build, python, test, server, lint, fuzz, arm64, mca, clblast or emulator." >&2
  exit 2
}

# In A|B, either will do, and A is the one to install.
wanted=()
(($# > 0)) || usage
for set in "$@"; do
  case $set in
    build)
      wanted+=(g++ cmake ninja-build ca-certificates libcli11-dev libfmt-dev nlohmann-json3-dev libprotozero-dev
        zlib1g-dev libpng-dev 'libjpeg-dev|libjpeg62-turbo-dev' 'libcurl4-openssl-dev|libcurl4-gnutls-dev'
        libpcre2-dev libutf8proc-dev libxxhash-dev opencl-c-headers ocl-icd-libopencl1 pocl-opencl-icd
        libboost-dev libboost-context-dev libssl-dev libedit-dev libutfcpp-dev libzip-dev libwebp-dev libsndfile1-dev libsoxr-dev)
      ;;
    python) wanted+=(python3-venv python3-dev) ;;
    test) wanted+=(libgtest-dev libgmock-dev libsimde-dev oclgrind clang-19 pkgconf git zsh fish qemu-user espeak-ng) ;;
    server) wanted+=(chromium chromium-driver nginx-light) ;;
    lint) wanted+=(clang-22 clang-format-19 clang-tidy-22 shellcheck libfast-float-dev) ;;
    fuzz) wanted+=(clang-19 libclang-rt-19-dev) ;;
    arm64) wanted+=(g++-aarch64-linux-gnu qemu-user) ;;
    mca) wanted+=(llvm-19) ;;
    clblast) wanted+=(libclblast-dev ocl-icd-opencl-dev) ;;
    emulator)
      wanted+=(bochs bochs-term bochsbios vgabios isolinux syslinux-common genisoimage busybox-static cpio)
      ;;
    *) usage ;;
  esac
done

if [[ $(uname) == Darwin && $* == build ]] && command -v brew >/dev/null; then
  formulae=(cmake ninja cli11 fmt fast_float nlohmann-json protozero libpng jpeg-turbo pcre2 utf8proc xxhash
    libzip utf8cpp boost webp libsndfile libsoxr)
  brew list --formula "${formulae[@]}" >/dev/null 2>&1 || brew install "${formulae[@]}"
  exit 0
fi

if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
  echo "This system has no apt, so nothing is installed. It needs its own versions of: ${wanted[*]%%|*}" >&2
  exit 0
fi

missing=()
for entry in "${wanted[@]}"; do
  IFS='|' read -ra choices <<<"$entry"
  states=$(dpkg-query --show --showformat ' ${db:Status-Status} ' "${choices[@]}" 2>/dev/null || true)
  [[ $states == *' installed '* ]] || missing+=("${choices[0]}")
done
((${#missing[@]} > 0)) || exit 0

as_root=(env DEBIAN_FRONTEND=noninteractive)
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing, and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  as_root=(sudo "${as_root[@]}")
fi
echo "Installing ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}"
