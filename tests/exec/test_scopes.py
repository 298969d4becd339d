"""Who gets to run whose uploads."""

import subprocess

import pytest
from nodes import BIN, SECRET, finish, kernel, write

PTX = ("nvcc", "-ptx", "k.cu")
OTHER_SECRET = "the secret of another tenant"


def sees(node, *wrapper, **variables):
    explain = node.start(*wrapper, BIN / "kiln", "explain", "--", *PTX, **variables)
    return finish(explain).stdout.split()[1] == "hit"


def require(*wrapper):
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode != 0:
        pytest.skip(f"this user may not run {' '.join(wrapper)}")
    return wrapper


def test_only_the_same_secret_shares_an_upload_on_the_node_and_in_the_fleet(new_node, fleet):
    nodes = [new_node(*fleet), new_node(*fleet)]
    for node in nodes:
        write(node.folder, {"k.cu": kernel(1), "secret": f"{SECRET}\n"})
    nodes[0].exec(*PTX, KILN_SCOPE=SECRET)
    for node in nodes:
        assert not sees(node)
        assert not sees(node, KILN_SCOPE=OTHER_SECRET)
        assert sees(node, KILN_SCOPE_FILE=node.folder / "secret")
        assert node.json("prewarm", "--history", KILN_SCOPE=OTHER_SECRET)["shapes"] == 0


def test_a_secret_saved_on_windows_is_the_same_secret(node):
    write(node.folder, {"k.cu": kernel(1), "secret": f"\ufeff{SECRET}\r\n"})
    node.exec(*PTX, KILN_SCOPE=SECRET)
    assert sees(node, KILN_SCOPE_FILE="secret")


def test_root_in_another_container_is_another_scope(node):
    container = require("unshare", "--mount")
    write(node.folder, {"k.cu": kernel(1)})
    node.exec(*PTX)
    assert sees(node, XDG_CACHE_HOME=node.folder)
    assert not sees(node, *container)


def test_a_secret_that_was_copied_into_an_image_is_replaced(node):
    container = require("unshare", "--mount")
    (node.folder / "var").mkdir()
    script = """
        mount --bind var /var/tmp || exit
        secret() { "$0" exec -- true && tail -c 32 /var/tmp/kiln-*/scope | cksum; }
        secret; secret
        cp -p /var/tmp/kiln-*/scope var/copy && mv var/copy "$(echo var/kiln-*)/scope" && secret
    """
    ended = finish(node.start(*container, "sh", "-c", script, BIN / "kiln"))
    first, again, copied = ended.stdout.splitlines()
    assert first == again != copied


def test_an_export_takes_other_scopes_only_when_told_and_then_serves_all(new_node):
    source, target = new_node(), new_node()
    for node in (source, target):
        write(node.folder, {"k.cu": kernel(1)})
    source.exec(*PTX, KILN_SCOPE=SECRET)
    bundle = source.folder / "all.kiln"
    exported = source.kiln("export", bundle)
    assert "exported 0 kernels" in exported.stdout and "left out 1 upload" in exported.stderr
    assert source.json("export", bundle, "--all-scopes")["entries"] == 1
    assert "20 digits" in source.kiln("export", bundle, "--scope", "a", status=2).stderr

    scope = source.kiln("ls").stdout.split("(scope ")[1].split(")")[0]
    assert source.json("export", bundle, "--scope", scope)["entries"] == 1
    target.kiln("import", bundle)
    assert sees(target) and sees(target, KILN_SCOPE=OTHER_SECRET)


@pytest.mark.parametrize("flags", [[], ["--local-admins"]])
def test_root_in_another_container_is_no_admin_under_local_admins(new_node, flags):
    container = require("unshare", "--pid", "--fork")
    node = new_node(*flags)
    node.kiln("gc")
    ended = finish(node.start(*container, BIN / "kiln", "gc"), status=len(flags))
    assert ("must come from its own container" in ended.stderr) == bool(flags)
