"""Programmatic dependent launch behind a kernel that writes its output late."""

import pytest
from checks import Case, Shape, candidates, check, hopper_only, kiln, torch

LATE_COPY = r"""
extern "C" __global__ void late_copy(char* to, const char* from, long long bytes) {
  asm volatile("griddepcontrol.launch_dependents;");
  for (long long start = clock64(); clock64() - start < 5000000;) {}
  for (long long i = threadIdx.x; i < bytes; i += blockDim.x) to[i] = from[i];
}
"""
ROWS = (100, 0, 128, 7)
GROUPINGS = ["index", "prefix-sum", "counts", "sizes", "offsets"]

pytestmark = pytest.mark.skipif(torch.cuda.get_device_capability() < (9, 0), reason="needs sm_90")


def run_behind_late_write(case, tensor, **options):
    """`tensor` holds zeros until some milliseconds after the launch could have begun."""
    late_copy = kiln.compile(LATE_COPY).kernel()
    storage = torch.empty(0, dtype=torch.uint8, device="cuda").set_(tensor.untyped_storage())
    saved, poisoned = storage.clone(), case.frame.clone()
    case.run(**options)  # Loading a kernel would wait for the copy.
    case.frame.copy_(poisoned)
    storage.zero_()
    late_copy.launch(storage, saved, len(saved), grid=1, block=1024)
    case.run(pdl=True, **options)


def check_with_late_operand(shape, late, force_tile):
    case = Case(shape)
    tensor = getattr(case, late)
    weights = isinstance(tensor, list)
    client = kiln.Client(force_tile=force_tile)
    run_behind_late_write(
        case, tensor[0] if weights else tensor, client=client, constant_weights=not weights
    )
    check(case)


def grouped(dtype, grouping):
    return Shape(dtype, 128, 512, 512, grouping=grouping, group_rows=ROWS)


@pytest.mark.parametrize("force_tile", ["", "mma"])
@pytest.mark.parametrize(
    ("shape", "late"),
    [
        *[(Shape("fp8", 64, 512, 1024), name) for name in ("a", "a_scales", "b", "b_scales")],
        *[(Shape("bf16", 64, 512, 1024, accumulate=True), name) for name in ("a", "b", "c")],
        *[(Shape("tf32", 64, 24, 1024), name) for name in ("a", "b")],
        *[(grouped(dtype, g), "groups") for dtype in ("fp8", "bf16") for g in GROUPINGS],
        *[(grouped("fp8", g), name) for g in ("index", "counts") for name in ("a", "a_scales")],
        (grouped("bf16", "offsets"), "a"),
    ],
)
def test_operands_are_read_only_after_the_wait(shape, late, force_tile):
    check_with_late_operand(shape, late, force_tile)


@hopper_only
@pytest.mark.parametrize("late", ["a", "a_scales"])
@pytest.mark.parametrize(
    ("trait", "shape"),
    [
        ("-swap", Shape("fp8", 16, 1024, 2048)),
        ("-k2", Shape("fp8", 512, 1024, 2048)),
        ("-c2x1", Shape("fp8", 512, 1024, 2048)),
        ("-c2x1-k2", Shape("fp8", 128, 1024, 2048)),
        ("-c3x1", Shape("fp8", 160, 1024, 2048)),
        ("-c1x2", grouped("fp8", "index")),
    ],
)
def test_every_kind_of_tile_waits(trait, shape, late):
    check_with_late_operand(shape, late, next(name for name in candidates(shape) if trait in name))


@hopper_only
def test_weights_declared_constant_are_read_early():
    """Which also shows that the launches above really start before the write."""
    case = Case(Shape("fp8", 16, 512, 1024))
    run_behind_late_write(case, case.b[0], constant_weights=True)
    with pytest.raises(AssertionError):
        check(case)
