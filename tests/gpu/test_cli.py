"""`kiln run` agrees with its own references for the families that no fake driver computes."""

import json
import subprocess

import pytest
from checks import hopper_only

RUNS = [
    "--op batched --groups 3 --shape 37x1001x512",
    "--op batched --shape 1x1024x4096",
    "--op mqa-logits --shape 130 --keys 1001 --set form=cleaned",
    "--op mqa-logits --shape 1 --keys 1 --set heads=32,head_dim=64,out_dtype=bf16",
    "--op paged-mqa-logits --shape 64",
    "--op paged-mqa-logits --shape 5 --keys 777 --set next_n=4,page_size=32,out_dtype=bf16",
]


@hopper_only
@pytest.mark.parametrize("flags", RUNS)
def test_run_checks_and_times(flags):
    [run] = json.loads(subprocess.check_output(["kiln", "run", "--json", *flags.split()]))["runs"]
    assert run["relative_error"] < 2.0**-8 and run["microseconds"] > 0
