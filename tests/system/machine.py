"""A Debian 12 system of the tests' own, booted by systemd-nspawn with a network of its own."""

import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KILN_BUILD", CHECKOUT / "build")).resolve()
PATIENCE_SECONDS = 300

# The machine needs no service of the host's systemd, so the host need not run one.
NSPAWN = ["systemd-nspawn", "--quiet", "--register=no", "--keep-unit", "--console=pipe"]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def host_toolkit() -> Path:
    return Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]


class Machine:
    def __init__(self, root: Path) -> None:
        self.root = root

    def boot(self) -> None:
        self._nspawn = subprocess.Popen(
            [
                *NSPAWN,
                f"--directory={self.root}",
                "--machine=kiln-test",
                "--boot",
                "--private-network",
                "--link-journal=no",
                # With no BPF, or with the old cgroups, systemd would skip IPAddressDeny.
                "--system-call-filter=bpf",
                # The machine's own filter is older than Landlock, unlike a real node's kernel.
                "--system-call-filter=landlock_add_rule landlock_create_ruleset",
                "--system-call-filter=landlock_restrict_self",
                f"--bind-ro={host_toolkit()}:/usr/local/cuda",
            ],
            env={**os.environ, "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"},
            stdin=subprocess.DEVNULL,
        )
        wait_until(self._find_init)
        wait_until(
            lambda: (
                self.attempt("systemctl is-system-running --wait").stdout.strip()
                in ("running", "degraded")
            )
        )

    def _find_init(self) -> bool:
        assert self._nspawn.poll() is None, "systemd-nspawn could not boot the machine"
        pid = self._nspawn.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            if Path(f"/proc/{child}/root/run/systemd/private").exists():
                self._init = child
                return True
        return False

    def shut_down(self) -> None:
        self._nspawn.send_signal(signal.SIGTERM)
        self._nspawn.wait(PATIENCE_SECONDS)

    def attempt(self, script: str, user: str = "root") -> subprocess.CompletedProcess[str]:
        """Runs shell commands in a fresh login of `user`."""
        enter = ["nsenter", f"--target={self._init}", "--all", "--root", "--wd"]
        login = ["/usr/sbin/runuser", "--login", user, "--command", f"set -e\n{script}"]
        return subprocess.run(
            enter + login,
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    def run(self, script: str, user: str = "root") -> str:
        """Returns what the commands print, and requires them to succeed."""
        done = self.attempt(script, user)
        assert done.returncode == 0, f"{script}:\n{done.stdout}{done.stderr}\n{self.journal()}"
        return done.stdout.strip()

    def kiln(self, arguments: str, user: str = "root") -> Any:
        return json.loads(self.run(f"kiln --json --timeout 60 {arguments}", user))

    def install(self, package: Path) -> None:
        shutil.copy(package, self.root / "var/tmp")
        # The operator's settings stand, as they would if a person answered dpkg's question.
        self.run(f"apt-get install -y -o Dpkg::Options::=--force-confold /var/tmp/{package.name}")

    def show(self, unit: str, name: str) -> str:
        return self.run(f"systemctl show --value --property={name} {unit}")

    def journal(self) -> str:
        return self.attempt("journalctl --no-pager --unit='kiln*'").stdout
