"""Any family by name, one that the package has never heard of included."""

import re
import struct

import operands
import pytest
import torch
from fake_driver import last_launch, launch_count, launch_of
from fake_gpu import ReadOnlyArray
from operands import GROUPS, K, N, empty
from processes import kiln_json, python, run

import kiln


def rows(m):
    return empty(torch.float32, m, 100), empty(torch.float32, m, 100)


def test_a_new_family_launches_with_its_scalar():
    norm = kiln.op("row-norm", n=100)
    assert [operand.name for operand in norm.operands] == ["x", "y", "workspace", "weights"]
    assert norm.operands[3] == ("weights", "float32", True, False)
    norm.prepare()
    before = launch_count(), kiln.default_client().stats().rpcs

    x, y = rows(7)
    weights = empty(torch.float32, 100)
    norm(x, y, weights=weights, workspace=empty(torch.uint8, norm.workspace_bytes(7)), epsilon=0.25)
    assert (launch_count(), kiln.default_client().stats().rpcs) == (before[0] + 2, before[1])
    assert last_launch().uses(weights)
    assert struct.pack("f", 0.25) in last_launch().arguments()


def test_an_op_makes_the_launch_of_its_short_form():
    tensors, counts = operands.fp8("counts"), operands.groups("counts")
    masked = kiln.op("grouped-masked", n=N, k=K, groups=GROUPS)
    for rows in (8, 100):
        assert (
            launch_of(masked, *tensors, counts, expected_m=rows, pdl=True).essence()
            == launch_of(
                kiln.fp8_grouped_gemm, *tensors, counts, "counts", rows, pdl=True
            ).essence()
        )


def test_a_parameter_with_a_field_of_its_own_reaches_the_launch():
    arrays = *operands.fp8("index"), operands.groups("index")
    plain, zeroing = (
        launch_of(kiln.op("grouped-contiguous", n=N, k=K, groups=GROUPS, zero_padding=on), *arrays)
        for on in (False, True)
    )
    assert plain.arguments() != zeroing.arguments()


def test_logits_of_any_length_and_batch_size_share_one_kernel():
    ragged, paged = kiln.op("mqa-logits", form="compressed"), kiln.op("paged-mqa-logits", next_n=2)
    ragged.prepare()
    paged.prepare()
    rpcs = kiln.default_client().stats().rpcs
    fp8, fp32, int32 = torch.float8_e4m3fn, torch.float32, torch.int32
    for m, n in ((2, 1), (2000, 100_000)):
        weights, logits = empty(fp32, m, 64), empty(fp32, m, 256)
        keys, ranges = (empty(fp8, n, 128), empty(fp32, n)), (empty(int32, m),) * 2
        launch = launch_of(ragged, empty(fp8, m, 64, 128), *keys, weights, *ranges, logits)
        assert launch.grid[0] == min(n, 132)

        q, cache = empty(fp8, m // 2, 2, 64, 128), empty(torch.uint8, 3, 64, 1, 132)
        requests = empty(int32, m // 2, 2), empty(int32, m // 2, 1)
        assert launch_of(paged, q, cache, weights, *requests, logits).grid[0] == min(m // 2, 132)
    assert kiln.default_client().stats().rpcs == rpcs
    with pytest.raises(kiln.InvalidArgumentError, match="page of cache must be contiguous"):
        paged(q, empty(torch.uint8, 3, 64, 1, 136)[..., :132], weights, *requests, logits)


def test_refusals_name_the_cause():
    norm = kiln.op("row-norm", n=100)
    x, y = rows(7)
    workspace = empty(torch.uint8, 28)
    for call, cause in (
        (lambda: kiln.op("softmax"), "use gemm, .*row-norm"),
        (lambda: kiln.op("row-norm", n="1,norm=l2"), "n must be one word or number"),
        (lambda: kiln.op("row-norm", n=1.5), "n must be a whole number"),
        (lambda: norm(x, y, workspace), r"scalars \['epsilon'\], but got .* 0 of those"),
        (lambda: norm(x, y, workspace, epsilon=1, bias=x), r"other keywords \['bias'\]"),
        (lambda: norm(x, y, epsilon=1), "workspace is missing"),
        (lambda: norm(x.half(), y, workspace, epsilon=1), "x must be float32"),
        (
            lambda: norm(x, ReadOnlyArray(torch.empty(7, 100)), workspace, epsilon=1),
            "y must be wri",
        ),
    ):
        with pytest.raises(kiln.InvalidArgumentError, match=cause):
            call()


def test_a_request_can_say_all_that_a_family_declares():
    of_the_target = {"op", "m", "arch", "sm_count", "gpu_model", "compiler", "force_tile"}
    for family in kiln_json("families")["families"]:
        words = [family["op"]]
        for parameter in family["parameters"]:
            assert re.fullmatch("[a-z0-9_]+", parameter["name"])
            assert parameter["name"] not in {*of_the_target, "batch_invariant"}
            # A key cannot tell one group from a request that gives none.
            assert parameter["name"] != "groups" or parameter["fallback"] == 1
            words += parameter["choices"]
        for word in words:
            assert all(re.fullmatch(r"[a-z0-9.-]+", x) for x in (word["name"], *word["others"]))


def test_it_is_one_custom_op_under_torch_compile():
    script = """
        import fake_gpu, kiln, struct, torch
        from fake_driver import last_launch
        fake_gpu.put_every_tensor_on_gpu()
        norm = kiln.op("row-norm", n=100)

        def layer(x):
            y = torch.empty_like(x)
            workspace = x.new_empty(norm.workspace_bytes(len(x)), dtype=torch.uint8)
            norm(x, y, workspace, epsilon=0.25)
            return y

        norm.prepare()
        rpcs = kiln.default_client().stats().rpcs
        x = torch.ones(7, 100)
        y = torch.compile(layer, fullgraph=True, backend="aot_eager")(x)
        assert kiln.default_client().stats().rpcs == rpcs
        assert last_launch().uses(x) and last_launch().grid[0] == 7
        assert struct.pack("f", 0.25) in last_launch().arguments()
        """
    run(python(script))
