"""Loads kernels before serving starts."""

from __future__ import annotations

from typing import Literal

from kiln import _native
from kiln._arrays import current_device
from kiln._client import Client, options
from kiln._gemm import GroupLayout


def prepare(
    n: int,
    k: int,
    *,
    op: str = "gemm",
    dtype: str | None = None,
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
        op: The family. For one with other parameters than these, see `Op.prepare`.
        dtype: Of the inputs. Default: the family's first, as `kiln families` lists them.
        layout: "nt" if `a` and `b` are both contiguous in K. The first letter is "t" for an `a`
            contiguous in M; the second is "n" for a `b` contiguous in N.
        groups: The matrices in a grouped `b`.
        group_layout: Default: "index", "counts" or "sizes", according to `op`.
        out_dtype: Default: the family's first.
        accumulate: Launches will pass `c`.
        max_m: The largest M to come, or `expected_m` for masked groups. Default: any.
        batch_invariant: As the launches will pass it.
        sm_count: As the launches will pass it.
        device: The GPU's index. Default: the current one.
        client: As the launches will pass it.
        wait: If false, only has the daemon start compiling, and loads nothing.
    """
    problem = (op, dtype, layout, group_layout, out_dtype, n, k, groups, accumulate)
    launch = options(client, batch_invariant=batch_invariant, sm_count=sm_count)
    request_plan(launch, problem, max_m, device, wait)


def request_plan(
    launch: _native.Options,
    problem: tuple[object, ...],
    max_m: int | None,
    device: int | None,
    wait: bool,
) -> None:
    """`problem` holds the fields of a kiln_problem."""
    request = _native.prepare if wait else _native.announce
    request(launch, problem, max_m or 0, current_device() if device is None else device)
