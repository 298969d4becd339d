"""Runs the CUB, CUTLASS and CuTe examples on a GPU. Needs PyTorch, and kilnd on PATH."""

import os
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("no GPU", allow_module_level=True)
kiln = pytest.importorskip("kiln")

EXAMPLES = Path(__file__).parents[3] / "examples" / "kernels"
CUTLASS = os.environ.get("CUTLASS_INCLUDE")


@pytest.fixture(params=["nvrtc", "nvcc"])
def client(request, home):
    torch.manual_seed(0)
    return kiln.Client(home / "socket", compiler=request.param)


def test_cub_sums_rows(client):
    source = (EXAMPLES / "row_sums.cu").read_text()
    for name, dtype, threads in [("float", torch.float32, 256), ("int", torch.int32, 96)]:
        module = kiln.compile(source, kernels=[f"row_sums<{name}, {threads}>"], client=client)
        matrix = torch.randint(-100, 100, (37, 1001), device="cuda").to(dtype)
        sums = torch.empty(37, dtype=dtype, device="cuda")
        module.kernel().launch(matrix, sums, 1001, grid=37, block=threads)
        assert torch.equal(sums, matrix.sum(1).to(dtype))


@pytest.mark.skipif(not CUTLASS, reason="set CUTLASS_INCLUDE")
def test_cutlass_applies_gelu(client):
    source = (EXAMPLES / "bias_gelu.cu").read_text()
    kernels = ["bias_gelu<cutlass::half_t, 4>"]
    module = kiln.compile(source, kernels=kernels, libraries=["cutlass"], client=client)
    x, bias = torch.randn(37, 1000, device="cuda"), torch.randn(1000, device="cuda")
    out = torch.empty_like(x, dtype=torch.half)
    module.kernel().launch(x, bias, out, 1000, grid=37, block=128)
    torch.testing.assert_close(out, torch.nn.functional.gelu(x + bias).half())


@pytest.mark.skipif(not CUTLASS, reason="set CUTLASS_INCLUDE")
def test_cute_multiplies(client):
    tiles = {f"cute_gemm<{m}, {n}>": (m, n) for m, n in [(64, 64), (128, 32)]}
    source = (EXAMPLES / "cute_gemm.cu").read_text()
    module = kiln.compile(source, kernels=list(tiles), libraries=["cutlass"], client=client)
    m, n, k = 256, 192, 80
    a, b = (torch.randint(-8, 8, (rows, k), device="cuda").half() for rows in (m, n))
    for name, (tile_m, tile_n) in tiles.items():
        d = torch.full((m, n), torch.nan, device="cuda")
        module.kernel(name).launch(a, b, d, m, n, k, grid=(m // tile_m, n // tile_n), block=128)
        assert torch.equal(d.double(), a.double() @ b.double().T)


def test_editing_a_nested_header_changes_the_result(client, home):
    (home / "library/outer.h").write_text('#include "nested/value.h"\n')
    source = "#include <outer.h>\n__global__ void store(int* out) { *out = kValue; }"
    out = torch.zeros(1, dtype=torch.int32, device="cuda")
    for value in (1, 2, 1):
        (home / "library/nested/value.h").write_text(f"constexpr int kValue = {value};\n")
        module = kiln.compile(source, libraries=["mine"], client=client)
        module.kernel().launch(out, grid=1, block=1)
        assert out.item() == value
