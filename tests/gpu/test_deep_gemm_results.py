"""The results that engines expect of DeepGEMM, from the stand-in."""

import importlib
import sys

import pytest
from checks import POISON, Case, Shape, candidates, check, kiln, torch

from kiln import stand_in


@pytest.fixture(scope="module")
def deep_gemm():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(stand_in.path())
        yield importlib.import_module("deep_gemm")
    assert not stand_in.stats().forwarded


@pytest.fixture
def force_tile(deep_gemm, monkeypatch):
    launch = sys.modules["kiln.stand_in._launch"]

    def force(name):
        client = kiln.Client(force_tile=name)
        monkeypatch.setattr(launch, "_client", lambda: client)
        # A forced tile may split K.
        monkeypatch.setattr(launch, "is_batch_invariant", lambda: False)

    return force


@pytest.mark.parametrize("n", [1024, 333])
@pytest.mark.parametrize("grouping", ["index", "prefix-sum"])
@pytest.mark.parametrize("dtype", ["fp8", "bf16"])
def test_padding_rows_become_zeros(deep_gemm, force_tile, dtype, grouping, n):
    rows = (1, 0, 128, 200, 0, 127, *range(60, 100))
    shape = Shape(dtype, 0, n, 512, grouping=grouping, group_rows=rows)
    gemm = getattr(deep_gemm, f"m_grouped_{dtype}_gemm_nt_contiguous")
    for name in ("mma", *candidates(shape)[:3]):
        force_tile(name)
        case = Case(shape)
        a, b = case.a, case.b[0]
        if dtype == "fp8":
            a, b = (a, case.a_scales), (b, case.b_scales[0])
        gemm(a, b, case.d, case.groups, use_psum_layout=grouping == "prefix-sum")

        is_padding = torch.ones(len(case.d), dtype=torch.bool, device="cuda")
        for valid in case.valid_rows(is_padding):
            valid.fill_(False)
        assert case.d[is_padding].eq(0).all(), name
        case.d[is_padding] = POISON
        check(case)


@pytest.mark.parametrize("name", ["", "mma"])
@pytest.mark.parametrize("m", [8, 4096])
def test_hyperconnection_rounds_b_to_the_nearest_tf32(deep_gemm, force_tile, name, m):
    force_tile(name)
    case = Case(Shape("tf32", m, 24, 128))
    case.a.copy_(torch.eye(128, device="cuda").repeat(32, 1)[:m])
    deep_gemm.tf32_hc_prenorm_gemm(case.a, case.b[0], case.d, case.square_sums)
    exact = case.reference()
    # Truncation errs by up to twice as much, and always towards zero.
    assert ((case.d - exact).abs() <= 2.0**-11 * exact.abs()).all()
    assert (case.d.abs() > exact.abs()).double().mean() > 0.35


def test_rows_do_not_depend_on_m_though_nobody_said_so(deep_gemm):
    case = Case(Shape("fp8", 2048, 2112, 7168))
    weights = case.b[0], case.b_scales[0]
    deep_gemm.fp8_gemm_nt((case.a, case.a_scales), weights, case.d)
    check(case)
    for m in (1, 16, 64, 200):
        d = torch.empty_like(case.d[:m])
        deep_gemm.fp8_gemm_nt((case.a[:m], case.a_scales[:m]), weights, d)
        assert torch.equal(d, case.d[:m]), m
