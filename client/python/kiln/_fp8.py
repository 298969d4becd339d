"""Makes FP8 operands from torch tensors, in plain PyTorch. Engines bring fused kernels for this."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kiln._errors import InvalidArgumentError

if TYPE_CHECKING:
    import torch

BLOCK = 128
_LARGEST_E4M3 = 448.0
# Keeps a block of zeros from getting a scale of zero.
_SMALLEST_PEAK = 1e-10
_TMA_ALIGNMENT_BYTES = 16


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def _quantize(x: torch.Tensor, block_rows: int) -> tuple[torch.Tensor, torch.Tensor]:
    import torch

    if x.dim() < 2:
        raise InvalidArgumentError(f"x must have at least 2 axes, but its shape is {x.shape}")
    *leading, rows, columns = x.shape
    down, across = ceil_div(rows, block_rows), ceil_div(columns, BLOCK)
    padded = torch.nn.functional.pad(x.float(), (0, -columns % BLOCK, 0, -rows % block_rows))
    blocks = padded.reshape(*leading, down, block_rows, across, BLOCK)
    scales = blocks.abs().amax((-3, -1), keepdim=True).clamp(min=_SMALLEST_PEAK) / _LARGEST_E4M3
    values = (blocks / scales).reshape(padded.shape)[..., :rows, :columns]
    return values.to(torch.float8_e4m3fn).contiguous(), scales.reshape(*leading, down, across)


def quantize_activations(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Turns [..., M, K] into float8_e4m3fn values and float32 scales [..., M, ceil(K/128)]."""
    return _quantize(x, 1)


def quantize_weights(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Turns [..., N, K] into float8_e4m3fn values and a float32 scale for each 128 x 128 block."""
    return _quantize(x, BLOCK)


def dequantize(values: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """The float32 tensor that the result of either `quantize_` function stands for."""
    rows, columns = values.shape[-2:]
    if scales.shape[-2] not in (rows, ceil_div(rows, BLOCK)) or (
        scales.shape[-1] != ceil_div(columns, BLOCK)
    ):
        raise InvalidArgumentError(
            f"scales must have one value for each 1 x 128 or 128 x 128 block of {values.shape}, "
            f"but its shape is {scales.shape}"
        )
    if scales.shape[-2] != rows:
        scales = scales.repeat_interleave(BLOCK, -2)
    return values.float() * scales.repeat_interleave(BLOCK, -1)[..., :rows, :columns]


def tma_aligned_size(count: int, element_bytes: int) -> int:
    """The least number of elements from `count` up that fills whole 16-byte units."""
    step = _TMA_ALIGNMENT_BYTES // element_bytes
    return ceil_div(count, step) * step


def align_scales(scales: torch.Tensor) -> torch.Tensor:
    """Returns float32 [M, S] or [G, M, S] scales column-major, with columns 16 bytes aligned.

    A tensor that is so already comes back as it is, with no launch. Kiln's kernels take any
    strides; this is for code that must also feed kernels that do not.
    """
    import torch

    if scales.dim() not in (2, 3) or scales.dtype != torch.float32:
        raise InvalidArgumentError(
            f"scales must be float32 with 2 or 3 axes, but is {scales.dtype} {scales.shape}"
        )
    rows, columns = scales.shape[-2:]
    pitch = tma_aligned_size(rows, scales.element_size())
    strides = (pitch * columns, 1, pitch)[-scales.dim() :]
    if scales.stride() == strides:
        return scales
    # Whole columns, because TMA reads the padding of the last one too.
    storage = scales.new_empty(scales.shape[:-2].numel() * columns * pitch)
    return storage.as_strided(scales.shape, strides).copy_(scales)
