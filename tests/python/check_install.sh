#!/usr/bin/env bash
# Installs the package as users do, from a repaired wheel and from a git URL, each into a fresh
# environment outside the checkout, and has it compile a kernel there.
#
#   tests/python/check_install.sh [BUILD_FOLDER]    With no folder, both compile from source.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
options=()
if (($# > 0)); then
  options=(--config-settings cmake.source-dir=client/python/prebuilt
    --config-settings "cmake.define.KILN_BUILD=$(realpath "$1")")
fi
work=$(mktemp -d /tmp/kiln-install-XXXXXX)
trap 'rm -rf "$work"' EXIT
cd "$work"

# install NAME PIP_ARGUMENT...
install() {
  python3 -m venv --without-pip "$1"
  python3 -m pip --python "$1/bin/python" install --quiet --disable-pip-version-check "${@:2}"
}

list_plugins='from importlib.metadata import entry_points
groups = "sglang.srt.plugins", "vllm.general_plugins"
print(*(its.value for group in groups for its in entry_points(group=group)))'

# As a user with a home of their own, who has not even activated the environment.
try() {
  local run=(env -i "HOME=$work/$1" PATH=/usr/bin:/bin KILN_IDLE_EXIT=5)
  [[ -e $root/.toolkit ]] && run+=("CUDA_HOME=$root/.toolkit")
  [[ -e /run/kiln/kiln.sock ]] && echo "this machine's Kiln service would answer" && exit 77
  "${run[@]}" "$1/bin/kiln" get --arch sm_90a --shape 64x256x512 -o "$1/kernel.cubin"
  [[ $(head -c 4 "$1/kernel.cubin") == $'\x7fELF' ]]
  "${run[@]}" "$1/bin/kilnd" --help >/dev/null
  "${run[@]}" "$1/bin/python" -c 'import kiln; assert kiln.Client().stats().rpcs == 0'
  "${run[@]}" "$1/bin/kiln-deep-gemm" "$1/bin/python" -c \
    'import importlib.util as u; assert "stand_in" in u.find_spec("deep_gemm").origin'
  "${run[@]}" "$1/bin/kiln" exec --without nvcc -- "$1/bin/python" -c \
    'import importlib.util as u; assert "stand_in" in u.find_spec("deep_gemm").origin'
  # The engines find the plug-ins under `kiln exec`, and only there.
  [[ $("${run[@]}" "$1/bin/python" -c "$list_plugins") == "" ]]
  [[ $("${run[@]}" "$1/bin/kiln" exec -- "$1/bin/python" -c "$list_plugins") == \
    "kiln.plugins:for_sglang kiln.plugins:for_vllm" ]]
  "${run[@]}" "$1/bin/kiln" exec -- nvcc --version >/dev/null
  "${run[@]}" "$1/bin/kiln-nvcc" "$(command -v nvcc)" --version >/dev/null
  for _ in {1..600}; do
    compgen -G "$1/.cache/kiln/*.sock" >/dev/null || return 0
    sleep 0.1
  done
  echo "the private daemon did not exit when idle" >&2
  return 1
}

"$root/client/python/build_wheel.sh" dist --quiet "${options[@]}"
install from-wheel dist/kiln_jit-*-cp310-abi3-manylinux*.whl
package=$(echo from-wheel/lib/python3*/site-packages/kiln)
if ldd "$package"/{bin/*,*.so} | grep -E 'not found|=> /(usr/)?lib' |
  grep -vE '^\s*lib(c|m|dl|rt|pthread|resolv|z|atomic|gcc_s|stdc\+\+)\.so'; then
  echo "the wheel lacks the libraries above" >&2
  exit 1
fi
# Many engines' images are Ubuntu 22.04, which has glibc 2.35. A later system cannot build for it.
if [[ $(getconf GNU_LIBC_VERSION) == "glibc 2.36" ]]; then
  compgen -G 'dist/*manylinux_2_3[0-5]_*.whl'
fi
licences=$(echo "$package"_jit-*.dist-info/licenses)
grep -q 'Apache License' "$licences/LICENSE"
grep -q '^======== sqlite3 ' "$licences/THIRD_PARTY_NOTICES"
[[ -f $package/v1/kernels_pb2_grpc.py ]]
# The build back end leaves out some files by their names, with no word.
git -C "$root/client/python/kiln" ls-files | (cd "$package" && xargs ls >/dev/null)
try from-wheel

install from-git "${options[@]}" "git+file://$root"
try from-git
echo "both installs work"
