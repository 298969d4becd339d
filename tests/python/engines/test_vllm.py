"""vLLM's own wrapper, over the stand-in and the real DeepGEMM in vLLM's wheel."""

import importlib
import inspect
import re
from types import SimpleNamespace

import operands
import pytest
import torch
import wheels
from fake_driver import launch_of
from operands import K, N, paired
from processes import daemon_stats, wait_until

import kiln

H100 = SimpleNamespace(
    simple_compile_backend="eager",
    support_deep_gemm=lambda: True,
    is_arch_support_pdl=lambda: True,
    is_device_capability_family=lambda family: family == 90,
)


@pytest.fixture(scope="module")
def vllm(tmp_path_factory):
    with wheels.engine(
        "vllm.utils.deep_gemm",
        real=["vllm.utils.deep_gemm", "vllm.envs", "vllm.third_party.deep_gemm"],
        made_up=["vllm", "regex"],
        facts={"vllm.platforms": {"current_platform": H100}, "regex": {"search": re.search}},
        environment={"DG_JIT_CACHE_DIR": tmp_path_factory.mktemp("deep_gemm")},
    ) as wrapper:
        assert wrapper.is_deep_gemm_supported()
        yield wrapper


def test_vllm_finds_its_own_deep_gemm_with_every_name_and_signature(vllm):
    dg = importlib.import_module("vllm.third_party.deep_gemm")
    stock = dict(vars(dg))
    assert vllm._import_deep_gemm() is dg
    assert vars(dg).keys() - stock.keys() == {
        "bf16_m_grouped_gemm_nt_masked",
        "fp8_m_grouped_gemm_nt_masked",
        "forwarded_calls",
        "get_compile_mode",
        "get_deterministic_algorithms",
        "set_compile_mode",
    }
    replaced = {name for name, theirs in stock.items() if getattr(dg, name) is not theirs}
    assert {"fp8_gemm_nt", "fp8_einsum", "fp8_fp4_mqa_logits"} <= replaced
    for name in replaced:
        assert inspect.signature(getattr(dg, name)) == inspect.signature(stock[name])


def test_each_gemm_of_the_wrapper_makes_kilns_launch(vllm):
    def same(theirs, ours):
        assert launch_of(theirs).entry == launch_of(ours).entry

    dense, hc = operands.fp8(), operands.hc_prenorm(2)
    same(lambda: vllm.fp8_gemm_nt(*paired(*dense)), lambda: kiln.fp8_gemm(*dense))
    same(lambda: vllm.tf32_hc_prenorm_gemm(*hc, 2), lambda: kiln.hc_prenorm_gemm(*hc))
    experts, ends = operands.fp8("prefix-sum"), operands.groups("prefix-sum")
    same(
        lambda: vllm.m_grouped_fp8_gemm_nt_contiguous(
            *paired(*experts), ends, use_psum_layout=True
        ),
        lambda: kiln.fp8_grouped_gemm(*experts, ends, "prefix-sum"),
    )
    masked, rows = operands.fp8("counts"), operands.groups("counts")
    same(
        lambda: vllm.fp8_m_grouped_gemm_nt_masked(*paired(*masked), rows, 8),
        lambda: kiln.fp8_grouped_gemm(*masked, rows, "counts", 8),
    )
    assert not wheels.counts().forwarded


def test_k_is_split_unless_vllm_is_batch_invariant(vllm, monkeypatch):
    narrow = paired(*operands.narrow_fp8())
    assert launch_of(vllm.fp8_gemm_nt, *narrow).splits_k()
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    assert not launch_of(vllm.fp8_gemm_nt, *narrow).splits_k()


def test_loading_a_weight_starts_its_compiles(vllm):
    scales = operands.empty(torch.float32, 1, N // 128, 2 * K // 128)
    before = daemon_stats()["compiles"]
    loaded = vllm.transform_sf_into_required_layout(
        sf=scales, mn=N, k=2 * K, recipe=(1, 128, 128), num_groups=1, is_sfa=False
    )
    assert loaded is scales
    wait_until(lambda: daemon_stats()["compiles"] > before)


def test_the_wrappers_logits_and_einsum_are_kilns(vllm):
    q, *rest = operands.ragged()
    assert launch_of(vllm.fp8_fp4_mqa_logits, (q, None), *rest, 100).uses(rest[-1])
    q, *rest = operands.paged(tokens=4)
    schedule = vllm.get_paged_mqa_logits_metadata(rest[2], 64, 132)
    assert launch_of(vllm.fp8_fp4_paged_mqa_logits, (q, None), *rest, schedule, 200).uses(rest[2])
    a, b, d = operands.einsum()
    keywords = {"recipe": (1, 128, 128), "use_128x4_sfd_layout": False}
    assert launch_of(vllm.fp8_einsum, "bhr,hdr->bhd", a, b, d, **keywords).uses(d)
    assert not wheels.counts().forwarded
