"""The shapes that docs/performance.md reports."""

from cases import Shape

HEADLINE = [(2112, 7168), (24576, 1536), (32768, 512), (7168, 16384), (4096, 7168), (7168, 2048)]
NARROW = [(512, 7168), (2112, 7168)]
# Layers of Llama, GLM and Qwen models that the cost model is not fitted to.
OTHER = [(14336, 4096), (2304, 16384), (3072, 2048), (5120, 1536), (2560, 9728), (4608, 3584)]
EXPERTS = [(4096, 7168), (7168, 2048)]
CONTIGUOUS = [(4, 8192), (32, 256)]  # Groups, rows in each.
MASKED = [(8, 16), (32, 64), (4, 256)]
CAPACITY = 1024


def dense(dtype: str, rows: list[int], weights: list[tuple[int, int]]) -> list[Shape]:
    return [Shape(dtype, m, n, k) for m in rows for n, k in weights]


def grouped(dtype: str, grouping: str, sizes: list[tuple[int, int]]) -> list[Shape]:
    return [
        Shape(dtype, CAPACITY, n, k, grouping=grouping, group_rows=(rows,) * groups)
        for groups, rows in sizes
        for n, k in EXPERTS
    ]


def hyperconnection(splits: int, rows: list[int]) -> list[Shape]:
    return [Shape("tf32", m, 24, k, splits=splits) for k in (28672, 7168) for m in rows]


SUITES = {
    "fp8-m1-16": dense("fp8", [1, 16], HEADLINE),
    "fp8-m64-128": dense("fp8", [64, 128], HEADLINE),
    "fp8-m512": dense("fp8", [512], HEADLINE),
    "fp8-m4096": dense("fp8", [4096], HEADLINE),
    "fp8-narrow": dense("fp8", [1, 16, 64, 128], NARROW),
    "fp8-other": dense("fp8", [16, 128, 512, 4096], OTHER),
    "fp8-contiguous": grouped("fp8", "index", CONTIGUOUS),
    "fp8-masked": grouped("fp8", "counts", MASKED),
    "bf16-dense": dense("bf16", [16, 128, 4096], EXPERTS),
    "bf16-contiguous": grouped("bf16", "index", CONTIGUOUS),
    "bf16-masked": grouped("bf16", "counts", MASKED),
    "bf16-stacked": grouped("bf16", "offsets", CONTIGUOUS + MASKED),
    "hc-16-splits": hyperconnection(16, [13, 137, 4096, 8192]),
    "hc-unsplit-small": hyperconnection(0, [13, 137]),
    "hc-unsplit-large": hyperconnection(0, [4096, 8192]),
}
