"""The Debian package, and as much of the DaemonSet as runs with no cluster."""

import os
import shutil

import yaml
from programs import BUILD, DEPLOY, assert_compiles, run, serving


def test_the_debian_package_installs_serves_and_purges(work, monkeypatch):
    run(DEPLOY / "debian/build.sh", BUILD, work)
    (package,) = work.glob("kiln_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert all(library in depends for library in ["libgrpc++", "libsqlite3", "libnghttp2"])

    root = work / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg = [
        "fakeroot",
        "dpkg",
        f"--root={root}",
        f"--log={work}/dpkg.log",
        "--force-depends,script-chrootless,bad-path",
    ]
    run(*dpkg, "--install", package)
    assert (root / "etc/passwd").read_text().startswith("kiln:")
    assert (root / "etc/systemd/system/sockets.target.wants/kilnd.socket").is_symlink()
    assert (root / "usr/include/kiln/kiln.hpp").exists()

    # The settings may hold a password, and an upgrade finds them as an earlier version left them.
    settings = root / "etc/kiln/kilnd.toml"
    assert settings.stat().st_mode & 0o777 == 0o600
    settings.chmod(0o644)
    run(*dpkg, "--install", package)
    assert settings.stat().st_mode & 0o777 == 0o600

    monkeypatch.setenv("PATH", str(root / "usr/bin"), prepend=os.pathsep)
    assert str(root) in run("ldd", shutil.which("kiln"))
    state = root / "var/lib/kiln"
    with serving("kilnd", f"--config={root}/etc/kiln/kilnd.toml", f"--state-dir={state}"):
        assert_compiles()

    run(*dpkg, "--purge", "kiln")
    assert not state.exists()
    assert not list(root.glob("usr/**/*kiln*"))
    assert not list(root.glob("etc/**/*kiln*"))


def test_the_daemonsets_arguments_and_probe_work(work):
    pod = yaml.safe_load((DEPLOY / "container/daemonset.yaml").read_text())["spec"]["template"][
        "spec"
    ]
    (container,) = pod["containers"]
    assert pod["securityContext"]["runAsNonRoot"]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert "nvidia.com/gpu" not in container["resources"]["limits"]

    def here(argv):
        for mount in container["volumeMounts"]:
            folder = work if mount["name"] == "socket" else work / mount["name"]
            argv = [argument.replace(mount["mountPath"], str(folder)) for argument in argv]
        return argv

    with serving("kilnd", *here(container["args"])):
        run(*here(container["readinessProbe"]["exec"]["command"]))
        assert_compiles()
