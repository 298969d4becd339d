import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, k: tl.tensor, BLOCK: tl.constexpr) -> None:
    rows = tl.arange(0, BLOCK)
    depth = tl.arange(0, 32)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, 32):
        left = tl.load(a + rows[:, None] * k + start + depth[None, :])
        right = tl.load(b + (start + depth[:, None]) * BLOCK + rows[None, :])
        total += tl.dot(left, right)
    tl.store(c + rows[:, None] * BLOCK + rows[None, :], total.to(tl.float16))
