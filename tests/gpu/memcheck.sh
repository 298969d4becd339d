#!/usr/bin/env bash
# Runs every family's planned kernels, and the headline shapes, under compute-sanitizer.
#
#   [JOBS=4] tests/gpu/memcheck.sh [BUILD_FOLDER]
#
# Four jobs fit an idle 80 GB card.
set -euo pipefail
build=$(realpath "${1:-build}")
cd "$(dirname "$0")"
export PATH=$build/bin:$PATH PYTHONPATH=$build/python
# PyTorch's allocator would hide an overrun inside one of its large blocks.
export PYTORCH_NO_CUDA_MEMORY_CACHING=1
pytest=(python3 -m pytest -q -p no:cacheprovider --rootdir=.)

tests=$("${pytest[@]}" --collect-only test_{families,headline,logits,batched,linear,moe}.py \
  -k 'test_is_right or planned or any_ or own_product' | grep ::) || {
  echo "memcheck: no test to run; it needs a GPU, PyTorch and pytest" >&2
  exit 1
}
# A few tests to a process: a long one runs out of device memory under the sanitizer.
xargs -d '\n' -n 3 -P "${JOBS:-1}" \
  compute-sanitizer --error-exitcode 1 --kernel-name kns=kiln_ "${pytest[@]}" <<<"$tests"
