"""DeepGEMM's indexer logits and the einsum of DeepSeek-V4's attention, under its names.

The logits have two dialects. Up to DeepGEMM 2.6, and in SGLang's fork, the first option is
`clean_logits`. Later releases lack it, and always compress a ragged row.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kiln import InvalidArgumentError, UnsupportedError
from kiln._fp8 import ceil_div
from kiln.stand_in import _engines
from kiln.stand_in._gemm import Scaled
from kiln.stand_in._keywords import Recipe, check_recipes, check_unknown
from kiln.stand_in._launch import check_daemon, check_gpu, launch_op
from kiln.stand_in._settings import current

# The engines' top-k kernels rely on rows of logits that start at multiples of this.
_ROW_BYTES = 1024
_OUT_DTYPES = {torch.float32: "fp32", torch.bfloat16: "bf16"}


def _unscaled(q: tuple[Tensor, Tensor | None]) -> Tensor:
    if q[1] is not None:
        raise UnsupportedError("Kiln's logits take FP8 queries with no scales of their own")
    return q[0]


def _logits(
    family: str, parameters: str, rows: int, columns: int, dtype: torch.dtype, *operands: Tensor
) -> Tensor:
    if dtype not in _OUT_DTYPES:
        raise UnsupportedError(f"logits_dtype must be float32 or bfloat16, but is {dtype}")
    q = operands[0]
    per_unit = _ROW_BYTES // dtype.itemsize
    row_stride = ceil_div(max(columns, 1), per_unit) * per_unit
    logits = q.new_empty((rows, row_stride), dtype=dtype)[:, :columns]
    sizes = f"heads={q.shape[-2]},head_dim={q.shape[-1]},out_dtype={_OUT_DTYPES[dtype]}"
    launch_op(family, f"{sizes},{parameters}", *operands, logits)
    return logits


def _ragged(
    operands: tuple[Tensor, ...],
    clean_logits: bool = True,
    max_seqlen_k: int = 0,
    logits_dtype: torch.dtype = torch.float32,
) -> Tensor:
    if clean_logits and max_seqlen_k:
        raise InvalidArgumentError("compressed logits cannot be cleaned: pass clean_logits=False")
    if max_seqlen_k:
        return _compressed(operands, max_seqlen_k, logits_dtype)
    q, keys = operands[:2]
    form = "form=cleaned" if clean_logits else "form=plain"
    return _logits("mqa-logits", form, len(q), len(keys), logits_dtype, *operands)


def _compressed(
    operands: tuple[Tensor, ...],
    max_seqlen_k: int,
    logits_dtype: torch.dtype = torch.float32,
    schedule_meta: Tensor | None = None,
) -> Tensor:
    rows = len(operands[0])
    return _logits("mqa-logits", "form=compressed", rows, max_seqlen_k, logits_dtype, *operands)


def fp8_mqa_logits(
    q: Tensor,
    kv: Scaled,
    weights: Tensor,
    cu_seq_len_k_start: Tensor,
    cu_seq_len_k_end: Tensor,
    clean_logits: bool = True,
    max_seqlen_k: int = 0,
) -> Tensor:
    operands = (q, *kv, weights, cu_seq_len_k_start, cu_seq_len_k_end)
    return _ragged(operands, clean_logits, max_seqlen_k)


def fp8_fp4_mqa_logits(
    q: tuple[Tensor, Tensor | None],
    kv: Scaled,
    weights: Tensor,
    cu_seq_len_k_start: Tensor,
    cu_seq_len_k_end: Tensor,
    *options: Any,
    **named: Any,
) -> Tensor:
    operands = (_unscaled(q), *kv, weights, cu_seq_len_k_start, cu_seq_len_k_end)
    if options:
        can_clean = isinstance(options[0], bool)
    else:
        can_clean = "clean_logits" in named or not named.get("max_seqlen_k")
    return (_ragged if can_clean else _compressed)(operands, *options, **named)


def _paged(
    operands: tuple[Tensor, ...],
    max_context_len: int,
    clean_logits: bool = False,
    logits_dtype: torch.dtype = torch.float32,
    indices: Tensor | None = None,
) -> Tensor:
    if clean_logits or indices is not None:
        raise UnsupportedError("Kiln's paged logits take neither clean_logits nor indices")
    q, cache = operands[:2]
    requests, tokens = q.shape[:2]
    sizes = f"page_size={cache.shape[1]},next_n={tokens}"
    rows = requests * tokens
    return _logits("paged-mqa-logits", sizes, rows, max_context_len, logits_dtype, *operands)


def fp8_paged_mqa_logits(
    q: Tensor,
    kv_cache: Tensor,
    weights: Tensor,
    context_lens: Tensor,
    block_table: Tensor,
    schedule_meta: Tensor,
    max_context_len: int,
    clean_logits: bool = False,
    indices: Tensor | None = None,
) -> Tensor:
    operands = (q, kv_cache, weights, context_lens, block_table)
    return _paged(operands, max_context_len, clean_logits, indices=indices)


def fp8_fp4_paged_mqa_logits(
    q: tuple[Tensor, Tensor | None],
    kv_cache: Tensor,
    weights: Tensor,
    context_lens: Tensor,
    block_table: Tensor,
    schedule_meta: Tensor,
    max_context_len: int,
    *options: Any,
    **named: Any,
) -> Tensor:
    operands = (_unscaled(q), kv_cache, weights, context_lens, block_table)
    if options and not isinstance(options[0], bool):
        options = (False, *options)
    return _paged(operands, max_context_len, *options, **named)


def get_paged_mqa_logits_metadata(
    context_lens: Tensor, block_kv: int, num_sms: int, indices: Tensor | None = None
) -> Tensor:
    """Kiln's kernel schedules itself, so this is blank."""
    check_gpu(context_lens)
    # Forwarded logits would have to make the schedule anew in every layer.
    check_daemon()
    # SGLang, for one, also hands it to kernels of its own.
    if current.has_real and not _engines.is_vllm():
        raise UnsupportedError("only vLLM is known to use a schedule for nothing but the logits")
    if indices is not None:
        raise UnsupportedError("Kiln's paged logits take no indices")
    current.schedules_are_blank = True
    return context_lens.new_zeros((num_sms + 1, 2))


