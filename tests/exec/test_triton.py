"""The cache manager, under the real Triton."""

import sys
import textwrap

from nodes import WORKLOADS, finish, write

PRELUDE = f"""
import os, sys, threading
sys.path.insert(0, {str(WORKLOADS)!r})
import triton
from triton.runtime.cache import get_cache_manager
from workloads import compile_triton_kernel

def in_folder(name):
    os.environ["TRITON_CACHE_DIR"] = os.path.abspath(name)
"""


def start(node, script, **variables):
    return node.start_exec(sys.executable, "-c", PRELUDE + textwrap.dedent(script), **variables)


def counts(node):
    stats = node.stats()
    return stats["commands"], stats["command_hits"], stats["entries"]


def test_a_kernel_is_one_entry_that_fills_any_folder(node):
    script = """
        in_folder("first")
        first = compile_triton_kernel(16)
        in_folder("second")
        second = compile_triton_kernel(16)
        assert second.asm == first.asm and second.metadata == first.metadata
        assert all("/second/" in path for path in second.metadata_group.values())
        compile_triton_kernel(16)  # Triton's own folder has it now.

        # Its own index holds absolute paths.
        os.rename("second", "moved")
        in_folder("moved")
        assert compile_triton_kernel(16).asm == first.asm

        for switch in ("KILN_DISABLE", "TRITON_ALWAYS_COMPILE"):
            os.environ[switch] = "1"
            in_folder(switch)
            compile_triton_kernel(16)
            del os.environ[switch]

        triton.knobs.runtime.add_stages_inspection_hook = lambda *stages: ("key", "hash")
        in_folder("hooked")
        compile_triton_kernel(16)
        triton.knobs.runtime.add_stages_inspection_hook = None

        os.environ["KILN_SOCKET"] += ".absent"
        in_folder("alone")
        assert compile_triton_kernel(16).asm == first.asm
    """
    ended = finish(start(node, script))
    assert "2 from the cache, 1 compiled" in ended.stderr and "1 not cached" in ended.stderr
    assert counts(node) == (1, 2, 1)
    assert "sm_90" in node.kiln("ls").stdout


def test_a_failed_compile_holds_nobody_up_though_its_traceback_lives(node):
    script = """
        from unittest import mock

        def fail():
            try:
                compile_triton_kernel(17)
            except triton.CompilationError as error:
                errors.append(error)

        in_folder("cache")
        errors = []
        fail()
        fail()
        other = threading.Thread(target=fail)
        other.start()
        other.join()
        with mock.patch.object(threading.Thread, "start", side_effect=RuntimeError):
            fail()
        assert len(errors) == 4
    """
    finish(start(node, script))
    assert node.stats()["entries"] == 0


def test_stubs_and_timings_are_keyed_by_the_host_and_the_gpu(node):
    script = """
        from types import SimpleNamespace as Fake
        from triton.runtime.build import compile_module_from_src

        STUB = '''#include <Python.h>
            static PyModuleDef module = {PyModuleDef_HEAD_INIT, "stub"};
            PyMODINIT_FUNC PyInit_stub(void) { return PyModule_Create(&module); }'''
        HOSTS = [("gcc", "g++"), ("gcc", "g++"), ("cc", "g++"), ("cc", "c++")]
        for folder, compilers in zip("wxyz", HOSTS):
            in_folder(folder)
            os.environ["CC"], os.environ["CXX"] = compilers
            assert f"/{folder}/" in compile_module_from_src(STUB, "stub").__file__

        def timings(folder, model):
            gpu = Fake(name=model, multi_processor_count=132)
            cuda = Fake(get_device_properties=lambda device: gpu)
            driver = Fake(get_current_device=lambda: 0, get_device_interface=lambda: cuda)
            triton.runtime.driver.set_active(driver)
            in_folder(folder)
            cache = get_cache_manager("00")
            path = cache.get_file("k.autotune.json") or cache.put(folder, "k.autotune.json")
            return open(path).read()

        assert [timings("d", "H100"), timings("e", "H100"), timings("f", "H200")] == ["d", "d", "f"]
    """
    finish(start(node, script))
    assert counts(node) == (5, 2, 5)


def test_a_python_that_cannot_reach_kiln_keeps_tritons_own_cache(node):
    script = PRELUDE + "print(type(get_cache_manager('00')).__name__)"
    command = (sys.executable, "-c", script)
    how = {"PYTHONPATH": None, "TRITON_CACHE_DIR": node.folder}
    assert node.exec(*command, **how).stdout == "KilnCacheManager\n"
    assert node.exec("env", "PYTHONPATH=/app", *command, **how).stdout == "FileCacheManager\n"


def test_inductors_compile_workers_have_the_cache(node):
    job = """
        def manager():
            from triton.runtime.cache import get_cache_manager
            return type(get_cache_manager("00")).__name__
    """
    script = """
        import job
        from torch._inductor.compile_worker.subproc_pool import SubprocPool
        workers = SubprocPool(1)
        print(workers.submit(job.manager).result())
        workers.shutdown()
    """
    write(node.folder, {"job.py": textwrap.dedent(job), "main.py": textwrap.dedent(script)})
    ended = node.exec(sys.executable, "main.py", TRITON_CACHE_DIR=node.folder)
    assert ended.stdout == "KilnCacheManager\n"


def test_a_programs_own_manager_and_its_own_kiln_are_left_alone(node):
    manager = "import triton.runtime.cache as c\nclass Own(c.FileCacheManager): pass"
    script = """
        print(type(get_cache_manager("00")).__name__)
        os.environ["TRITON_CACHE_MANAGER"] = "own:Own"
        print(type(get_cache_manager("00")).__name__)
    """
    write(node.folder, {"own.py": manager, "kiln.py": PRELUDE + textwrap.dedent(script)})
    ended = node.exec(sys.executable, "kiln.py", TRITON_CACHE_DIR=node.folder)
    assert ended.stdout.split() == ["FileCacheManager", "Own"]


def test_python_starts_with_its_own_sitecustomize_and_no_more_modules(node):
    chaining = """
        import os, sys, _frozen_importlib_external as machinery
        others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
        NEXT = getattr(machinery.PathFinder.find_spec(__name__, others), "origin", None)
    """
    own = write(node.folder, {"own/sitecustomize.py": textwrap.dedent(chaining)}) / "own"
    script = "import sys, sitecustomize; print(sitecustomize.NEXT, sorted(sys.modules))"
    command = (sys.executable, "-c", script)
    alone = finish(node.start(*command, PYTHONPATH=own))
    assert node.exec(*command, PYTHONPATH=own).stdout == alone.stdout
