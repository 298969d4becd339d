"""The shipped Hopper cost models are what `kiln calibrate` fits to the record beside them."""

import lzma
import subprocess
from pathlib import Path

import pytest
from processes import KILN, kiln_json

RECORD = Path(__file__).parents[2] / "kernels" / "calibration" / "h100.jsonl.xz"


def unpack(folder, lines=None):
    record = folder / "h100.jsonl"
    record.write_bytes(b"".join(lzma.decompress(RECORD.read_bytes()).splitlines(True)[:lines]))
    return ["--record", record, "--report", folder / "report.html"]


def test_the_record_needs_its_features_refreshed(tmp_path):
    files = unpack(tmp_path, lines=100)
    bare = subprocess.run([KILN, "calibrate", "--fit-only", *files], capture_output=True, text=True)
    assert "add --refresh-features" in bare.stderr


def test_the_record_gives_the_shipped_coefficients(tmp_path):
    files = unpack(tmp_path)
    summary = kiln_json("calibrate", "--fit-only", "--refresh-features", *files)
    fitted = {model["name"]: model["coefficients"] for model in summary["cost_models"]}

    for flags in (["--dtype", "fp8"], ["--dtype", "bf16"], ["--op", "hc-prenorm"]):
        explanation = kiln_json("explain", "--shape", "8x24x128", "--arch", "sm_90a", *flags)
        shipped = explanation["cost_model"]
        assert shipped["gpu_model"] == summary["gpu_model"]
        # They are printed with six digits.
        assert shipped["coefficients"] == pytest.approx(fitted.pop(shipped["name"]), rel=1e-5)
    assert not fitted
