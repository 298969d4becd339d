import tilelang.language as T

Matrix = T.Tensor((1024, 1024), "float16")


@T.prim_func  # type: ignore[untyped-decorator]
def matmul(a: Matrix, b: Matrix, c: Matrix) -> None:  # type: ignore[valid-type]
    with T.Kernel(8, 8, threads=128) as (column, row):
        left = T.alloc_shared((128, 32), "float16")
        right = T.alloc_shared((32, 128), "float16")
        total = T.alloc_fragment((128, 128), "float32")
        T.clear(total)
        for step in T.Pipelined(32, num_stages=3):
            T.copy(a[row * 128, step * 32], left)  # type: ignore[index]
            T.copy(b[step * 32, column * 128], right)  # type: ignore[index]
            T.gemm(left, right, total)
        T.copy(total, c[row * 128, column * 128])  # type: ignore[index]
