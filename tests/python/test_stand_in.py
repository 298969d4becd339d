import importlib
import subprocess
import sys
from types import SimpleNamespace

import operands
import pytest
import torch
from fake_driver import launch_count, launch_of
from operands import K, N
from processes import python, run

import kiln
from kiln import stand_in

# Records its calls. Like the real one, it imports its parts relatively.
PEER = """
from . import utils
calls = []
def _recorder(name):
    return lambda *args, **kwargs: calls.append((name, args, kwargs)) or name
for _name in '''fp8_gemm_nt fp8_m_grouped_gemm_nt_masked m_grouped_fp8_gemm_nt_contiguous fp8_einsum
        brand_new set_num_sms set_pdl set_mk_alignment_for_contiguous_layout'''.split():
    globals()[_name] = _recorder(_name)
"""


@pytest.fixture
def import_stand_in(monkeypatch, tmp_path):
    """Imports it afresh, with a peer at the given place on the path, or with none."""
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
    h100 = SimpleNamespace(multi_processor_count=132)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: h100)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))

    def load(peer=None):
        if peer:
            (tmp_path / peer / "utils").mkdir(parents=True)
            (tmp_path / peer / "__init__.py").write_text(PEER)
            (tmp_path / peer / "utils/__init__.py").write_text("from . import math")
            (tmp_path / peer / "utils/math.py").write_text("def cast(): return 'cast'")
            (tmp_path / peer / "testing.py").write_text("ANSWER = 42")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.syspath_prepend(stand_in.path())
        return importlib.import_module("deep_gemm")

    yield load
    for name in list(sys.modules):
        if name.startswith(("deep_gemm", "_kiln_real_deep_gemm", "vllm")):
            del sys.modules[name]


def paired(a, a_scales, b, b_scales, d):
    return (a, a_scales), (b, b_scales), d


def peer_calls():
    return sys.modules["_kiln_real_deep_gemm"].calls


def test_each_name_makes_the_launch_that_kiln_would(import_stand_in):
    dg = import_stand_in()

    def same(theirs, ours):
        assert launch_of(theirs).essence() == launch_of(ours).essence()

    dense = operands.fp8()
    same(
        lambda: dg.fp8_fp4_gemm_nt(*paired(*dense), recipe=(1, 128, 128), disable_ue8m0_cast=True),
        lambda: kiln.fp8_gemm(*dense),
    )
    fp8, bf16 = operands.fp8("index"), operands.bf16("index")
    index, ends = operands.groups("index"), operands.groups("prefix-sum")
    same(
        lambda: dg.m_grouped_fp8_gemm_nt_contiguous(*paired(*fp8), m_indices=index),
        lambda: kiln.fp8_grouped_gemm(*fp8, index, "index"),
    )
    same(
        lambda: dg.m_grouped_bf16_gemm_nt_contiguous(*bf16, ends, use_psum_layout=True),
        lambda: kiln.bf16_grouped_gemm(*bf16, ends, "prefix-sum"),
    )
    fp8, bf16, counts = operands.fp8("counts"), operands.bf16("counts"), operands.groups("counts")
    same(
        lambda: dg.fp8_m_grouped_gemm_nt_masked(*paired(*fp8), counts, 100, enable_overlap=False),
        lambda: kiln.fp8_grouped_gemm(*fp8, counts, "counts", 100),
    )
    same(
        lambda: dg.m_grouped_bf16_gemm_nt_masked(*bf16, masked_m=counts, expected_m=9),
        lambda: kiln.bf16_grouped_gemm(*bf16, counts, "counts", 9),
    )
    hc = operands.hc_prenorm(2)
    same(lambda: dg.tf32_hc_prenorm_gemm(*hc, num_splits=2), lambda: kiln.hc_prenorm_gemm(*hc))

    a, b, d = operands.bf16()
    at, bt = a.T.contiguous(), b.T.contiguous()
    same(lambda: dg.bf16_gemm_nt(a, b, d, c=d), lambda: kiln.bf16_gemm(a, b, d, d))
    same(lambda: dg.bf16_gemm_nn(a, bt, d), lambda: kiln.bf16_gemm(a, bt.T, d))
    same(lambda: dg.bf16_gemm_tn(at, bt, d), lambda: kiln.bf16_gemm(at.T, bt.T, d))
    same(lambda: dg.bf16_gemm_tt(at, b, d), lambda: kiln.bf16_gemm(at.T, b, d))

    assert (dg.get_num_sms(), dg.get_pdl()) == (132, False)
    dg.set_num_sms(2)
    dg.set_pdl(True)
    same(
        lambda: dg.fp8_gemm_nt(*paired(*dense)), lambda: kiln.fp8_gemm(*dense, pdl=True, sm_count=2)
    )


def test_a_compile_only_sweep_makes_one_call_and_no_launch(import_stand_in):
    dg = import_stand_in()
    a, a_scales, b, b_scales, d = operands.fp8(m=16384)
    dg.set_compile_mode(1)
    rpcs, launches = kiln.default_client().stats().rpcs, launch_count()
    for m in (*range(1, 256), *range(256, 16385, 61)):
        dg.fp8_gemm_nt((a[:m], a_scales[:m]), (b, b_scales), d[:m])
    dg.set_compile_mode(0)
    assert launch_count() == launches
    launch_of(dg.fp8_gemm_nt, (a, a_scales), (b, b_scales), d)
    assert kiln.default_client().stats().rpcs == rpcs + 1


