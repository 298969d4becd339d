from concurrent.futures import ThreadPoolExecutor

import fake_gpu
import operands
import pytest
import torch
from fake_driver import launch_count, launch_of
from operands import K, M, N, empty
from processes import python, run

import kiln


def check_every_operand_arrives(function, tensors, *rest):
    launch = launch_of(function, *tensors, *rest)
    assert [launch.uses(tensor) for tensor in tensors] == [True] * len(tensors)
    assert launch.stream == fake_gpu.CURRENT_STREAM


def test_dense_families():
    check_every_operand_arrives(kiln.fp8_gemm, operands.fp8())
    check_every_operand_arrives(kiln.bf16_gemm, operands.bf16())
    check_every_operand_arrives(kiln.bf16_gemm, (*operands.bf16(), empty(torch.bfloat16, M, N)))
    check_every_operand_arrives(kiln.hc_prenorm_gemm, operands.hc_prenorm())
    check_every_operand_arrives(kiln.hc_prenorm_gemm, operands.hc_prenorm(2))


@pytest.mark.parametrize("layout", ["index", "prefix-sum", "counts", "sizes", "offsets"])
def test_grouped_families(layout):
    groups = operands.groups(layout)
    check_every_operand_arrives(kiln.fp8_grouped_gemm, (*operands.fp8(layout), groups), layout)
    check_every_operand_arrives(kiln.bf16_grouped_gemm, (*operands.bf16(layout), groups), layout)


@pytest.mark.parametrize(
    "wrap", [fake_gpu.on_gpu_with_old_torch, fake_gpu.DlpackArray, fake_gpu.OldDlpackArray]
)
def test_every_kind_of_array_launches_alike(wrap):
    a, a_scales, b, b_scales, _ = operands.fp8()
    views = (
        a[8:],
        a_scales.T.contiguous().T[8:],
        b,
        b_scales,
        empty(torch.bfloat16, M, 2 * N)[8:, N:],
    )
    plain = [view.as_subclass(torch.Tensor) for view in views]
    expected = launch_of(kiln.fp8_gemm, *views).essence()
    assert launch_of(kiln.fp8_gemm, *map(wrap, plain)).essence() == expected


def test_streams():
    tensors = operands.bf16()
    assert launch_of(kiln.bf16_gemm, *tensors, stream=0x7000).stream == 0x7000
    old = map(fake_gpu.on_gpu_with_old_torch, tensors)
    assert launch_of(kiln.bf16_gemm, *old).stream == fake_gpu.CURRENT_STREAM

    # Another library is told which stream will read its array. DLPack calls the default one 1.
    a, b, d = (fake_gpu.DlpackArray(tensor.as_subclass(torch.Tensor)) for tensor in tensors)
    assert launch_of(kiln.bf16_gemm, a, b, d).stream is None
    kiln.bf16_gemm(tensors[0], b, d)
    assert b.streams == [1, fake_gpu.CURRENT_STREAM]


def test_a_read_only_array_is_read_but_never_written():
    a, b, d = operands.bf16()
    frozen_a, frozen_d = (fake_gpu.ReadOnlyArray(x.as_subclass(torch.Tensor)) for x in (a, d))
    assert launch_of(kiln.bf16_gemm, frozen_a, b, d, frozen_d).uses(a)
    with pytest.raises(kiln.InvalidArgumentError, match="d must be writable"):
        kiln.bf16_gemm(a, b, frozen_d)
    *inputs, sums = operands.hc_prenorm()
    with pytest.raises(kiln.InvalidArgumentError, match="square_sums must be writable"):
        kiln.hc_prenorm_gemm(*inputs, fake_gpu.ReadOnlyArray(sums.as_subclass(torch.Tensor)))


def test_options_reach_the_launch():
    tensors = operands.fp8(m=4096)
    plain = launch_of(kiln.fp8_gemm, *tensors)
    assert not plain.pdl
    assert launch_of(kiln.fp8_gemm, *tensors, pdl=True).pdl
    assert launch_of(kiln.fp8_gemm, *tensors, sm_count=8).grid[0] <= 16 < plain.grid[0]
    early = launch_of(kiln.fp8_gemm, *tensors, pdl=True, constant_weights=True)
    assert early.arguments() != plain.arguments()


def test_runs_on_the_tensors_gpu_from_any_thread(monkeypatch):
    monkeypatch.setenv("KILN_FAKE_GPUS", "2")
    tensors = operands.bf16()
    first = launch_of(kiln.bf16_gemm, *tensors).context_id
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(launch_of, kiln.bf16_gemm, *tensors).result().context_id == first

    tensors[0].ordinal = 1
    with pytest.raises(ValueError, match=r"b must be on the same GPU as a \(cuda:1\)"):
        kiln.bf16_gemm(*tensors)
    tensors[1].ordinal = tensors[2].ordinal = 1
    assert launch_of(kiln.bf16_gemm, *tensors).context_id != first


@pytest.mark.parametrize(
    ("b", "message"),
    [
        (torch.empty(N, K, dtype=torch.bfloat16), "b must be on a CUDA device, but .* cpu"),
        (torch.empty(N, K).numpy(), "b must be on a CUDA device"),
        (torch.empty(N, K, device="meta"), "b must be a dense array"),
        ([[1.0]], "b must be a torch tensor or a DLPack array, but its type is list"),
        (empty(torch.float16, N, K), "b must be bfloat16, but its dtype is torch.float16"),
        (fake_gpu.on_gpu_with_old_torch(torch.empty(N, K).half()), "dtype is torch.float16"),
        (empty(torch.float32, N, K), "b must be bf16"),
        (empty(torch.bfloat16, 1, 1, 1, N, K), "b must have at most 4 axes"),
        (empty(torch.bfloat16, N, 2 * K)[:, ::2], r"\bb\b.*contiguous"),
    ],
)
def test_a_bad_operand_is_named_and_nothing_runs(b, message):
    a, _, d = operands.bf16()
    before = launch_count()
    with pytest.raises(kiln.InvalidArgumentError, match=message):
        kiln.bf16_gemm(a, b, d)
    assert launch_count() == before


def test_a_bad_layout_lists_the_good_ones():
    with pytest.raises(ValueError, match=r"'prefix-sum'.* but is 'masked'"):
        kiln.bf16_grouped_gemm(*operands.bf16("counts"), operands.groups("counts"), "masked")


def test_torch_compile_traces_every_family_in_one_graph():
    run(
        python("""
        import kiln, fake_driver, fake_gpu, operands, sys, torch
        fake_gpu.put_every_tensor_on_gpu()
        operands.on_gpu = lambda tensor: tensor

        def layer(fp8, bf16, masked, stacked, hc):
            kiln.fp8_gemm(*fp8)
            kiln.bf16_gemm(*bf16, c=bf16[2])
            kiln.fp8_grouped_gemm(*masked, "counts", 16)
            kiln.bf16_grouped_gemm(*stacked, "offsets")
            kiln.hc_prenorm_gemm(*hc, pdl=True)

        assert "kiln.torch_ops" not in sys.modules
        torch.compile(layer, fullgraph=True, backend="aot_eager")(
            operands.fp8(),
            operands.bf16(),
            (*operands.fp8("counts"), operands.groups("counts")),
            (*operands.bf16("offsets"), operands.groups("offsets")),
            operands.hc_prenorm(),
        )
        assert fake_driver.launch_count() == 5 and "kiln.torch_ops" in sys.modules
        """)
    )
