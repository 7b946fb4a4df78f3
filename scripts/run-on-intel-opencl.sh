#!/usr/bin/env bash
# Runs a command on Intel's OpenCL runtime for CPUs, which has the fp16 arithmetic and the sub-groups that PoCL lacks. The
# first argument is the folder that conda-forge's package is installed into.
set -euo pipefail

prefix=$(realpath -m "$1")
shift
if [[ ! -d $prefix/etc/OpenCL/vendors ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "Intel's OpenCL runtime is installed with micromamba, which is missing." >&2
    exit 1
  fi
  micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge intel-opencl-rt
fi
# It needs a newer C++ library than Debian 12's.
LD_PRELOAD=$prefix/lib/libstdc++.so.6 OCL_ICD_VENDORS=$prefix/etc/OpenCL/vendors exec "$@"
