#!/usr/bin/env bash
# Runs a command on Oclgrind's simulated device. Oclgrind itself exits with 0 whatever it finds, so this fails if its log
# has a race, an overrun or a misuse of the API.
set -euo pipefail

log=$(mktemp)
trap 'rm -f "$log"' EXIT
oclgrind --data-races --uniform-writes --check-api --max-errors 5 --log "$log" "$@"
if [[ -s $log ]]; then
  cat "$log" >&2
  exit 1
fi
