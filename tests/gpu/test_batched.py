"""The batched FP8 product, on the strides that engines pass."""

import random

import pytest
from cases import TOLERANCE, dequantise, relative_error, round_up
from checks import POISON, hopper_only, kiln, torch
from indexer import random_fp8


def run_and_check(rng, tokens, groups, n, k, client=None, **options):
    def either_order(tensor):
        return rng.choice([tensor, tensor.transpose(0, 1).contiguous().transpose(0, 1)])

    blocks = -(-k // 128)
    a = either_order(random_fp8(tokens, groups, round_up(k, 16)))[..., :k]
    a_scales = either_order(torch.rand(tokens, groups, blocks, device="cuda") + 0.5)
    b = random_fp8(groups, n, round_up(k, 16))[..., :k]
    b_scales = torch.rand(groups, -(-n // 128), blocks, device="cuda") + 0.5
    size = (tokens + 2, groups + 1, round_up(n + 1, 8))
    frame = either_order(torch.full(size, POISON, dtype=torch.bfloat16, device="cuda"))
    d = frame[1:-1, :-1, :n]
    kiln.op("batched", n=n, k=k, groups=groups, client=client)(
        a, a_scales, b, b_scales, d, **options
    )

    for group in range(groups if tokens else 0):
        weights = dequantise(b[group], b_scales[group], 128)
        exact = dequantise(a[:, group], a_scales[:, group], 1) @ weights.T
        assert relative_error(d[:, group], exact) <= TOLERANCE, group
    d.fill_(POISON)
    assert frame.eq(POISON).all()


@pytest.mark.parametrize("tokens", [0, 1, 13, 70, 200, 1000])
@pytest.mark.parametrize(("groups", "n", "k"), [(1, 1024, 4096), (3, 1001, 1100), (8, 1024, 512)])
def test_each_group_has_its_own_product(tokens, groups, n, k):
    rng = random.Random(f"{tokens} {groups}")
    run_and_check(rng, tokens, groups, n, k, pdl=rng.random() < 0.5, sm_count=rng.choice([0, 72]))


@hopper_only
def test_the_path_of_other_gpus():
    run_and_check(random.Random(0), 77, 5, 700, 900, kiln.Client(force_tile="mma"))
