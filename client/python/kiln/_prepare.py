"""Loads kernels before serving starts."""

from typing import Literal, TypeAlias

from kiln import _native
from kiln._arrays import current_device
from kiln._client import Client, options
from kiln._gemm import GroupLayout

Op: TypeAlias = Literal[
    "gemm", "grouped-contiguous", "grouped-masked", "grouped-stacked", "hc-prenorm"
]


def prepare(
    n: int,
    k: int,
    *,
    op: Op = "gemm",
    dtype: Literal["fp8", "bf16", "tf32"] | None = None,
    layout: Literal["nt", "nn", "tn", "tt"] = "nt",
    groups: int = 1,
    group_layout: GroupLayout | None = None,
    out_dtype: Literal["bf16", "fp32"] | None = None,
    accumulate: bool = False,
    max_m: int | None = None,
    batch_invariant: bool = False,
    sm_count: int | None = None,
    device: int | None = None,
    client: Client | None = None,
    wait: bool = True,
) -> None:
    """Compiles in parallel and loads every kernel of one problem, so that no launch of it waits.

    Loading waits for the GPU's queued work, so call this before serving.

    Args:
        n: The rows of `b`.
        k: The columns of `a` and of `b`.
        op: The family.
        dtype: Of the inputs. Default: "fp8", or "tf32" for "hc-prenorm".
        layout: "nt" if `a` and `b` are both contiguous in K. The first letter is "t" for an `a`
            contiguous in M; the second is "n" for a `b` contiguous in N.
        groups: The matrices in a grouped `b`.
        group_layout: Default: "index", "counts" or "sizes", according to `op`.
        out_dtype: Default: "bf16", or "fp32" for "hc-prenorm".
        accumulate: Launches will pass `c`.
        max_m: The largest M to come, or `expected_m` for masked groups. Default: any.
        batch_invariant: As the launches will pass it.
        sm_count: As the launches will pass it.
        device: The GPU's index. Default: the current one.
        client: As the launches will pass it.
        wait: If false, only has the daemon start compiling, and loads nothing.
    """
    request = _native.prepare if wait else _native.announce
    request(
        options(client, batch_invariant=batch_invariant, sm_count=sm_count),
        (op, dtype, layout, group_layout, out_dtype, n, k, groups, accumulate),
        max_m or 0,
        current_device() if device is None else device,
    )
