"""Dense FP8 on the headline shapes, under every back end."""

import pytest
from checks import Shape, kiln, run_and_check
from suites import HEADLINE


@pytest.mark.parametrize("compiler", ["nvrtc", "nvrtc-no-pch", "nvcc"])
@pytest.mark.parametrize(("n", "k"), HEADLINE)
def test_is_right(n, k, compiler):
    client = kiln.Client(compiler=compiler)
    for m in (1, 3, 64, 65, 128, 129, 4096):
        run_and_check(Shape("fp8", m, n, k), client=client)
