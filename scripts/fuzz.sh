#!/usr/bin/env bash
# Runs one libFuzzer target on the corpus in BUILD/corpus/TARGET. It goes on past a finding, and keeps each in
# BUILD/findings.
set -euo pipefail

if (($# != 3)); then
  echo "Usage: $0 BUILD SECONDS TARGET" >&2
  exit 2
fi
build=$1 seconds=$2 target=$3

mkdir -p "$build/findings" "$build/corpus/$target"
# A valid model may loop for ever or ask for any amount of memory, so those findings are kept but do not fail the run.
NYBBLE_FUZZ_TARGET=$target NYBBLE_FUZZ_MODEL=$build/corpus/model \
  ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=512 \
  "$build/tests/fuzz/nybble_fuzz" "$build/corpus/$target" -max_total_time="$seconds" -timeout=5 -fork=1 \
  -ignore_crashes=1 -ignore_timeouts=1 -ignore_ooms=1 -artifact_prefix="$build/findings/$target-" \
  >"$build/$target.log" 2>&1 || true
grep '^#' "$build/$target.log" | tail -n 1 | sed "s/^/$target /" | grep .
if compgen -G "$build/findings/$target-crash-*" || compgen -G "$build/findings/$target-leak-*"; then
  exit 1
fi
