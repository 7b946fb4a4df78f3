#!/usr/bin/env bash
# Makes BUILD/nybble-gpu.tar.gz: the command, the GPU's tests and the benchmarks, with their libraries. It is for a Linux
# machine with no network, which has NVIDIA's driver, NVRTC, NumPy and a C library as new as this one's.
set -euo pipefail
usage="Usage: $0 BUILD VENV"
build=${1:?$usage}
venv=${2:?$usage}
bundle=$build/nybble-gpu

rm -rf "$bundle"
mkdir -p "$bundle"/{bin,lib,python/bench/gpu}
for program in "$build"/nybble "$build"/bench/nybble-gpu-kernels "$build"/tests/gpu/gpu_*_test; do
  strip -o "$bundle/bin/${program##*/}" "$program"
done
# The driver needs the host's own C and C++ libraries.
ldd "$bundle"/bin/* | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|mvec|resolv|stdc\+\+|gcc_s)\./ { print $3 }' | sort --unique |
  xargs -r cp --dereference --target-directory "$bundle/lib"

cp bench/{__init__,report}.py "$bundle/python/bench/"
cp bench/gpu/*.py "$bundle/python/bench/gpu/"
cp -r "$("$venv/bin/python" -c 'import gguf; print(gguf.__path__[0])')" "$bundle/python/"
cat >"$bundle/run" <<'SCRIPT'
#!/bin/sh
PYTHONPATH="$(dirname "$0")/python" exec python3 -u -m bench.gpu "$@"
SCRIPT
chmod +x "$bundle/run"

tar --create --gzip --exclude __pycache__ --file "$bundle.tar.gz.part" --directory "$build" nybble-gpu
mv "$bundle.tar.gz.part" "$bundle.tar.gz"
bytes=$(wc --bytes <"$bundle.tar.gz")
if ((bytes >= 50 << 20)); then
  echo "$bundle.tar.gz has $((bytes >> 20)) MiB, and must stay under 50." >&2
  exit 1
fi
echo "$bundle.tar.gz has $((bytes >> 20)) MiB. Unpack it beside an NVIDIA GPU, and see nybble-gpu/run --help."
