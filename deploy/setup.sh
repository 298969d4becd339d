#!/usr/bin/env bash
# Installs what is missing on Debian 12 or Ubuntu 24.04, and does nothing when nothing is.
#
#   deploy/setup.sh [build|test|test-engines|test-system|sanitize|lint]
#
# The argument names the `make` target to install for. The default is build.
#
# System packages come from apt, through sudo if need be. Everything else stays in the checkout:
# Python packages in .venv, and a CUDA toolkit in .toolkit if the machine has none.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly oldest_cuda=12.3
# The tests use nothing of these wheels that is built for one version of Python.
readonly any_python=(--python-version 3.12 --platform manylinux_2_28_x86_64
  --platform manylinux_2_34_x86_64)

install_system_packages() {
  local missing=() package as_root=()
  if ! command -v apt-get >/dev/null; then
    echo "setup: no apt here, so install the likes of deploy/packages/*.txt yourself" >&2
    return
  fi
  while read -r package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done < <(cd deploy/packages && grep -hv '^#' "$@")
  ((${#missing[@]} > 0)) || return 0

  echo "setup: installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

pip_install() {
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  .venv/bin/pip install --quiet --disable-pip-version-check "$@"
}

install_python_packages() {
  cmp -s deploy/packages/python.txt .venv/installed.txt && return
  echo "setup: installing Python packages into .venv"
  pip_install -r deploy/packages/python.txt
  cp deploy/packages/python.txt .venv/installed.txt
}

# Unpacks the wheels of deploy/packages/$1.txt into .venv/$1. Further arguments go to pip.
unpack_wheels() {
  local list=deploy/packages/$1.txt folder=.venv/$1
  cmp -s "$list" "$folder/installed.txt" && return
  echo "setup: unpacking $list into $folder"
  rm -rf "$folder"
  pip_install --no-deps --no-compile --target "$folder" --only-binary :all: "${@:2}" -r "$list"
  cp "$list" "$folder/installed.txt"
}

# Looks where the build does, in the same order.
has_toolkit() {
  local nvcc version
  nvcc=$(PATH=${CUDAToolkit_ROOT:+$CUDAToolkit_ROOT/bin:}.toolkit/bin:$PATH:/usr/local/cuda/bin \
    command -v nvcc) || return
  version=$("$nvcc" --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p')
  printf '%s\n' "$oldest_cuda" "$version" | sort --version-sort --check=quiet
}

install_toolkit() {
  local wheels=.venv/toolkit-wheels library
  echo "setup: found no CUDA toolkit of $oldest_cuda or later; installing NVIDIA's into .toolkit"
  rm -rf .toolkit "$wheels"
  pip_install --no-deps --target "$wheels" -r deploy/packages/toolkit.txt
  # Wheels cannot hold the links that a linker and nvcc look for.
  for library in "$wheels"/nvidia/cu13/lib/*.so.*; do
    ln -sf "${library##*/}" "${library%.so.*}.so"
  done
  ln -s lib "$wheels/nvidia/cu13/lib64"
  mv "$wheels/nvidia/cu13" .toolkit
  rm -r "$wheels"
}

level=${1:-build}
case $level in
  build) install_system_packages build.txt ;;
  test | test-engines) install_system_packages build.txt test.txt ;;
  test-system) install_system_packages build.txt system.txt ;;
  sanitize | lint)
    install_system_packages build.txt test.txt lint.txt
    if apt-cache show clang-tidy-22 &>/dev/null; then install_system_packages fast-lint.txt; fi
    ;;
  *)
    echo "usage: $0 [build|test|test-engines|test-system|sanitize|lint]" >&2
    exit 2
    ;;
esac
has_toolkit || install_toolkit
[[ $level == build || $level == sanitize ]] || install_python_packages
[[ $level != test && $level != test-engines ]] || unpack_wheels cutlass "${any_python[@]}"
if [[ $level == test-engines ]]; then
  unpack_wheels engines "${any_python[@]}"
  unpack_wheels engine-needs
fi