def test_scale_layouts(import_stand_in):
    dg = import_stand_in()
    from deep_gemm.utils.layout import get_mn_major_tma_aligned_tensor, get_tma_aligned_size

    assert (get_tma_aligned_size(5, 4), dg.get_tma_aligned_size(17, 1)) == (8, 32)
    assert get_mn_major_tma_aligned_tensor(torch.rand(2, 5, 3)).stride() == (24, 1, 8)
    shape = {"mn": N, "k": K, "recipe": (1, 128, 128)}
    weights = torch.rand(3, 2, 4)
    assert (
        dg.transform_sf_into_required_layout(weights, **shape, num_groups=3, is_sfa=False)
        is weights
    )
    assert dg.transform_sf_into_required_layout(
        torch.rand(N, 4), **shape, is_sfa=True
    ).stride() == (1, N)
    with pytest.raises(ValueError, match=r"sf's shape must be \(2, 4\)"):
        dg.transform_sf_into_required_layout(weights, **shape, is_sfa=False)


def test_with_no_deep_gemm_what_kiln_lacks_is_an_error(import_stand_in):
    dg = import_stand_in()
    dense = paired(*operands.fp8())
    masked = *paired(*operands.fp8("counts")), operands.groups("counts"), 1
    logits = dg.fp8_mqa_logits
    launches = launch_count()
    for call, cause in (
        (logits, "fp8_mqa_logits"),
        (lambda: dg.fp8_gemm_nt(*dense, recipe=(1, 1, 128)), "recipe must be"),
        (lambda: dg.fp8_gemm_nt(*dense, recipe_b=(1, 32)), "recipe_b must be"),
        (lambda: dg.fp8_gemm_nt(*dense, c=dense[2]), "does not add c"),
        (lambda: dg.fp8_m_grouped_gemm_nt_masked(*masked, enable_overlap=True), "enable_overlap"),
        (lambda: dg.fp8_m_grouped_gemm_nt_masked(*masked, signal=masked[3]), "signal"),
        (lambda: dg.tf32_hc_prenorm_gemm(*operands.hc_prenorm(2), num_splits=3), "num_splits=3"),
    ):
        with pytest.raises(kiln.KilnError, match=f"{cause}.*not installed"):
            call()
    assert launch_count() == launches
    assert not hasattr(dg, "fp8_fp4_mega_moe")


def test_what_kiln_lacks_goes_to_deep_gemm_with_the_settings(import_stand_in, caplog):
    dg = import_stand_in("deep_gemm")
    dense = paired(*operands.fp8())
    einsum = dg.fp8_einsum
    launch_of(dg.fp8_gemm_nt, *dense)
    assert "_kiln_real_deep_gemm" not in sys.modules

    dg.set_num_sms(100)
    dg.set_pdl(True)
    dg.set_mk_alignment_for_contiguous_layout(64)
    for _ in range(3):
        assert dg.fp8_gemm_nt(*dense, recipe=(1, 1, 128)) == "fp8_gemm_nt"
    assert {name: args for name, args, _ in peer_calls()[:3]} == {
        "set_num_sms": (100,),
        "set_pdl": (True,),
        "set_mk_alignment_for_contiguous_layout": (64,),
    }
    assert peer_calls()[3][1][2] is dense[2] and peer_calls()[3][2] == {"recipe": (1, 1, 128)}
    assert [record.getMessage().count("recipe must be") for record in caplog.records] == [1]

    launches = launch_count()
    dg.m_grouped_fp8_gemm_nt_contiguous(*paired(*operands.fp8("index")), operands.groups("index"))
    dg.fp8_gemm_nt((dense[0][0].view(torch.int8), dense[0][1]), *dense[1:])
    assert (einsum(), dg.brand_new()) == ("fp8_einsum", "brand_new")
    assert launch_count() == launches
    assert dg.forwarded_calls() == {
        "fp8_gemm_nt": 4,
        "m_grouped_fp8_gemm_nt_contiguous": 1,
        "fp8_einsum": 1,
        "brand_new": 1,
    }

    # This peer would launch, since it has no compile-only mode.
    dg.set_compile_mode(1)
    assert dg.fp8_gemm_nt(*dense, recipe=(1, 1, 128)) is None

    from deep_gemm.testing import ANSWER
    from deep_gemm.utils.math import cast

    assert (ANSWER, cast()) == (42, "cast")


def test_vllms_own_copy_serves_as_deep_gemm(import_stand_in):
    assert import_stand_in("vllm/third_party/deep_gemm").fp8_einsum() == "fp8_einsum"


def test_the_launcher_reaches_grandchildren_and_beats_an_installed_deep_gemm(tmp_path):
    (tmp_path / "deep_gemm.py").touch()
    where = python("import importlib.util as u; print(u.find_spec('deep_gemm').origin)")
    parent = python(f"import subprocess; subprocess.run({where})")
    launcher = [sys.executable, "-m", "kiln.stand_in"]
    path = f"{tmp_path}:{kiln.__path__[0]}/.."
    assert run(parent, PYTHONPATH=path).startswith(str(tmp_path))
    assert run([*launcher, *parent], PYTHONPATH=path).startswith(stand_in.path())
    assert subprocess.run([*launcher, "sh", "-c", "exit 7"]).returncode == 7
    assert subprocess.run([*launcher, "no-such-program"]).returncode == 127
    assert subprocess.run(launcher).returncode == 2
