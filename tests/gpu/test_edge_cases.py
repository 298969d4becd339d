"""Inputs that have broken other GEMM libraries. Each runs on both instruction paths."""

import dataclasses

import pytest
from checks import POISON, Case, Shape, candidates, check, hopper_only, kiln, run_and_check, torch

both_types = pytest.mark.parametrize("dtype", ["fp8", "bf16"])


@pytest.fixture(params=["", "mma"], ids=["native", "mma"])
def client(request):
    return kiln.Client(force_tile=request.param)


@pytest.mark.parametrize(
    "shape",
    [
        Shape("fp8", 0, 256, 256),
        Shape("bf16", 0, 256, 256),
        Shape("tf32", 0, 24, 256),
        Shape("fp8", 64, 256, 256, grouping="counts", group_rows=(0, 0, 0)),
        Shape("bf16", 0, 256, 256, grouping="sizes", group_rows=(0, 0, 0)),
    ],
)
def test_no_rows_leave_the_output_untouched(shape, client):
    case = Case(shape)
    case.run(client=client)
    assert (case.frame == POISON).all()


def test_expected_m_is_only_a_hint(client):
    case = Case(Shape("fp8", 256, 256, 256, grouping="counts", group_rows=(200, 3)))
    operands = case.a, case.a_scales, case.b[0], case.b_scales[0], case.d, case.groups
    kiln.fp8_grouped_gemm(*operands, "counts", expected_m=0, client=client)
    check(case)


@pytest.mark.parametrize("dtype", ["fp8", "bf16", "tf32"])
def test_k_of_zero_gives_zeros(dtype, client):
    case = run_and_check(Shape(dtype, 70, 24, 0), client=client)
    assert (case.d == 0).all()


@both_types
@pytest.mark.parametrize(("n", "k"), [(7168, 576), (7168, 1152), (576, 7168), (130, 130)])
def test_sizes_that_are_no_multiple_of_a_tile(dtype, n, k, client):
    for m in (1, 3, 63, 65, 129):
        run_and_check(Shape(dtype, m, n, k), client=client)


def test_operands_that_break_a_rule_are_refused_by_name(client):
    def refused(message, **changes):
        case = Case(Shape("fp8", 64, 130, 130))
        for name, change in changes.items():
            setattr(case, name, change(getattr(case, name)))
        with pytest.raises(kiln.InvalidArgumentError, match=message):
            case.run(client=client)
        assert (case.frame == POISON).all()

    refused("rows of a must be a multiple of 16 bytes", a=torch.Tensor.contiguous)
    refused("rows of d must be a multiple of 16 bytes", d=torch.Tensor.contiguous)
    refused("a must start at a multiple of 16", a=lambda a: a.as_strided(a.shape, a.stride(), 1))
    refused("d must be contiguous along its last axis", d=lambda d: d.T.contiguous().T)
    refused(r"a_scales must have shape \[64, 2\], not \[64, 1\]", a_scales=lambda s: s[:, :1])


def test_output_offsets_past_two_to_the_31(client):
    m = 524_416
    case = Case(Shape("fp8", m, 4096, 128), guarded=False)
    case.run(client=client)
    case.shape = dataclasses.replace(case.shape, m=200)
    case.a, case.a_scales = case.a[-200:], case.a_scales[-200:]
    case.d = case.frame = case.d[-200:]
    check(case)


def test_weight_offsets_past_two_to_the_31(client):
    rows = (0,) * 254 + (5, 16)
    run_and_check(Shape("fp8", 16, 4096, 7168, grouping="counts", group_rows=rows), client=client)


@both_types
@pytest.mark.parametrize("grouping", ["index", "prefix-sum"])
def test_padding_rows_do_not_matter(dtype, grouping, client):
    shape = Shape(dtype, 0, 640, 512, grouping=grouping, group_rows=(1, 0, 127, 129))
    case = Case(shape)
    padding = torch.ones(len(case.a), dtype=torch.bool, device="cuda")
    for rows in case.valid_rows(padding):
        rows.fill_(False)
    results = []
    for bits, scale in [(0, 0.0), (0xFF, torch.nan)]:
        case.a.view(torch.uint8)[padding] = bits
        case.a_scales[padding] = scale
        case.run(client=client)
        check(case)
        results.append(case.result())
    assert torch.equal(*results)


@both_types
def test_rows_that_are_all_padding(dtype, client):
    case = Case(Shape(dtype, 0, 640, 512, grouping="index", group_rows=(128, 256)))
    case.groups.fill_(-1)
    case.run(client=client)
    assert (case.frame == POISON).all()


