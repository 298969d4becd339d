"""The expert layer on seeded random routings, against fp64 and against its separate layers."""

import random

import pytest
from checks import GUARD_BYTE, POISON, hopper_only, kiln, torch
from layers import TOKEN_TOLERANCE, Experts, random_activations, route, swiglu

pytestmark = hopper_only
BATCH_TOLERANCE = 2.5e-2
SORTED = ["8x128x128", "16x128x128", "32x128x128", "64x256x128", "128x256x128"]
TILES = ["pairs", *(f"sorted-{tile}" for tile in SORTED)]


def run(experts, x, ids, weights, expert_map=None, **options):
    """The layer's result, after a check that it wrote nothing else."""
    frame = x.new_full((len(x) + 2, experts.hidden + 8), POISON)
    out = frame[1:-1, :-8]
    sizes = {"hidden": experts.hidden, "width": experts.width, "experts": experts.count}
    needed = kiln.op("moe", top_k=ids.shape[1], **sizes).workspace_bytes(len(x))
    memory = x.new_full((needed + 256,), GUARD_BYTE, dtype=torch.uint8)
    workspace = memory[128:-128]
    experts.run(x, ids, weights, out, expert_map=expert_map, workspace=workspace, **options)
    assert int((frame != POISON).sum()) == out.numel()
    workspace.fill_(GUARD_BYTE)
    assert memory.eq(GUARD_BYTE).all()
    return out


def check(out, exact):
    """These are the bounds of docs/layers.md. A token with no expert here is zero."""
    assert ((out - exact).norm(dim=1) <= TOKEN_TOLERANCE * exact.norm(dim=1)).all()
    assert len(out) < 64 or (out - exact).norm() <= BATCH_TOLERANCE * exact.norm()


@pytest.mark.parametrize("tile", TILES)
def test_any_routing_with_absent_experts(tile):
    experts, everywhere, top_k = Experts(40, 2432, 384), 70, 3
    order = torch.randperm(everywhere, dtype=torch.int32, device="cuda")
    expert_map = torch.where(order < experts.count, order, -1)
    client = kiln.Client(force_tile=tile)
    for tokens, skew in [(0, 0), (1, 0), (9, 0), (150, 0), (700, 3)]:
        x = random_activations(tokens, experts.hidden)
        ids, weights = route(tokens, everywhere, top_k, skew)
        ids[2::4, 1], ids[3::7] = -1, everywhere
        here = torch.cat([expert_map, expert_map.new_full((1,), -1)])[ids]
        weights[here < 0] = torch.nan
        out = run(experts, x, ids, weights, expert_map, client=client, pdl=tokens % 2 == 1)
        check(out, experts.exact(x, here, weights))


@pytest.mark.parametrize("seed", range(4))
def test_any_sizes(seed):
    rng = random.Random(seed)
    experts = Experts(rng.randint(1, 80), 128 * rng.randint(1, 24), 128 * rng.randint(1, 8))
    top_k = rng.randint(1, min(experts.count, 16))
    for tokens in (1, rng.randint(2, 64), rng.randint(65, 2000)):
        x = random_activations(tokens, experts.hidden)
        routing = route(tokens, experts.count, top_k, skew=rng.random())
        check(run(experts, x, *routing, pdl=True), experts.exact(x, *routing))


@pytest.mark.parametrize("power_of_two", [False, True])
def test_every_batch_gives_the_bits_of_two_linear_layers(power_of_two):
    experts = Experts(4, 384, 256)
    x = random_activations(2000, experts.hidden)
    ids, weights = route(len(x), experts.count, 1)
    options = {"power_of_two_scales": power_of_two, "batch_invariant": True}
    in_steps, halves = torch.empty_like(x), x.new_empty(len(x), 2 * experts.width)
    expected = torch.empty_like(x)
    for expert in range(experts.count):
        gate_up, down = ([its[expert] for its in pair] for pair in (experts.gate_up, experts.down))
        kiln.fp8_linear(x, *gate_up, halves, **options)
        kiln.fp8_linear(swiglu(halves), *down, in_steps, **options)
        expected = torch.where(ids == expert, in_steps, expected)
    for tokens in (1, 20, 100, 2000):
        out = run(experts, x[:tokens], ids[:tokens], weights[:tokens], **options)
        assert out.equal(expected[:tokens]), (tokens, out.ne(expected[:tokens]).any(1).sum())


@pytest.mark.parametrize("tokens", [1, 64, 3000])
def test_routing_changes_between_replays_of_one_graph(tokens):
    experts, top_k = Experts(128, 512, 128), 8
    x = random_activations(tokens, experts.hidden)
    ids, weights = route(tokens, experts.count, top_k)
    out = torch.empty_like(x)
    options = {"sm_count": 112, "constant_weights": True}
    experts.run(x, ids, weights, out, **options)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        experts.run(x, ids, weights, out, pdl=True, **options)
        experts.run(out, ids, weights, out, pdl=True, **options)
    for skew in (0, 1, 9):
        ids.copy_(route(tokens, experts.count, top_k, skew)[0])
        graph.replay()
        once = run(experts, x, ids, weights, **options)
        assert out.equal(run(experts, once, ids, weights, **options))
    check(once, experts.exact(x, ids, weights))
