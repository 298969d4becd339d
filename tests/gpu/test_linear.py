"""The linear layer on seeded random shapes, against fp64 and against its separate steps."""

import random

import pytest
from cases import TOLERANCE, relative_error, round_up
from checks import GUARD_BYTE, POISON, hopper_only, kiln, torch
from layers import GATED_TOLERANCE, exact_linear, quantise, random_activations, random_weights

pytestmark = hopper_only
ROWS = (0, 1, 7, 19, 100, 700)
TILES = [None, "8x64x128", "32x128x128", "64x128x128"]
LAYERS = [(1001, 4608, "bias", tile) for tile in (*TILES, "128x160x128")]
GATED_TILES = [*TILES, "64x16x128", "64x32x128", "192x128x128", "128x256x128"]
LAYERS += [(2304, 2688, "gated", tile) for tile in GATED_TILES]
SIZES = random.Random(0)
LAYERS += [
    (SIZES.randint(1, 6000 // step) * step, SIZES.randint(1, 40) * 128, form, None)
    for form, step in (("bias", 1), ("gated", 256)) * 3
]


def framed(rows, columns):
    size = (rows + 2, round_up(columns + 1, 8))
    frame = torch.full(size, POISON, dtype=torch.bfloat16, device="cuda")
    return frame, frame[1:-1, :columns]


def run(x, weights, columns, **options):
    """The layer's result, after a check that it wrote nothing else."""
    frame, out = framed(len(x), columns)
    kiln.fp8_linear(x, weights[0][0], weights[1][0], out, **options)
    assert int((frame != POISON).sum()) == out.numel()
    return out


@pytest.mark.parametrize(("n", "k", "form", "tile"), LAYERS)
def test_a_layer_with_any_rows(n, k, form, tile):
    rng, client = random.Random(f"{form} {tile}"), kiln.Client(force_tile=tile)
    weights, gated = random_weights(1, n, k), form == "gated"
    bias = None if gated else torch.randn(n, device="cuda").bfloat16()
    for rows in ROWS:
        x = random_activations(rows, k + 128)[:, :k]
        options = {name: rng.random() < 0.5 for name in ("pdl", "constant_weights")}
        torch.cuda.synchronize()
        out = run(
            x, weights, n // 2 if gated else n, bias=bias, gated=gated, client=client, **options
        )
        exact = exact_linear(x, weights, 0, gated) + (0 if gated else bias)
        assert rows == 0 or relative_error(out, exact) <= (GATED_TOLERANCE if gated else TOLERANCE)


@pytest.mark.parametrize("power_of_two", [False, True])
def test_it_quantises_to_the_engines_bits_whatever_the_batch(power_of_two):
    n, k = 384, 2304
    x, weights = random_activations(300, k), random_weights(1, n, k)
    x[1, :128] = 0
    in_steps = x.new_empty(len(x), n)
    matrix = weights[0][0], weights[1][0]
    kiln.fp8_gemm(*quantise(x, power_of_two), *matrix, in_steps, batch_invariant=True)
    for rows in (1, 8, 300):
        out = run(x[:rows], weights, n, power_of_two_scales=power_of_two, batch_invariant=True)
        assert out.equal(in_steps[:rows]), rows


@pytest.mark.parametrize("tile", ["8x64x128", "64x256x128", "128x256x128"])
def test_an_fp8_output_is_the_bf16_one_quantised(tile):
    n, k, rows = 1536, 1024, 333
    x, weights = random_activations(rows, k), random_weights(1, n, k)
    options = {"gated": True, "batch_invariant": True}
    values, scales = quantise(run(x, weights, n // 2, **options))
    frame = torch.full((rows + 2, n // 2 + 16), GUARD_BYTE, dtype=torch.uint8, device="cuda")
    out, out_scales = frame[1:-1, :-16].view(values.dtype), scales.new_empty(scales.T.shape).T
    client = kiln.Client(force_tile=tile)
    matrix = weights[0][0], weights[1][0]
    kiln.fp8_linear(x, *matrix, out, out_scales=out_scales, client=client, **options)
    assert out_scales.equal(scales) and out.float().equal(values.float())
    assert int((frame != GUARD_BYTE).sum()) == out.numel()


def test_a_chain_of_layers_under_pdl_in_a_graph():
    size = 2048
    weights = random_weights(1, size, size)

    def chain(x, **options):
        for _ in range(6):
            x, before = torch.empty_like(x), x
            kiln.fp8_linear(before, weights[0][0], weights[1][0], x, **options)
        return x

    for rows in (2, 40):
        x = random_activations(rows, size)
        expected, graph = chain(x), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = chain(x, pdl=True, constant_weights=True)
        for _ in range(20):
            out.zero_()
            graph.replay()
            assert out.equal(expected)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_plug_ins_mlp_gives_the_bits_of_two_layers(compiled):
    from kiln.plugins._layers import Gated, Linear

    hidden, width = 384, 1024
    gate_up, down = random_weights(1, 2 * width, hidden), random_weights(1, hidden, width)
    rounding = {"power_of_two_from": 32, "batch_invariant": True}
    first, second = Gated(Linear(2 * width, hidden, **rounding)), Linear(hidden, width, **rounding)

    def mlp(x):
        values, scales = first(x, gate_up[0][0], gate_up[1][0])
        return second(values, down[0][0], down[1][0], None, scales)

    if compiled:
        mlp = torch.compile(mlp, fullgraph=True, dynamic=True)
    for rows in (3, 1, 31, 32, 4099):
        options = {"power_of_two_scales": rows >= 32, "batch_invariant": True}
        x = random_activations(rows, hidden)
        expected = run(run(x, gate_up, width, gated=True, **options), down, hidden, **options)
        assert mlp(x).equal(expected), rows
