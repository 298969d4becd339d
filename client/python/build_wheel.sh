#!/usr/bin/env bash
# Builds a wheel that carries every library it needs, with their notices. Built on Debian 12, it is
# manylinux_2_35.
#
#   client/python/build_wheel.sh [FOLDER [PIP_OPTION...]]    Default: dist.
set -euo pipefail
folder=$(realpath -m "${1:-dist}")
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python3 -m venv "$work/tools"
PATH=$work/tools/bin:$PATH
pip install --quiet --disable-pip-version-check auditwheel patchelf wheel
pip wheel --disable-pip-version-check --no-deps --wheel-dir "$work" "${@:2}" .
auditwheel repair --zip-compression-level 0 --wheel-dir "$work/repaired" "$work"/*.whl
wheel unpack --dest "$work/unpacked" "$work"/repaired/*.whl

# The repair has put a digest into the name of each library that it copied.
tree=$(echo "$work"/unpacked/*)
mapfile -t libraries < <(find "$tree"/*.libs -type f -printf '%f\n' | sed -E 's/-[0-9a-f]{8}\././')
deploy/notices.sh "${libraries[@]}" >"$(echo "$tree"/*.dist-info)/licenses/THIRD_PARTY_NOTICES"
mkdir -p "$folder"
wheel pack --dest-dir "$folder" "$tree"
