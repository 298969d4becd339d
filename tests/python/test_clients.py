import os
import socket
from concurrent.futures import ThreadPoolExecutor

import operands
import pytest
from fake_driver import launch_of
from operands import GROUPS, K, N
from processes import python, run

import kiln


def test_import_is_light_and_forked_children_work():
    run(
        python("""
        import os, sys
        import kiln

        loaded = open("/proc/self/maps").read()
        assert len(os.listdir("/proc/self/task")) == 1 and "torch" not in sys.modules
        for library in "libcuda", "libtorch", "libgrpc", "libprotobuf.", "libabsl":
            assert library not in loaded, library

        for parent_has_called in False, True:
            if parent_has_called:
                kiln.prepare(256, 512, max_m=1)
            for _ in range(8):
                if os.fork() == 0:
                    kiln.prepare(256, 512, max_m=1)
                    os._exit(0)
            assert [os.wait()[1] for _ in range(8)] == [0] * 8
        """)
    )


def test_works_beside_grpcio():
    run(
        python("""
        import os, grpc, kiln
        channel = grpc.insecure_channel("unix:" + os.environ["KILN_SOCKET"])
        stats = channel.unary_unary("/kiln.v1.Admin/Stats")
        kiln.prepare(256, 512, max_m=1)
        assert stats(b"")
        """)
    )


def test_prepare_covers_the_launches_that_it_describes():
    client = kiln.Client(miss_policy="fail")
    with pytest.raises(kiln.NotPreparedError, match="m=128"):
        kiln.fp8_gemm(*operands.fp8(), client=client)

    kiln.prepare(N, K, max_m=128, client=client)
    kiln.prepare(N, K, op="grouped-masked", dtype="bf16", groups=GROUPS, max_m=16, client=client)
    for m in range(1, 129):
        launch_of(kiln.fp8_gemm, *operands.fp8(m=m), client=client)
    masked = *operands.bf16("counts"), operands.groups("counts"), "counts", 16
    launch_of(kiln.bf16_grouped_gemm, *masked, client=client)
    assert (client.stats().rpcs, client.stats().launch_misses) == (2, 1)

    with pytest.raises(kiln.NotPreparedError, match="batch-invariant"):
        kiln.fp8_gemm(*operands.fp8(), batch_invariant=True, client=client)


def test_other_threads_run_while_a_call_waits(folder):
    path = folder / "s"
    with socket.socket(socket.AF_UNIX) as silent, ThreadPoolExecutor(1) as pool:
        silent.bind(str(path))
        silent.listen()
        client = kiln.Client(path)
        call = pool.submit(kiln.prepare, N, K, max_m=1, client=client)
        # The call can end well only if this thread runs meanwhile, and sends it to the daemon.
        with silent.accept()[0]:
            client.close()
            (folder / "link").symlink_to(os.environ["KILN_SOCKET"])
            (folder / "link").replace(path)
        call.result()


def test_a_silent_daemon_meets_the_timeout(folder):
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(folder / "s"))
        silent.listen()
        with pytest.raises(kiln.DeadlineExceededError, match="50 ms"):
            kiln.prepare(N, K, client=kiln.Client(folder / "s", timeout=0.05))


def test_a_closed_client_says_so():
    client = kiln.Client()
    client.close()
    client.close()
    with pytest.raises(kiln.InvalidArgumentError, match="closed"):
        kiln.prepare(N, K, client=client)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"timeout": 0}, "timeout"),
        ({"timeout": float("nan")}, "timeout"),
        ({"miss_policy": "retry"}, "miss_policy"),
        ({"compiler": "clang"}, "clang"),
        ({"force_tile": "7x7x7"}, "7x7x7"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(kiln.InvalidArgumentError, match=message):
        kiln.prepare(N, K, client=kiln.Client(**settings))
