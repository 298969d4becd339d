"""The Debian package, in a private root. tests/system tries it under systemd."""

import os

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
    assert "Apache License" in (root / "usr/share/doc/kiln/LICENSE").read_text()
    assert "== cli11 " in run("zcat", root / "usr/share/doc/kiln/THIRD_PARTY_NOTICES.gz")

    # The settings may hold a password, and an upgrade finds them as an earlier version left them.
    settings = root / "etc/kiln/kilnd.toml"
    assert settings.stat().st_mode & 0o777 == 0o600
    settings.chmod(0o644)
    run(*dpkg, "--install", package)
    assert settings.stat().st_mode & 0o777 == 0o600

    monkeypatch.setenv("PATH", str(root / "usr/bin"), prepend=os.pathsep)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(root / "usr/lib"), prepend=os.pathsep)
    state = root / "var/lib/kiln"
    with serving("kilnd", f"--config={root}/etc/kiln/kilnd.toml", f"--state-dir={state}"):
        assert_compiles()

    run(*dpkg, "--purge", "kiln")
    assert not state.exists()
    assert not list(root.glob("usr/**/*kiln*"))
    assert not list(root.glob("etc/**/*kiln*"))
