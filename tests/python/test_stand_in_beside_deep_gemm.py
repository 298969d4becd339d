"""Whatever Kiln cannot do, or cannot do better, goes where it would have gone."""

import contextlib
import importlib
import inspect
import signal
import subprocess
import sys

import operands
import peer
import pytest
import torch
from fake_driver import launch_count, launch_of
from operands import paired
from processes import KILN, KILND, is_listening, run, wait_until

import kiln


def stats():
    return sys.modules["kiln.stand_in"].stats()


def warnings(caplog):
    return [record.getMessage() for record in caplog.records]


@pytest.fixture
def start_daemon(folder, monkeypatch):
    """Starts a daemon that a test may harm, at the socket that the stand-in will use."""
    socket = folder / "kiln.sock"
    monkeypatch.setenv("KILN_SOCKET", str(socket))
    with contextlib.ExitStack() as cleanup:

        def start(*flags):
            command = [KILND, "--socket", socket, "--state-dir", folder / "state", *flags]
            process = cleanup.enter_context(subprocess.Popen(command))
            cleanup.callback(process.kill)
            wait_until(lambda: is_listening(socket))
            return process

        yield start


@pytest.mark.parametrize("place", [peer.INSTALLED, peer.VENDORED])
def test_it_is_the_real_package_with_its_names_signatures_and_submodules(import_stand_in, place):
    dg = import_stand_in(place)
    assert dg.__version__ == "9.9"
    assert list(inspect.signature(dg.bf16_mega_moe).parameters) == ["y", "weight_layout"]
    assert inspect.signature(dg.fp8_gemm_nt) == inspect.signature(dg._C.fp8_gemm_nt)
    for name in ("fp8_mqa_logits", "tf32_hc_prenorm_gemm", "m_grouped_fp8_fp4_gemm_nt_masked"):
        assert not hasattr(dg, name)

    testing = importlib.import_module("deep_gemm.testing")
    assert testing is importlib.import_module(f"{place.replace('/', '.')}.testing")
    assert testing.SymmBuffer is dg.SymmBuffer
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("deep_gemm.absent")


def test_settings_reach_both_libraries_at_once(import_stand_in):
    dg = import_stand_in(peer.INSTALLED)
    dg.set_num_sms(2)
    dg.set_pdl(True)
    importlib.import_module("deep_gemm.utils.layout").set_mk_alignment_for_contiguous_layout(64)
    dg.use_deterministic_algorithms(False)
    assert [args for _, args, _ in dg._C.calls] == [(2,), (True,), (64,), (False,)]

    launch = launch_of(dg.fp8_gemm_nt, *paired(*operands.fp8()))
    assert launch.pdl and launch.grid[0] <= 2
    contiguous = dg.m_grouped_fp8_gemm_nt_contiguous
    assert contiguous(*paired(*operands.fp8("index")), operands.groups("index")) is not None


def test_what_kiln_lacks_is_forwarded_logged_once_and_counted(import_stand_in, caplog, capsys):
    dg = import_stand_in(peer.INSTALLED)
    active = f"Kiln {kiln.__version__} is active, with its daemon at {kiln.default_client().socket}"
    assert capsys.readouterr().err.count(active) == 1
    a, b, d = paired(*operands.fp8())
    launch_of(dg.fp8_gemm_nt, a, b, d)

    launches = launch_count()
    for _ in range(3):
        assert dg.fp8_gemm_nt(a, b, d, recipe=(1, 1, 128)) == "fp8_gemm_nt"
    _, args, keywords = dg._C.calls[-1]
    assert args[2] is d and keywords == {"recipe": (1, 1, 128)}
    assert [line.count("recipe must be") for line in warnings(caplog)] == [1]
    assert dg.fp8_fp4_gemm_nt((a[0].view(torch.int8), a[1]), b, d) == "fp8_fp4_gemm_nt"
    assert dg.fp8_m_grouped_gemm_nt_masked("anything") == "m_grouped_fp8_gemm_nt_masked"
    assert dg.einsum() == "einsum"
    assert launch_count() == launches

    assert stats().served == {"fp8_gemm_nt": 1}
    assert stats().forwarded == {
        ("fp8_gemm_nt", "unsupported"): 3,
        ("fp8_gemm_nt", "operands"): 1,
        ("m_grouped_fp8_gemm_nt_masked", "operands"): 1,
        ("einsum", "no-kernel"): 1,
    }
    assert dg.forwarded_calls()["fp8_gemm_nt"] == 4
    wait_until(lambda: "no-kernel" in run([KILN, "stats"]))


def test_a_sweep_in_compile_mode_warms_forwarded_kernels_too(import_stand_in):
    dg = import_stand_in(peer.INSTALLED)
    dg.set_compile_mode(1)
    assert dg.fp8_gemm_nt(*paired(*operands.fp8()), recipe=(1, 32, 32)) == "fp8_gemm_nt"


