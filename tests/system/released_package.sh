#!/usr/bin/env bash
# Builds the last release's Debian package from the history, unless the folder already has it.
#
#   tests/system/released_package.sh FOLDER
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
folder=$1
compgen -G "$folder/kiln_*.deb" >/dev/null && exit

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git -C "$here/../.." archive "$(<"$here/../released/commit")" | tar -x -C "$work"
# An unoptimised build takes a third of the time, and writes the same store.
cmake -S "$work" -B "$work/build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=32 \
  -DKILN_BUILD_TESTS=OFF -DKILN_BUILD_BENCHMARKS=OFF
cmake --build "$work/build" --target kiln kilnd -j"$(nproc)"
"$work/deploy/debian/build.sh" "$work/build" "$folder"
