#!/usr/bin/env bash
# Runs every family's planned kernels, and the headline shapes, under compute-sanitizer.
#
#   tests/gpu/memcheck.sh [BUILD_FOLDER]
set -euo pipefail
build=$(realpath "${1:-build}")
cd "$(dirname "$0")"
# PyTorch's allocator would hide an overrun inside one of its large blocks.
PATH=$build/bin:$PATH PYTHONPATH=$build/python PYTORCH_NO_CUDA_MEMORY_CACHING=1 \
  compute-sanitizer --error-exitcode 1 --kernel-name kns=kiln_ \
  python3 -m pytest -q test_headline.py test_families.py -k 'test_is_right or planned'
