#!/usr/bin/env bash
# Starts a private daemon, compiles the headline shapes, asks for them again, and runs them if
# there is a GPU.
#
#   examples/demo.sh [FOLDER_OF_KILND_AND_KILN]
set -euo pipefail

[[ $# -eq 0 ]] || PATH=$(realpath "$1"):$PATH
shapes=$(dirname "$0")/headline.csv
scratch=$(mktemp -d)
export KILN_SOCKET=$scratch/kiln.sock

kilnd --socket "$KILN_SOCKET" --state-dir "$scratch/state" 2>"$scratch/kilnd.log" &
daemon=$!
trap 'kill "$daemon" 2>/dev/null && wait "$daemon"; rm -rf "$scratch"' EXIT
until kiln stats >/dev/null 2>&1; do
  if ! kill -0 "$daemon" 2>/dev/null || ((SECONDS > 60)); then
    cat "$scratch/kilnd.log" >&2
    exit 1
  fi
  sleep 0.1
done

printf '\n== Cold: the daemon compiles\n'
kiln prewarm "$shapes"
printf '\n== Warm: every process on the node now gets these from the cache\n'
kiln prewarm "$shapes"
printf '\n== The daemon\n'
kiln stats

printf '\n== On the GPU: launch, check and time\n'
if ! kiln run "$shapes" 2>"$scratch/run.log"; then
  cat "$scratch/run.log" >&2
  grep -q 'no GPU' "$scratch/run.log" || exit 1
  echo "With no GPU the kernels were compiled, but not run."
fi