def with_own_schedule(
    paged_logits: Callable[..., Any], make_schedule: Callable[..., Any]
) -> Callable[..., Any]:
    """The real DeepGEMM's paged logits, which must never run on one of Kiln's blank schedules."""

    @functools.wraps(paged_logits)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not current.schedules_are_blank:
            return paged_logits(*args, **kwargs)
        names = ("q", "kv_cache", "weights", "context_lens", "block_table", "schedule_meta")
        given = dict(zip(names, args, strict=False)) | kwargs
        page_size, slots = given["kv_cache"].shape[1], len(given["schedule_meta"]) - 1
        indices = {"indices": kwargs["indices"]} if "indices" in kwargs else {}
        schedule = make_schedule(given["context_lens"], page_size, slots, **indices)
        if "schedule_meta" in kwargs:
            return paged_logits(*args, **{**kwargs, "schedule_meta": schedule})
        return paged_logits(*args[:5], schedule, *args[6:], **kwargs)

    return call


def fp8_einsum(
    expr: str,
    a: Scaled,
    b: Scaled,
    d: Tensor,
    c: Tensor | None = None,
    recipe: Recipe = None,
    **unknown: Any,
) -> None:
    check_unknown(unknown)
    check_recipes(recipe, None, None)
    if expr != "bhr,hdr->bhd":
        raise UnsupportedError(f"Kiln's only einsum is 'bhr,hdr->bhd', not {expr!r}")
    if c is not None or not isinstance(d, Tensor):
        raise UnsupportedError("Kiln's einsum neither adds c nor quantises d")
    groups, n, k = b[0].shape
    launch_op("batched", f"n={n},k={k},groups={groups}", *a, *b, d)


PAGED_LOGITS: tuple[Callable[..., Tensor], ...] = (fp8_paged_mqa_logits, fp8_fp4_paged_mqa_logits)
ATTENTION: tuple[Callable[..., Any], ...] = (
    fp8_mqa_logits,
    fp8_fp4_mqa_logits,
    *PAGED_LOGITS,
    get_paged_mqa_logits_metadata,
    fp8_einsum,
)
