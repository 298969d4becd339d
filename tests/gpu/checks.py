"""What it means for a launch to be right. Importing this skips a test file that has no GPU."""

import json
import subprocess

import pytest

torch = pytest.importorskip("torch", reason="GPU tests need PyTorch")
if not torch.cuda.is_available():
    pytest.skip("no GPU", allow_module_level=True)

from cases import POISON, TOLERANCE, Case, Shape, relative_error  # noqa: E402

import kiln  # noqa: E402

__all__ = ["POISON", "Case", "Shape", "candidates", "check", "kiln", "run_and_check", "torch"]

GUARD_BYTE = 0xFF  # It is NaN in every type.
OPS = {
    "": "gemm",
    "index": "grouped-contiguous",
    "prefix-sum": "grouped-contiguous",
    "counts": "grouped-masked",
    "sizes": "grouped-stacked",
    "offsets": "grouped-stacked",
}
hopper_only = pytest.mark.skipif(
    torch.cuda.get_device_capability() != (9, 0), reason="needs Hopper"
)


def check(case):
    """Valid rows are right, in norm and one by one, and nothing else was written."""
    result, reference = case.result().double(), case.reference()
    assert relative_error(result, reference) <= TOLERANCE

    # The bound of docs/kernels.md.
    exact_inputs = case.shape.dtype == "bf16" and case.shape.fp32_output
    unit = 2.0**-14 if exact_inputs else 2.0**-8
    bound = unit * (reference.abs() + case.reference(power=2).sqrt())
    wrong = ~((result - reference).abs() <= bound)
    assert not wrong.any(), f"{int(wrong.sum())} wrong elements, first at {wrong.nonzero()[0]}"

    written = result.numel() * max(case.shape.splits, 1)
    assert int((case.frame != POISON).sum()) == written, "guard bytes or padding rows changed"

    if case.shape.dtype == "tf32":
        sums = case.square_sums.sum(0) if case.shape.splits else case.square_sums
        torch.testing.assert_close(
            sums.double(), case.a.double().square().sum(1), rtol=1e-4, atol=0
        )


def run_and_check(shape, **options):
    case = Case(shape)
    case.run(**options)
    check(case)
    return case


def candidates(shape, *flags):
    """The names that `kiln explain` lists for the shape, cheapest first."""
    m = shape.expected_m() if shape.grouping == "counts" else shape.group_starts()[-1]
    op = "hc-prenorm" if shape.dtype == "tf32" else OPS[shape.grouping]
    command = ["kiln", "explain", "--json", "--shape", f"{m}x{shape.n}x{shape.k}", "--op", op]
    command += ["--dtype", shape.dtype, "--layout", shape.layout, *flags]
    if shape.grouping:
        command += ["--groups", str(len(shape.group_rows)), "--group-layout", shape.grouping]
    if shape.fp32_output:
        command += ["--out-dtype", "fp32"]
    if shape.accumulate:
        command += ["--accumulate"]
    return [entry["name"] for entry in json.loads(subprocess.check_output(command))["candidates"]]
