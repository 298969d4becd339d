import subprocess
import sys
from types import SimpleNamespace

import operands
import pytest
import torch
from fake_driver import launch_count, launch_of
from operands import K, N, paired
from processes import daemon_stats, kiln_json, python, run, wait_until

import kiln
from kiln import stand_in


def test_each_name_makes_the_launch_that_kiln_would(import_stand_in):
    dg = import_stand_in()

    def same(theirs, ours):
        assert launch_of(theirs).essence() == launch_of(ours).essence()

    dense = operands.fp8()
    same(
        lambda: dg.fp8_fp4_gemm_nt(*paired(*dense), recipe=(1, 128, 128), disable_ue8m0_cast=True),
        lambda: kiln.fp8_gemm(*dense),
    )
    a, b, d = paired(*dense)
    same(
        lambda: dg.fp8_gemm_tn((a[0].T, a[1].T), (b[0].T, b[1].T), d, alpha=None),
        lambda: kiln.fp8_gemm(*dense),
    )
    fp8, bf16 = operands.fp8("index"), operands.bf16("index")
    ends = operands.groups("prefix-sum")
    as_they_are = {"use_psum_layout": True, "ensure_zero_padding": False}
    same(
        lambda: dg.m_grouped_fp8_gemm_nt_contiguous(*paired(*fp8), m_indices=ends, **as_they_are),
        lambda: kiln.fp8_grouped_gemm(*fp8, ends, "prefix-sum"),
    )
    a, b, d = bf16
    bt = b.mT.contiguous()
    same(
        lambda: dg.m_grouped_bf16_gemm_nn_contiguous(a, bt, d, ends, **as_they_are),
        lambda: kiln.bf16_grouped_gemm(a, bt.mT, d, ends, "prefix-sum"),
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


@pytest.mark.parametrize("layout", ["index", "prefix-sum"])
def test_one_launch_of_the_usual_kernel_also_zeroes_the_padding(import_stand_in, layout):
    dg = import_stand_in()
    tensors, groups = operands.fp8(layout), operands.groups(layout)
    ours = launch_of(kiln.fp8_grouped_gemm, *tensors, groups, layout)
    loads = kiln.default_client().stats().module_loads
    gemm = dg.m_grouped_fp8_gemm_nt_contiguous
    theirs = launch_of(gemm, *paired(*tensors), groups, use_psum_layout=layout == "prefix-sum")
    assert kiln.default_client().stats().module_loads == loads
    changed = [(x, y) for x, y in zip(ours.arguments(), theirs.arguments(), strict=True) if x != y]
    assert changed == [(0, 1)]


def engine(name, deterministic):
    """The modules that an engine has imported by its first GEMM, as far as the stand-in reads."""
    if name == "vllm":
        envs = SimpleNamespace(VLLM_BATCH_INVARIANT=deterministic)
        return {"vllm.utils.deep_gemm": object(), "vllm.envs": envs}
    flag = SimpleNamespace(get=lambda: deterministic)
    environ = SimpleNamespace(envs=SimpleNamespace(SGLANG_ENABLE_DETERMINISTIC_INFERENCE=flag))
    return {"sglang.srt.layers.deep_gemm_wrapper": object(), "sglang.srt.environ": environ}


@pytest.mark.parametrize(
    ("modules", "is_invariant"),
    [
        ({}, True),
        (engine("vllm", False), False),
        (engine("vllm", True), True),
        (engine("sglang", False), False),
        (engine("sglang", True), True),
        (engine("vllm", False) | {"vllm.envs": object()}, True),
    ],
)
def test_k_is_split_only_under_an_engine_that_asked_for_no_determinism(
    import_stand_in, monkeypatch, modules, is_invariant
):
    monkeypatch.delenv("KILN_BATCH_INVARIANT")
    dg = import_stand_in()
    sys.modules.update(modules)
    narrow = paired(*operands.narrow_fp8())
    assert launch_of(dg.fp8_gemm_nt, *narrow).splits_k() != is_invariant

    assert not dg.get_deterministic_algorithms()
    dg.use_deterministic_algorithms(True)
    assert dg.get_deterministic_algorithms()
    assert not launch_of(dg.fp8_gemm_nt, *narrow).splits_k()


def test_weights_that_load_start_their_whole_plan(import_stand_in):
    dg = import_stand_in()
    n, k = 128, 384
    scales = operands.empty(torch.float32, 1, n // 128, k // 128)
    before = daemon_stats()["compiles"]
    for _ in range(3):
        dg.transform_sf_into_required_layout(scales, n, k, (1, 128, 128), 1, is_sfa=False)
    assert kiln.default_client().stats() == (1, 0, 0)
    wait_until(lambda: daemon_stats()["compiles"] > before)
    wait_until(lambda: kiln_json("explain", "--shape", f"100000x{n}x{k}")["cached"])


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
    einsum = dg.einsum
    launches = launch_count()
    for call, cause in (
        (einsum, "einsum"),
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
