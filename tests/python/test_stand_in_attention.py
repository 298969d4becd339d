"""The indexer's logits and the einsum, in each of DeepGEMM's dialects."""

import sys

import operands
import peer
import pytest
import torch
from fake_driver import last_launch, launch_count, launch_of

import kiln


def kernel_of(launch):
    """Leaves out the addresses, which differ between two results."""
    return launch.entry, tuple(launch.grid)


@pytest.mark.parametrize(
    ("options", "named", "form", "columns", "dtype"),
    [
        ((), {}, "cleaned", 300, torch.float32),
        ((False,), {}, "plain", 300, torch.float32),
        ((False, 100, torch.bfloat16), {}, "compressed", 100, torch.bfloat16),
        ((), {"clean_logits": False, "max_seqlen_k": 0}, "plain", 300, torch.float32),
        ((1,), {}, "compressed", 1, torch.float32),
        ((100, torch.bfloat16), {}, "compressed", 100, torch.bfloat16),
        ((), {"max_seqlen_k": 100}, "compressed", 100, torch.float32),
    ],
)
def test_the_sixth_argument_tells_the_dialect(
    import_stand_in, options, named, form, columns, dtype
):
    q, kv, *rest = operands.ragged()
    logits = import_stand_in().fp8_fp4_mqa_logits((q, None), kv, *rest, *options, **named)
    served = last_launch()
    assert (logits.shape, logits.dtype) == ((5, columns), dtype)
    assert logits.stride(0) * dtype.itemsize % 1024 == 0
    op = kiln.op("mqa-logits", form=form, out_dtype=str(dtype).removeprefix("torch."))
    assert launch_of(op, q, *kv, *rest, logits).essence() == served.essence()


def test_sglangs_spellings_make_the_same_launches(import_stand_in):
    dg = import_stand_in()
    q, *rest = operands.ragged()
    short = launch_of(dg.fp8_mqa_logits, q, *rest, clean_logits=False)
    assert kernel_of(short) == kernel_of(launch_of(dg.fp8_fp4_mqa_logits, (q, None), *rest, False))

    q, *rest = operands.paged()
    schedule = dg.get_paged_mqa_logits_metadata(rest[2], 64, 72)
    assert (schedule.shape, schedule.dtype) == ((73, 2), torch.int32)
    dg.set_num_sms(2)
    logits = dg.fp8_paged_mqa_logits(q, *rest, schedule, 200, clean_logits=False)
    assert (logits.shape, logits.stride(0), last_launch().grid[0]) == ((6, 200), 256, 2)
    for options in ((torch.bfloat16,), (False, torch.bfloat16)):
        logits = dg.fp8_fp4_paged_mqa_logits((q, None), *rest, schedule, 200, *options)
        assert logits.dtype == torch.bfloat16 and last_launch().uses(logits)


def test_the_einsum_runs_on_the_operands_own_strides(import_stand_in):
    dg = import_stand_in()
    a, b, d = operands.einsum()
    served = launch_of(dg.fp8_einsum, "bhr,hdr->bhd", a, b, d)
    op = kiln.op("batched", n=operands.N, k=operands.K, groups=operands.GROUPS)
    assert launch_of(op, *a, *b, d).essence() == served.essence()

    launches = launch_count()
    dg.fp8_einsum("bhr,hdr->bhd", *operands.einsum(tokens=0))
    with pytest.raises(kiln.UnsupportedError, match="only einsum"):
        dg.fp8_einsum("bhd,hdr->bhr", a, b, d)
    assert launch_count() == launches


@pytest.fixture
def under_vllm(import_stand_in, monkeypatch):
    def load():
        dg = import_stand_in(peer.INSTALLED)
        monkeypatch.setitem(sys.modules, "vllm.utils.deep_gemm", object())
        return dg

    return load


def makes_the_schedule(dg):
    schedule = dg.get_paged_mqa_logits_metadata(operands.paged()[3], 64, 132)
    return "kiln" if isinstance(schedule, torch.Tensor) else "deep_gemm"


def test_forwarded_paged_logits_get_deep_gemms_own_schedule(under_vllm):
    dg = under_vllm()
    q, cache, weights, lengths, table = operands.paged(tokens=3)
    blank = dg.get_paged_mqa_logits_metadata(lengths, 64, 66)
    assert dg._C.calls == []

    dg.fp8_fp4_paged_mqa_logits((q, None), cache, weights, lengths, table, blank, 200)
    dg.fp8_fp4_paged_mqa_logits(
        (q, None), cache, weights, lengths, table, schedule_meta=blank, max_context_len=200
    )
    (_, scheduled, _), (_, in_order, _), _, (_, _, by_name) = dg._C.calls
    assert scheduled[0] is lengths and scheduled[1:] == (64, 66)
    assert in_order[5] == by_name["schedule_meta"] == "get_paged_mqa_logits_metadata"
    assert sys.modules["kiln.stand_in"].stats().served == {"get_paged_mqa_logits_metadata": 1}


def test_no_unknown_kernel_gets_a_blank_schedule(import_stand_in, under_vllm, monkeypatch):
    assert makes_the_schedule(import_stand_in(peer.INSTALLED)) == "deep_gemm"
    unknown = peer.FILES["_C.py"] + "def fp8_paged_mqa_logits_v2(): ..."
    monkeypatch.setitem(peer.FILES, "_C.py", unknown)
    assert makes_the_schedule(under_vllm()) == "deep_gemm"


def test_with_a_dead_daemon_deep_gemm_makes_the_schedules(under_vllm, monkeypatch, folder):
    monkeypatch.setenv("KILN_SOCKET", str(folder / "absent.sock"))
    dg = under_vllm()
    assert dg.bf16_gemm_nt(*operands.bf16()) == "bf16_gemm_nt"
    assert makes_the_schedule(dg) == "deep_gemm"
