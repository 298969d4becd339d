#!/usr/bin/env bash
# Builds a wheel that carries every library it needs, for machines with this one's glibc or later.
#
#   client/python/build_wheel.sh [FOLDER [PIP_OPTION...]]    Default: dist.
set -euo pipefail
folder=$(realpath -m "${1:-dist}")
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python3 -m venv "$work/tools"
PATH=$work/tools/bin:$PATH
pip install --quiet --disable-pip-version-check auditwheel patchelf
pip wheel --disable-pip-version-check --no-deps --wheel-dir "$work" "${@:2}" .
auditwheel repair --wheel-dir "$folder" "$work"/*.whl
