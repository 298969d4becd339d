"""Every family on seeded random shapes: as planned, and with other candidates forced."""

import dataclasses
import itertools
import random

import pytest
from checks import Case, Shape, candidates, check, hopper_only, kiln, run_and_check, torch

GROUPINGS = ["index", "prefix-sum", "counts", "sizes", "offsets"]
FAMILIES = {
    "fp8": {"dtype": "fp8"},
    **{
        f"bf16-{layout}": {"dtype": "bf16", "layout": layout} for layout in ("nt", "nn", "tn", "tt")
    },
    "bf16-fp32": {"dtype": "bf16", "fp32_output": True},
    "bf16-add": {"dtype": "bf16", "accumulate": True},
    "bf16-tn-fp32-add": {"dtype": "bf16", "layout": "tn", "fp32_output": True, "accumulate": True},
    **{
        f"{dtype}-{grouping}": {"dtype": dtype, "grouping": grouping}
        for dtype, grouping in itertools.product(["fp8", "bf16"], GROUPINGS)
    },
    "bf16-nn-offsets": {"dtype": "bf16", "layout": "nn", "grouping": "offsets"},
    "hc": {"dtype": "tf32"},
    "hc-splits": {"dtype": "tf32", "splits": 1},
}
every_family = pytest.mark.parametrize("family", FAMILIES)


def random_shape(family, rng, tallest):
    shape = Shape(m=rng.randint(tallest // 4, tallest), n=0, k=0, **FAMILIES[family])
    changes = {
        "n": rng.choice([rng.randint(300, 1500), 128 * rng.randint(3, 12)]),
        "k": rng.choice([rng.randint(100, 2500), 128 * rng.randint(1, 20)]),
        "transposed_scales": rng.random() < 0.5,
    }
    if shape.dtype == "tf32":
        changes |= {"n": rng.choice([24, 24, 8, 45]), "splits": shape.splits * rng.randint(1, 20)}
    if shape.grouping:
        # More than 32 groups move the scheduler's window.
        rows = [
            rng.choice([0, 1, 1, 1]) * rng.randint(1, shape.m) for _ in range(rng.choice([4, 70]))
        ]
        changes["group_rows"] = (*rows, shape.m)
    return dataclasses.replace(shape, **changes)


def random_options(rng):
    return {"pdl": rng.random() < 0.5, "constant_weights": rng.random() < 0.5}


@every_family
def test_planned_variant_is_right(family):
    rng = random.Random(family)
    for tallest, sm_count in [(16, 0), (120, 0), (700, 0), (300, 7), (40, 1)]:
        case = Case(random_shape(family, rng, tallest))
        torch.cuda.synchronize()  # The weights are constant from here on.
        case.run(sm_count=sm_count, **random_options(rng))
        check(case)


@every_family
@pytest.mark.parametrize("tallest", [60, 400])
def test_other_candidates_are_right(family, tallest):
    rng = random.Random(f"{family} {tallest}")
    shape = random_shape(family, rng, tallest)
    names = candidates(shape)
    for name in rng.sample(names, min(len(names), 8)):
        print(name, shape)
        case = Case(shape)
        torch.cuda.synchronize()
        case.run(client=kiln.Client(force_tile=name), **random_options(rng))
        check(case)


@hopper_only
@every_family
def test_the_tiles_of_other_architectures_are_right(family):
    rng = random.Random(family)
    shape = random_shape(family, rng, 200)
    archs = ["sm_89", "sm_100", "sm_103", "sm_120", "sm_121"]
    archs += [] if shape.dtype == "fp8" else ["sm_80", "sm_86"]
    for name in sorted({name for arch in archs for name in candidates(shape, "--arch", arch)}):
        print(name, shape)
        run_and_check(shape, client=kiln.Client(force_tile=name), pdl=True)


@every_family
def test_results_repeat_bit_for_bit(family):
    case = run_and_check(random_shape(family, random.Random(family), 16))
    first = case.frame.clone()
    for _ in range(50):
        case.run(pdl=True)
        assert torch.equal(case.frame, first)


@every_family
def test_one_corrupted_element_fails_the_check(family):
    case = run_and_check(random_shape(family, random.Random(family), 16))
    rows = case.d[0] if case.shape.splits else case.valid_rows(case.d)[-1]
    rows[-1, -1] += 0.05 * case.reference().square().mean().sqrt()
    with pytest.raises(AssertionError):
        check(case)


@pytest.mark.parametrize("force_tile", ["", "mma"])
@pytest.mark.parametrize(("dtype", "n"), [("fp8", 2112), ("bf16", 2112), ("tf32", 24)])
def test_batch_invariant_rows_do_not_depend_on_m(dtype, n, force_tile):
    options = {"batch_invariant": True, "client": kiln.Client(force_tile=force_tile)}
    case = run_and_check(Shape(dtype, 4096, n, 7168), **options)
    whole = case.d.clone(), case.square_sums.clone()
    for m in (1000, 200, 65, 33, 16, 1):
        case.a, case.a_scales = case.a[:m], case.a_scales[:m]
        case.d, case.square_sums = case.d[:m].zero_(), case.square_sums[:m]
        case.run(**options)
        assert torch.equal(case.d, whole[0][:m]), m
        assert torch.equal(case.square_sums, whole[1][:m]), m
