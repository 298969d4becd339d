"""Whole layers, as far as the fake driver can tell."""

import pytest
import torch
from fake_driver import last_launch, launch_count
from operands import GROUPS, K, N, empty, fp8
from processes import python, run

import kiln


def launches_of(layer, *operands, **keywords):
    before = launch_count()
    layer(*operands, **keywords)
    return launch_count() - before


def linear(rows):
    return empty(torch.bfloat16, rows, K), *fp8()[2:4], empty(torch.bfloat16, rows, N)


def moe(tokens):
    x, routing = empty(torch.bfloat16, tokens, K), (tokens, 1)
    down = empty(torch.float8_e4m3fn, GROUPS, K, N // 2), empty(torch.float32, GROUPS, K // 128, 1)
    choices = empty(torch.int32, *routing), empty(torch.float32, *routing)
    return x, *choices, *fp8("index")[2:4], *down, x


def test_a_linear_layer_is_the_quantiser_and_the_gemm():
    assert [launches_of(kiln.fp8_linear, *linear(rows)) for rows in (0, 1)] == [0, 2]
    bias = empty(torch.bfloat16, N)
    kiln.fp8_linear(*linear(1), bias=bias)
    assert last_launch().uses(bias)


def test_an_expert_layer_ends_in_its_output():
    assert launches_of(kiln.fp8_moe, *moe(0)) == 0
    operands, expert_map = moe(1), empty(torch.int32, 16)
    assert launches_of(kiln.fp8_moe, *operands, expert_map=expert_map, pdl=True) == 3
    assert last_launch().pdl and last_launch().uses(operands[-1]) and last_launch().uses(expert_map)


def test_refusals_name_the_cause():
    x, weights, scales, out = linear(1)
    launches = launch_count()
    for cause, operands, keywords in (
        ("workspace must hold", linear(1), {"workspace": empty(torch.uint8, 16)}),
        ("workspace is needed", linear(1), {"stream": 1}),
        ("k must be a multiple of 128", (x, weights[:, :100], scales, out), {}),
        ("weights must have 2 axes", (x, weights[0], scales, out), {}),
        ("x must have 2 axes", (x[0, 0], weights, scales, out), {}),
        ("weights is missing", (x, None, scales, out), {}),
        ("x must be an array with a shape, but its type is list", ([], weights, scales, out), {}),
        ("out is missing", (x, weights, scales, None), {}),
        (r"out must have shape \[1, 128\]", linear(1), {"gated": True}),
        ("only a gated layer gives fp8", linear(1), {"out_scales": scales}),
    ):
        with pytest.raises(kiln.KilnError, match=cause):
            kiln.fp8_linear(*operands, **keywords)
    for cause, entries in (("all_experts must be at least", 1), ("expert_map is empty", 0)):
        with pytest.raises(kiln.InvalidArgumentError, match=cause):
            kiln.fp8_moe(*moe(1), expert_map=empty(torch.int32, entries))
    with pytest.raises(kiln.InvalidArgumentError, match="m must be at least 0"):
        kiln.op("linear", n=N, k=K).workspace_bytes(-1)
    operands = moe(1)
    with pytest.raises(kiln.InvalidArgumentError, match="gate_up and down must be"):
        kiln.fp8_moe(*operands[:5], operands[5].mT, *operands[6:])
    assert launch_count() == launches


def test_each_is_one_custom_op_under_torch_compile():
    script = """
        import fake_gpu, kiln, test_layers, torch
        from fake_driver import launch_count
        fake_gpu.put_every_tensor_on_gpu()

        def layers(linear, moe):
            kiln.fp8_linear(*linear)
            kiln.fp8_moe(*moe)

        plain = lambda operands: [its.as_subclass(torch.Tensor).clone() for its in operands]
        operands = plain(test_layers.linear(1)), plain(test_layers.moe(1))
        torch.compile(layers, fullgraph=True, backend="aot_eager")(*operands)
        assert launch_count() == 2 + 3
        """
    run(python(script))
