"""SGLang's own wrapper, over the stand-in with no DeepGEMM."""

import sys
from types import SimpleNamespace

import operands
import pytest
import torch
import wheels
from fake_driver import launch_count, launch_of
from operands import paired

import kiln

WRAPPER = "sglang.srt.layers.deep_gemm_wrapper"
FACTS = {
    "sglang.srt.utils": {
        "is_cuda": lambda: True,
        "is_musa": lambda: False,
        "is_sail": lambda: False,
        "get_device_sm": lambda: 90,
        "get_available_gpu_memory": lambda **where: 80,
        "ceil_div": lambda x, y: -(-x // y),
        "ceil_align": lambda x, y: -(-x // y) * y,
    },
    "sglang.srt.runtime_context": {
        "get_platform": lambda: SimpleNamespace(is_sm100=False),
        "get_device": lambda: SimpleNamespace(base_gpu_id=0),
        "get_schedule": lambda: SimpleNamespace(chunked_prefill_size=8192),
    },
    "tqdm": {"tqdm": lambda items, desc: items},
}


@pytest.fixture(scope="module")
def sglang(tmp_path_factory):
    with wheels.engine(
        WRAPPER,
        real=[WRAPPER, "sglang.srt.environ"],
        made_up=["sglang", "tqdm"],
        facts=FACTS,
        environment={
            "SGLANG_DG_CACHE_DIR": tmp_path_factory.mktemp("deep_gemm"),
            "SGLANG_JIT_DEEPGEMM_PRECOMPILE": 0,
        },
    ) as wrapper:
        assert wrapper.ENABLE_JIT_DEEPGEMM
        yield wrapper


def test_each_gemm_of_the_wrapper_makes_kilns_launch(sglang):
    def same(theirs, ours):
        assert launch_of(theirs).entry == launch_of(ours).entry

    dense, hc = operands.fp8(), operands.hc_prenorm(2)
    same(lambda: sglang.gemm_nt_f8f8bf16(*paired(*dense)), lambda: kiln.fp8_gemm(*dense))
    same(lambda: sglang.tf32_hc_prenorm_gemm(*hc, 2), lambda: kiln.hc_prenorm_gemm(*hc))
    a, b, d = operands.bf16()
    d = d.float()
    same(lambda: sglang.gemm_nt_bf16bf16f32(a, b, d), lambda: kiln.bf16_gemm(a, b, d))

    fp8, bf16, index = operands.fp8("index"), operands.bf16("index"), operands.groups("index")
    same(
        lambda: sglang.grouped_gemm_nt_f8f8bf16_contig(*paired(*fp8), index),
        lambda: kiln.fp8_grouped_gemm(*fp8, index, "index"),
    )
    same(
        lambda: sglang.grouped_gemm_nt_bf16_contig(*bf16, index),
        lambda: kiln.bf16_grouped_gemm(*bf16, index, "index"),
    )
    fp8, bf16, rows = operands.fp8("counts"), operands.bf16("counts"), operands.groups("counts")
    same(
        lambda: sglang.grouped_gemm_nt_f8f8bf16_masked(*paired(*fp8), rows, 8),
        lambda: kiln.fp8_grouped_gemm(*fp8, rows, "counts", 8),
    )
    same(
        lambda: sglang.grouped_gemm_nt_bf16_masked(*bf16, rows, 8),
        lambda: kiln.bf16_grouped_gemm(*bf16, rows, "counts", 8),
    )


def test_the_wrappers_settings_and_helpers(sglang):
    with sglang.configure_deep_gemm_num_sms(2):
        assert launch_of(sglang.gemm_nt_f8f8bf16, *paired(*operands.fp8())).grid[0] <= 2
    assert sglang.deep_gemm.get_num_sms() == 132
    assert sglang.get_contiguous_layout_alignment(expected_m=64, num_groups=8) == 128
    assert sglang.get_mn_major_tma_aligned_tensor(torch.rand(5, 3)).stride() == (1, 8)


def test_k_is_split_unless_sglang_is_deterministic(sglang):
    narrow = paired(*operands.narrow_fp8())
    assert launch_of(sglang.gemm_nt_f8f8bf16, *narrow).splits_k()
    with sys.modules["sglang.srt.environ"].envs.SGLANG_ENABLE_DETERMINISTIC_INFERENCE.override(
        True
    ):
        assert not launch_of(sglang.gemm_nt_f8f8bf16, *narrow).splits_k()


def test_the_warm_up_over_every_m_launches_nothing_and_leaves_no_miss(sglang, monkeypatch):
    monkeypatch.setattr(sglang.compile_utils, "_ENABLE_JIT_DEEPGEMM_PRECOMPILE", True)
    sglang.update_deep_gemm_config(gpu_id=0)
    launch_of(sglang.gemm_nt_f8f8bf16, *paired(*operands.fp8(m=1)))
    assert wheels.counts().served["fp8_gemm_nt"] > 16384

    rpcs, launches = kiln.default_client().stats().rpcs, launch_count()
    for m in (17, 300, 16384):
        sglang.gemm_nt_f8f8bf16(*paired(*operands.fp8(m=m)))
    assert (kiln.default_client().stats().rpcs, launch_count()) == (rpcs, launches + 3)
