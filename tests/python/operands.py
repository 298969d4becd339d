"""Valid operands of each family, in the order of its arguments."""

import torch
from fake_gpu import on_gpu

M, N, K, GROUPS = 128, 256, 512, 2


def empty(dtype, *shape):
    return on_gpu(torch.empty(shape, dtype=dtype))


def _leading(layout):
    return (GROUPS,) if layout == "counts" else (), (GROUPS,) if layout else ()


def fp8(layout=None, m=M):
    of_a, of_b = _leading(layout)
    return (
        empty(torch.float8_e4m3fn, *of_a, m, K),
        empty(torch.float32, *of_a, m, K // 128),
        empty(torch.float8_e4m3fn, *of_b, N, K),
        empty(torch.float32, *of_b, N // 128, K // 128),
        empty(torch.bfloat16, *of_a, m, N),
    )


def narrow_fp8():
    """So few tiles that the fastest kernel splits K."""
    shapes = (8, 8192), (8, 64), (16, 8192), (1, 64), (8, 16)
    dtypes = (torch.float8_e4m3fn, torch.float32) * 2 + (torch.bfloat16,)
    return tuple(empty(dtype, *shape) for dtype, shape in zip(dtypes, shapes, strict=True))


def paired(a, a_scales, b, b_scales, d):
    """FP8 operands as DeepGEMM takes them."""
    return (a, a_scales), (b, b_scales), d


def bf16(layout=None):
    of_a, of_b = _leading(layout)
    shapes = (*of_a, M, K), (*of_b, N, K), (*of_a, M, N)
    return tuple(empty(torch.bfloat16, *shape) for shape in shapes)


def groups(layout):
    dtype = torch.int64 if layout == "sizes" else torch.int32
    return empty(dtype, M if layout == "index" else GROUPS)


def hc_prenorm(*splits):
    shapes = (24, K), (*splits, M, 24), (*splits, M)
    return empty(torch.bfloat16, M, K), *(empty(torch.float32, *shape) for shape in shapes)


def ragged(keys=300):
    """The operands of DeepGEMM's logits, as are those of `paged`."""
    kv = empty(torch.float8_e4m3fn, keys, 128), empty(torch.float32, keys)
    ranges = empty(torch.int32, 5), empty(torch.int32, 5)
    return empty(torch.float8_e4m3fn, 5, 64, 128), kv, empty(torch.float32, 5, 64), *ranges


def paged(tokens=2):
    q, cache = empty(torch.float8_e4m3fn, 3, tokens, 64, 128), empty(torch.uint8, 7, 64, 1, 132)
    requests = empty(torch.int32, 3, tokens), empty(torch.int32, 3, 4)
    return q, cache, empty(torch.float32, 3 * tokens, 64), *requests


def einsum(tokens=3):
    """As vLLM lays them out, with the tokens of one group together."""
    _, _, b, b_scales, _ = fp8("index")
    a, a_scales = (x.transpose(0, 1) for x in fp8("counts", tokens)[:2])
    return (a, a_scales), (b, b_scales), empty(torch.bfloat16, tokens, GROUPS, N)
