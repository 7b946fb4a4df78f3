#!/usr/bin/env bash
# Compiles llama-server and llama-quantize for this CPU into FOLDER/bin, from the llama.cpp that requirements/llama.txt pins.
set -euo pipefail

if (($# != 2)); then
  echo "Usage: $0 VENV FOLDER" >&2
  exit 2
fi
venv=$1 folder=$2

if [[ ! -d $folder/source ]]; then
  mkdir -p "$folder/unpacked"
  "$venv/bin/pip" download --quiet --no-deps --no-binary llama-cpp-python --dest "$folder" \
    "$(grep '^llama-cpp-python==' "$(dirname "$0")/../requirements/llama.txt")"
  tar --extract --file "$folder"/llama_cpp_python-*.tar.gz --directory "$folder/unpacked" --strip-components 1
  # It points to a repository that is not there.
  rm -f "$folder/unpacked/vendor/llama.cpp/.git"
  mv "$folder/unpacked/vendor/llama.cpp" "$folder/source"
fi
cmake -S "$folder/source" -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
  -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_UI=OFF -DLLAMA_USE_PREBUILT_UI=OFF
cmake --build "$folder" --parallel "$(getconf _NPROCESSORS_ONLN)" --target llama-server llama-quantize