def test_torch_compile_traces_the_real_function(import_stand_in):
    dg = import_stand_in(peer.INSTALLED)
    compiled = torch.compile(lambda x: (dg.bf16_gemm_nt(), x + 1), fullgraph=True, backend="eager")
    assert compiled(torch.zeros(1))[0] == "bf16_gemm_nt"


def test_a_later_gpu_is_left_to_deep_gemm(import_stand_in, start_daemon, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (10, 0))
    dg = import_stand_in(peer.INSTALLED)
    a, b, d = paired(*operands.fp8())
    transform = dg.transform_sf_into_required_layout
    assert transform(b[1], operands.N, operands.K, (128, 128)) == transform.__wrapped__()
    assert dg.utils.get_mn_major_tma_aligned_tensor(a[1]) == "get_mn_major_tma_aligned_tensor"
    assert dg.fp8_gemm_nt(a, b, d) == "fp8_gemm_nt"
    assert {reason for _, reason in stats().forwarded} == {"gpu"}
    assert (stats().served, stats().seconds_waited, len(warnings(caplog))) == ({}, 0, 1)


@pytest.mark.parametrize(
    ("harm", "reason"), [(signal.SIGKILL, "daemon-unavailable"), (signal.SIGSTOP, "daemon-timeout")]
)
def test_a_dead_daemon_is_waited_for_once(import_stand_in, start_daemon, caplog, harm, reason):
    daemon = start_daemon()
    dg = import_stand_in(peer.INSTALLED)
    loaded = paired(*operands.fp8())
    launch_of(dg.fp8_gemm_nt, *loaded)
    daemon.send_signal(harm)

    assert dg.bf16_gemm_nt(*operands.bf16()) == "bf16_gemm_nt"
    waited = stats().seconds_waited
    assert dg.fp8_gemm_nt(*paired(*operands.narrow_fp8())) == "fp8_gemm_nt"
    dg.transform_sf_into_required_layout(loaded[1][1], operands.N, operands.K, (128, 128))
    launch_of(dg.fp8_gemm_nt, *loaded)
    assert stats().seconds_waited == waited
    assert stats().forwarded == {("bf16_gemm_nt", reason): 1, ("fp8_gemm_nt", reason): 1}
    assert len(warnings(caplog)) == 1


def test_a_daemon_that_comes_back_gets_the_counts_and_new_problems(import_stand_in, start_daemon):
    dg = import_stand_in(peer.INSTALLED)
    assert dg.bf16_gemm_nt(*operands.bf16()) == "bf16_gemm_nt"
    start_daemon()
    wait_until(lambda: sys.modules["kiln.stand_in._counts"].tally.daemon_answers)
    assert "daemon-unavailable" in run([KILN, "stats"])
    launch_of(dg.fp8_gemm_nt, *paired(*operands.fp8()))
    assert dg.bf16_gemm_nt(*operands.bf16()) == "bf16_gemm_nt"


def test_a_daemon_that_wakes_up_gets_new_problems(import_stand_in, start_daemon):
    daemon = start_daemon()
    dg = import_stand_in(peer.INSTALLED)
    daemon.send_signal(signal.SIGSTOP)
    assert dg.bf16_gemm_nt(*operands.bf16()) == "bf16_gemm_nt"
    daemon.send_signal(signal.SIGCONT)
    wait_until(lambda: sys.modules["kiln.stand_in._counts"].tally.daemon_answers)
    launch_of(dg.fp8_gemm_nt, *paired(*operands.fp8()))


def test_a_kernel_that_does_not_compile_is_forwarded_as_that(import_stand_in, start_daemon, folder):
    peer.write(folder, {"kernels/device/prelude.cuh": "#error broken on purpose"})
    start_daemon("--kernel-headers", folder)
    with pytest.raises(kiln.CompileError, match="broken on purpose"):
        kiln.bf16_gemm(*operands.bf16())
    assert import_stand_in(peer.INSTALLED).bf16_gemm_nt(*operands.bf16()) == "bf16_gemm_nt"
    assert stats().forwarded == {("bf16_gemm_nt", "compile-failed"): 1}


def test_disabled_it_is_not_there(import_stand_in, monkeypatch):
    monkeypatch.setenv("KILN_DISABLE", "1")
    # vLLM then finds its own copy by itself.
    with pytest.raises(ModuleNotFoundError):
        import_stand_in(peer.VENDORED)
    dg = import_stand_in(peer.INSTALLED)
    assert dg.fp8_gemm_nt is dg._C.fp8_gemm_nt
    assert not hasattr(dg, "set_compile_mode")


def test_an_engine_learns_that_its_deep_gemm_is_broken(import_stand_in, tmp_path, caplog):
    peer.write(tmp_path / peer.INSTALLED, {"__init__.py": "raise OSError('no toolkit')"})
    launch_of(import_stand_in().fp8_gemm_nt, *paired(*operands.fp8()))
    assert "no toolkit" in warnings(caplog)[0]

    del sys.modules["deep_gemm"]
    sys.modules["vllm.utils.deep_gemm"] = object()
    with pytest.raises(OSError, match="no toolkit"):
        importlib.import_module("deep_gemm")
