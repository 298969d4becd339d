"""What only a real GPU can show of the Python package: streams, graphs, compilers and peers."""

import importlib.util
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from checks import torch

import kiln
from kiln import stand_in

EXAMPLES = Path(__file__).parents[2] / "examples"


def assert_close(result, reference):
    assert (result.float() - reference).norm() <= 3e-3 * reference.norm()


def bf16(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def test_follows_torchs_current_stream():
    a, b, d = bf16(64, 512), bf16(256, 512), bf16(64, 256)
    kiln.bf16_gemm(a, b, d)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        a.neg_()
        kiln.bf16_gemm(a, b, d)
    torch.cuda.synchronize()
    assert_close(d, a.float() @ b.float().T)


def test_a_thread_with_no_context_and_arrays_through_dlpack():
    class Foreign:
        def __init__(self, tensor):
            self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    a, b, d, e = bf16(64, 512), bf16(256, 512), bf16(64, 256), bf16(64, 256)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(kiln.bf16_gemm, a, torch.nn.Parameter(b), d).result()
    kiln.bf16_gemm(Foreign(a), Foreign(b), Foreign(e))
    assert_close(d, a.float() @ b.float().T)
    assert torch.equal(d, e)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_torch_compile(mode):
    def layer(x, b, b_scales, w):
        hidden = x.new_empty(len(x), len(b))
        kiln.fp8_gemm(*x_fp8, b, b_scales, hidden)
        y = x.new_ones(len(x), w.shape[1], dtype=torch.float32)
        kiln.bf16_gemm(hidden * 2, w.T, y, c=y)
        return y

    x, w = bf16(64, 512), bf16(256, 128)
    x_fp8, weights = kiln.quantize_activations(x), kiln.quantize_weights(bf16(256, 512))
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, mode=mode)
    for _ in range(4):
        w.normal_()
        assert torch.equal(compiled(x, *weights, w), layer(x, *weights, w))


@pytest.mark.parametrize("compiled", [False, True])
def test_a_family_by_name(compiled):
    norm = kiln.op("row-norm", n=1000)

    def layer(x, weights):
        y = torch.empty_like(x)
        workspace = x.new_empty(norm.workspace_bytes(len(x)), dtype=torch.uint8)
        norm(x, y, workspace, weights, epsilon=0.5, pdl=True)
        return y

    layer = torch.compile(layer, fullgraph=True) if compiled else layer
    x = torch.randn(77, 1000, device="cuda")
    for weights in (None, torch.randn(1000, device="cuda")):
        torch.testing.assert_close(layer(x, weights), torch.rms_norm(x, [1000], weights, 0.5))


def test_own_kernel_in_a_graph():
    source = "template <typename T> __global__ void scale(T* x, T by) { x[threadIdx.x] *= by; }"
    scale = kiln.compile(source, kernels=["scale<float>"]).kernel()
    x = torch.ones(256, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        scale.launch(x, 3.0, grid=1, block=256)
    graph.replay()
    graph.replay()
    assert x.eq(9).all()


def run_with_stand_in(*arguments):
    path = os.pathsep.join([stand_in.path(), *sys.path])
    subprocess.run([sys.executable, *arguments], env={**os.environ, "PYTHONPATH": path}, check=True)


@pytest.mark.parametrize("example", ["first_gemm.py", "moe_block.py"])
def test_example(example):
    run_with_stand_in(EXAMPLES / example)


@pytest.mark.skipif(not importlib.util.find_spec("deep_gemm"), reason="needs the real DeepGEMM")
def test_the_real_deep_gemm_takes_what_kiln_lacks():
    script = """if True:
        import deep_gemm, kiln, torch
        from deep_gemm.testing import calc_diff
        a, b = (deep_gemm.per_token_cast_to_fp8(torch.randn(256, 512).cuda(), False) for _ in "ab")
        d = torch.zeros(256, 256, device="cuda")
        deep_gemm.set_num_sms(64)
        deep_gemm.fp8_gemm_nt(a, b, d, c=d, recipe=(1, 1, 128))
        assert calc_diff(d, kiln.dequantize(*a) @ kiln.dequantize(*b).T) < 1e-5
        assert deep_gemm.forwarded_calls()["fp8_gemm_nt"] == 1
        assert deep_gemm._C.get_num_sms() == 64
        """
    run_with_stand_in("-c", script)
