import ctypes
import struct
import subprocess
import sys

import fake_gpu
import pytest
import torch
from fake_driver import launch_count, launch_of
from operands import empty

import kiln

SOURCE = """
#include <cuda.h>
#include "pair.h"
template <typename T>
__global__ void fill(T* out, const T* unused, double scale, float bias, int count, Pair pair) {
  out[threadIdx.x] = scale * count + bias + pair.x + OFFSET;
}
extern "C" __global__ void load(const __grid_constant__ CUtensorMap map) {}
"""


@pytest.fixture(scope="module")
def module():
    return kiln.compile(
        SOURCE,
        kernels=["fill<float>", "load"],
        headers={"pair.h": "struct Pair { short x, y; };"},
        defines={"OFFSET": 1},
    )


def test_arguments_take_their_parameters_sizes(module):
    out = empty(torch.float16, 1, 1, 1, 1, 8)
    pair = (ctypes.c_short * 2)(3, 4)
    shape = {"grid": (4, 2), "block": 32, "cluster": 2, "shared_bytes": 100_000}
    fill = module.kernel("fill<float>")
    launch = launch_of(fill.launch, out, None, 0.5, 1.5, -7, pair, **shape, pdl=True)
    assert launch.arguments() == struct.pack("PPdfihh", out.data_ptr(), 0, 0.5, 1.5, -7, 3, 4)
    assert [*launch.grid, *launch.block, *launch.cluster] == [4, 2, 1, 32, 1, 1, 2, 1, 1]
    assert (launch.shared_bytes, launch.pdl, launch.stream) == (100_000, 1, fake_gpu.CURRENT_STREAM)
    assert module.kernel(launch.entry.decode()) is fill


def test_tensor_maps_and_empty_grids(module):
    tensor = empty(torch.bfloat16, 64, 128)
    argument = kiln.tensor_map(tensor, (8, 64), swizzle_bytes=128)
    assert launch_of(module.kernel("load").launch, argument, grid=1, block=1).uses(tensor)
    before = launch_count()
    module.kernel("load").launch(argument, grid=(4, 0), block=1)
    assert launch_count() == before
    with pytest.raises(ValueError, match="each of the tensor's 2 axes"):
        kiln.tensor_map(tensor, (8,))


@pytest.mark.parametrize(
    ("last", "shape", "message"),
    [
        ((0,), {}, "takes 6 arguments, not 5"),
        ((2**32, bytes(4)), {}, "argument 5 .* 4 bytes"),
        (("7", bytes(4)), {}, "argument 5"),
        ((0, bytes(8)), {}, "8"),
        ((0, torch.empty(1)), {}, "argument 6 must be on a CUDA device"),
        ((0, bytes(4)), {"grid": -1}, "grid must be"),
        ((0, bytes(4)), {"block": (1, 1, 1, 1)}, "block must be"),
    ],
)
def test_a_bad_launch_is_refused(module, last, shape, message):
    with pytest.raises(kiln.InvalidArgumentError, match=message):
        fill = module.kernel("fill<float>")
        fill.launch(None, None, 0.0, 0.0, *last, **{"grid": 1, "block": 1, **shape})


def test_a_wrong_name_lists_the_kernels(module):
    for name in None, "fill":
        with pytest.raises(kiln.InvalidArgumentError, match="'fill<float>', 'load'"):
            module.kernel(name)


def test_a_compile_error_shows_the_users_file_and_line():
    with pytest.raises(kiln.CompileError, match=r"mine\.cu\(2\).*nonsense"):
        kiln.compile("__global__ void k() {\n nonsense; }", file_name="mine.cu")


def test_an_arch_needs_no_driver():
    script = """
import kiln
module = kiln.compile("__global__ void k() {}", arch="sm_100a")
print(module.arch, module.compiler, module.cubin[1:4].decode())
print("libcuda.so" in open("/proc/self/maps").read())
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["sm_100a", "nvrtc", "ELF", "False"]


def test_a_module_for_a_named_arch_loads_at_its_first_launch():
    module = kiln.compile('extern "C" __global__ void late() {}', arch="sm_90a")
    assert launch_of(module.kernel().launch, grid=1, block=1).entry == b"late"
    with pytest.raises(kiln.InvalidArgumentError, match="not both"):
        kiln.compile(SOURCE, arch="sm_90a", device=0)
