"""Sources mean on a GPU what they mean under nvcc. Needs PyTorch, and kiln and kilnd on PATH."""

import ctypes
import subprocess

import pytest

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("no GPU", allow_module_level=True)
kiln = pytest.importorskip("kiln")

BY_OVERLOAD = """
#include <cstdint>
__device__ int choose(long) { return 111; }
__device__ int choose(long long) { return 222; }
__global__ void store(int* out) { *out = choose(std::int64_t{}); }
"""
BY_HOST_MACRO = """
#ifdef __NVCC__
__global__ void store(int* out) { *out = 111; }
#else
__global__ void store(int* out) { *out = 222; }
#endif
"""
BY_HOST_PROGRAM = """
#include <vector>
template <int kValue> __global__ void store(int* out) { *out = kValue; }
int main() { store<111><<<1, 1>>>(std::vector<int*>(1).front()); }
"""
BY_ALL_OF_CUB = """
#include <cub/cub.cuh>
__global__ void store(int* out) { *out = cub::BlockReduce<int, 1>().Sum(111); }
"""
BY_OWN_TYPES = """
typedef unsigned long long uint64_t;
__global__ void store(int* out) { *out = uint64_t{111}; }
"""


@pytest.fixture
def client(home):
    return kiln.Client(home / "socket")


@pytest.fixture
def out():
    return torch.zeros(1, dtype=torch.int32, device="cuda")


@pytest.mark.parametrize(
    ("source", "compiler"),
    [
        pytest.param(BY_OVERLOAD, "nvrtc", id="int64_t is long"),
        pytest.param(BY_HOST_MACRO, "nvcc", id="host macro"),
        pytest.param(BY_HOST_PROGRAM, "nvcc", id="host program"),
        pytest.param(BY_ALL_OF_CUB, None, id="all of CUB"),
        pytest.param(BY_OWN_TYPES, None, id="own uint64_t"),
    ],
)
def test_stores_what_nvccs_code_would(client, out, source, compiler):
    module = kiln.compile(source, client=client)
    module.kernel().launch(out, grid=1, block=1)
    assert out.item() == 111
    assert compiler in (None, module.compiler)


def test_a_module_for_a_named_arch_loads_at_its_first_launch(client, out):
    major, minor = torch.cuda.get_device_capability()
    module = kiln.compile(BY_OVERLOAD, arch=f"sm_{major}{minor}", client=client)
    module.kernel().launch(out, grid=1, block=1)
    assert out.item() == 111


def test_a_launch_with_pdl_can_be_captured(client, out):
    source = "__global__ void add(int* out) { *out += 111; }"
    kernel = kiln.compile(source, client=client).kernel()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel.launch(out, grid=1, block=1, pdl=True)
    graph.replay()
    assert out.item() == 111


def run_cubin(path, entry, out):
    driver = ctypes.CDLL("libcuda.so.1")
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    address = ctypes.c_void_p(out.data_ptr())
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(address))
    torch.cuda.synchronize()
    assert driver.cuModuleLoadData(ctypes.byref(module), path.read_bytes()) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(function), module, entry) == 0
    assert driver.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, arguments, None) == 0
    torch.cuda.synchronize()


def test_the_command_sends_a_header_that_is_only_asked_about(home, tmp_path, out):
    (tmp_path / "present.h").touch()
    (tmp_path / "store.cu").write_text("""
        #if __has_include("present.h") && !__has_include("absent.h")
        constexpr int kValue = 111;
        #else
        constexpr int kValue = 222;
        #endif
        extern "C" __global__ void store(int* out) { *out = kValue; }
    """)
    command = ["kiln", "--socket", home / "socket", "compile", "store.cu", "-o", "store.cubin"]
    subprocess.run(command, cwd=tmp_path, check=True)
    run_cubin(tmp_path / "store.cubin", b"store", out)
    assert out.item() == 111