@pytest.mark.parametrize("grouping", ["", "index", "counts", "offsets"])
@hopper_only
def test_an_odd_number_of_tiles_with_multicast(grouping):
    rows = (1, 0, 127, 129, 384) if grouping else ()
    shape = Shape("fp8", 384, 384, 512, grouping=grouping, group_rows=rows)
    tiles = ("128x128x", "64x64x")
    paired = [name for name in candidates(shape) if name.startswith(tiles) and "-c" in name]
    assert paired
    for name in paired:
        run_and_check(shape, client=kiln.Client(force_tile=name))


@both_types
@pytest.mark.parametrize("tile", ["64x64x", "128x64x"])
@hopper_only
def test_rows_on_either_side_of_half_a_tile(dtype, tile):
    names = [name for name in candidates(Shape(dtype, 128, 256, 512)) if name.startswith(tile)]
    assert names
    for name in names:
        client = kiln.Client(force_tile=name)
        for m in (1, 31, 32, 33, 41, 63, 64, 65, 97, 127, 129, 161, 193):
            run_and_check(Shape(dtype, m, 256, 512), client=client)


@pytest.mark.parametrize(
    "shape",
    [
        Shape("fp8", 0, 1200, 1100),
        Shape("fp8", 0, 1216, 1100),  # The last 80 columns shift, and their scales with them.
        Shape("bf16", 0, 1000, 600),
        Shape("bf16", 0, 1000, 600, layout="tn"),
        Shape("bf16", 0, 1001, 600, fp32_output=True, accumulate=True),
    ],
)
@pytest.mark.parametrize("rows", [100, 150, 250, 300])
@hopper_only
def test_multicasts_of_every_size_with_and_without_a_split(shape, rows):
    """Tiles overhang both edges, and the peers' shares of 64 or 80 rows overlap."""
    names = candidates(dataclasses.replace(shape, m=rows))
    tiles = ("64x64x", "64x80x", "128x64x")
    multicasts = [name for name in names if name.startswith(tiles) and "-c" in name]
    assert multicasts
    for name in multicasts:
        client = kiln.Client(force_tile=name)
        for m in (7, rows, 2000):
            run_and_check(dataclasses.replace(shape, m=m), client=client, pdl=True)


@pytest.mark.parametrize(("dtype", "accumulate"), [("fp8", False), ("bf16", True)])
@pytest.mark.parametrize("n", [5003, 9216])
@hopper_only
def test_tiles_narrower_than_their_warpgroups(dtype, accumulate, n):
    """These N fill 132 SMs with tiles of 40, 72 and 80 columns."""
    shape = Shape(dtype, 13, n, 640, accumulate=accumulate)
    names = [x for x in candidates(shape) if "-swap" in x and int(x.split("x")[1]) % 64 != 0]
    assert names
    for name in names:
        run_and_check(shape, client=kiln.Client(force_tile=name))


@both_types
@hopper_only
def test_stores_in_two_passes(dtype):
    shape = Shape(dtype, 500, 1000, 256)
    names = [name for name in candidates(shape) if name.endswith("-t2")]
    assert names
    for name in names:
        run_and_check(shape, client=kiln.Client(force_tile=name), sm_count=4)


@both_types
@pytest.mark.parametrize("capacity", [8, 16, 32, 65, 100])
def test_masked_groups_stay_within_their_capacity(dtype, capacity, client):
    rows = (capacity, 0, capacity - 1, 1, capacity)
    case = Case(Shape(dtype, capacity, 512, 512, grouping="counts", group_rows=rows), guarded=False)
    case.run(client=client)
    check(case)


@pytest.mark.parametrize("grouping", ["index", "prefix-sum", "counts", "sizes", "offsets"])
def test_bad_group_entries_reach_no_other_memory(grouping, client):
    case = Case(Shape("fp8", 128, 256, 256, grouping=grouping, group_rows=(128,) * 4))
    case.groups[::2], case.groups[1::2] = 2**31 - 1, -(2**31)
    case.run(client=client)
    case.d.fill_(POISON)
    assert (case.frame == POISON).all()


@pytest.mark.parametrize("splits", [1, 16])
def test_hyperconnection_repeats_bit_for_bit(splits, client):
    case = run_and_check(Shape("tf32", 137, 24, 28672, splits=splits), client=client)
    d, square_sums = case.d.clone(), case.square_sums.clone()
    differences = torch.zeros((), dtype=torch.int64, device="cuda")
    for _ in range(2000):
        case.run(client=client, pdl=True)
        differences += (case.d != d).sum() + (case.square_sums != square_sums).sum()
    assert differences == 0


def test_c_may_be_d_itself(client):
    case = Case(Shape("bf16", 300, 520, 520, fp32_output=True, accumulate=True))
    case.d.copy_(case.c)
    kiln.bf16_gemm(case.a, case.b[0], case.d, case.d, client=client)
    check(case)
