"""The units, as far as they can be tried with no systemd running. tests/system does the rest."""

import ctypes
import errno
import re
import shlex
import shutil
import subprocess

import pytest
from programs import DEPLOY, assert_compiles, run, serving

UNITS = DEPLOY / "systemd"
SERVICES = ["kilnd.service", "kiln-prewarm.service"]


def settings(unit, key):
    return re.findall(rf"^{key}=(.*)$", (UNITS / unit).read_text(), re.MULTILINE)


def command_of(unit, work):
    """The unit's own command, with this test's paths."""
    (command,) = settings(unit, "ExecStart")
    words = shlex.split(command)
    return [its.replace("/run/kiln", str(work)).replace("/etc/kiln", str(DEPLOY)) for its in words]


def system_calls(name):
    if not name.startswith("@"):
        return {name}
    members = re.findall(r"^ +([@\w-]+)$", run("systemd-analyze", "syscall-filter", name), re.M)
    return set().union(*map(system_calls, members))


def allowed_calls(unit):
    allowed = set()
    for line in settings(unit, "SystemCallFilter"):
        named = set().union(*map(system_calls, line.lstrip("~").split()))
        allowed = allowed - named if line.startswith("~") else allowed | named
    return allowed


def confined_to(calls):
    """A preexec_fn that loads the filter with libseccomp, as systemd does.

    It also denies writable code, as MemoryDenyWriteExecute does, if the kernel is 6.3 or later.
    """
    set_mdwe, refuse_exec_gain = 65, 1
    allow, fail_with_errno = 0x7FFF0000, 0x00050000
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(fail_with_errno | errno.EPERM))
    for call in calls:
        seccomp.seccomp_rule_add(
            rules, allow, seccomp.seccomp_syscall_resolve_name(call.encode()), 0
        )

    def load():
        ctypes.CDLL(None).prctl(set_mdwe, *map(ctypes.c_ulong, [refuse_exec_gain, 0, 0, 0]))
        assert seccomp.seccomp_load(rules) == 0

    return load


def test_verify_has_no_complaint(prefix, work):
    # systemd looks for a bare command only in the system's own folders.
    for unit in prefix.glob("lib/systemd/system/*"):
        text = unit.read_text().replace("ExecStart=", f"ExecStart={prefix}/bin/")
        (work / unit.name).write_text(text)
    units = [work / unit for unit in [*SERVICES, "kilnd.socket"]]
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "kiln" not in done.stderr


@pytest.mark.parametrize("unit", SERVICES)
def test_exposure_is_at_most_2(unit):
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", UNITS / unit)


def test_an_activated_daemon_compiles_and_prewarms_under_the_system_call_filters(work):
    activate = ["systemd-socket-activate", "--listen", work / "kiln.sock"]
    command = command_of("kilnd.service", work)
    arguments = ["--setenv=PATH", shutil.which(command[0]), *command[1:], "--state-dir=state"]
    with serving(*activate, *arguments, preexec_fn=confined_to(allowed_calls("kilnd.service"))):
        assert not (work / "state").exists(), "it started before any connection"
        assert_compiles()
        assert_compiles("--compiler=nvcc")
        prewarm = "kiln-prewarm.service"
        printed = run(*command_of(prewarm, work), preexec_fn=confined_to(allowed_calls(prewarm)))
        assert "0 compiled" in printed


def test_own_sources_need_the_landlock_calls_that_the_filter_names(work):
    (work / "own.cu").write_text("__global__ void nothing() {}")
    compile_own = ["kiln", "compile", "own.cu", "--arch=sm_90a", "-o", "own.cubin"]

    def outcome(calls):
        with serving("kilnd", "--state-dir=state", preexec_fn=confined_to(calls)):
            return subprocess.run(compile_own, capture_output=True, text=True)

    allowed = allowed_calls("kilnd.service")
    refused = outcome({call for call in allowed if not call.startswith("landlock_")})
    assert "Landlock" in refused.stderr
    compiled = outcome(allowed)
    assert compiled.returncode == 0, compiled.stderr
