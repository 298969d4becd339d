"""The indexer's logits on seeded random shapes, against fp64."""

import itertools
import random

import pytest
from checks import POISON, hopper_only, torch
from indexer import Paged, Ragged, worst_error

pytestmark = hopper_only
SIZES = list(itertools.product([64, 32], [128, 64, 32]))


def ints(values):
    return torch.tensor(values, dtype=torch.int32, device="cuda")


def check(case):
    """Each row's logits are within the bound, and nothing else was written."""
    for row in range(len(case.logits)):
        assert worst_error(case, case.logits, row) <= 1, row
    if isinstance(case, Paged):
        counts = case.lengths
    else:
        counts = case.ends.clamp(0, case.key_count) - case.starts.clamp(0, case.key_count)
    written = int(counts.clamp(min=0).sum())
    cleaned = case.logits.numel() - written if getattr(case, "form", "") == "cleaned" else 0
    assert int(case.frame.isneginf().sum()) == cleaned
    assert int((case.frame != POISON).sum()) == written + cleaned


@pytest.mark.parametrize(("heads", "head_dim"), SIZES)
@pytest.mark.parametrize("form", ["plain", "cleaned", "compressed"])
def test_ragged_rows_with_any_ranges(heads, head_dim, form):
    rng = random.Random(f"{heads} {head_dim} {form}")
    for rows, keys, sm_count in [(1, 1, 0), (29, 3001, 0), (50, 777, 3)]:
        starts = [rng.choice([0, rng.randint(-5, keys + 5)]) for _ in range(rows)]
        ends = [rng.choice([keys, start, rng.randint(-5, keys + 99)]) for start in starts]
        dtype = torch.bfloat16 if form == "cleaned" else torch.float32
        case = Ragged(ints(starts), ints(ends), keys, heads, head_dim, form, dtype)
        case.run(sm_count=sm_count, pdl=rng.random() < 0.5)
        check(case)


@pytest.mark.parametrize(("heads", "head_dim"), SIZES)
@pytest.mark.parametrize("tokens", [1, 2, 4])
def test_paged_requests_of_any_lengths(heads, head_dim, tokens):
    rng = random.Random(f"{heads} {head_dim} {tokens}")
    dtype = rng.choice([torch.bfloat16, torch.float32])
    for page_size, requests, longest, sm_count in [
        (64, 70, 300, 5),
        (32, 3, 9000, 2),
        (32, 9, 99, 0),
    ]:
        lasts = [rng.choice([0, 1, 1]) * rng.randint(1, longest) for _ in range(requests - 1)]
        lengths = [[max(last - back, 0) for back in range(tokens)] for last in (*lasts, longest)]
        case = Paged(ints(lengths), heads, head_dim, page_size, rng.choice([0, 48]), dtype)
        case.run(sm_count=sm_count, pdl=rng.random() < 0.5)
        check(case)


def test_lengths_change_between_replays_of_one_graph():
    case = Paged(ints([[5000]] * 6))
    case.op.prepare()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        case.run(pdl=True)
    for lengths in ([0] * 6, [5000, 50, 0, 49, 1, 64], [5000] * 6):
        case.lengths.copy_(ints(lengths)[:, None])
        case.frame.fill_(POISON)
        graph.replay()
        check(case)


def test_offsets_past_two_to_the_31():
    rows, keys = 4200, 2**19
    ends = torch.full((rows,), keys, dtype=torch.int32, device="cuda")
    case = Ragged(ends - 100, ends, keys, form="plain", dtype=torch.bfloat16)
    case.run()
    assert max(worst_error(case, case.logits, row) for row in (0, rows - 1)) <= 1

    case = Paged(ints([[4096]]), page_gap=2**26)
    case.run()
    check(case)


def test_a_wrong_logit_fails_the_check():
    case = Paged(ints([[300]]))
    case.run()
    check(case)
    case.logits[0, 299] += 0.02 * case.reference(0)[2][299]
    with pytest.raises(AssertionError):
        check(case)
