"""The Kubernetes manifests, as far as they can be tried with no cluster."""

import re
import urllib.request
from pathlib import Path
from typing import Any

import kubernetes_validate
import pytest
import yaml
from programs import DEPLOY, assert_compiles, run, serving

KUBERNETES = "1.34"

each_manifest = pytest.mark.parametrize("name", ["daemonset.yaml", "sidecar.yaml"])


def load(name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns a manifest, and the daemon's container within it."""
    manifest = yaml.safe_load((DEPLOY / "container" / name).read_text())
    pod = manifest["spec"].get("template", manifest)["spec"]
    (daemon,) = [c for c in pod["initContainers"] + pod["containers"] if c["name"] == "kilnd"]
    return manifest, daemon


@each_manifest
def test_it_fits_the_schema_which_would_catch_a_misspelt_field(name: str) -> None:
    manifest, daemon = load(name)
    kubernetes_validate.validate(manifest, KUBERNETES, strict=True)
    daemon["securityContext"]["readOnlyRootFileSystem"] = True
    with pytest.raises(kubernetes_validate.ValidationError, match="readOnlyRootFileSystem"):
        kubernetes_validate.validate(manifest, KUBERNETES, strict=True)


@each_manifest
def test_the_daemons_arguments_probes_and_metrics_work(name: str, work: Path) -> None:
    _, daemon = load(name)
    assert daemon["image"].endswith(":" + run("kilnd", "--version").split()[1])
    assert daemon["securityContext"]["readOnlyRootFilesystem"]
    assert "nvidia.com/gpu" not in daemon["resources"]["limits"]
    (port,) = daemon["ports"]
    assert f"--metrics-port={port['containerPort']}" in daemon["args"]

    def here(argv: list[str]) -> list[str]:
        for mount in daemon["volumeMounts"]:
            folder = work if mount["name"] == "socket" else work / mount["name"]
            argv = [argument.replace(mount["mountPath"], str(folder)) for argument in argv]
        return argv

    on_a_free_port = ["--metrics-address=127.0.0.1", "--metrics-port=0"]
    log = work / "log"
    with log.open("w") as out, serving("kilnd", *here(daemon["args"]), *on_a_free_port, stderr=out):
        for probe in [value for key, value in daemon.items() if key.endswith("Probe")]:
            run(*here(probe["exec"]["command"]))
        assert_compiles()
        (chosen,) = re.findall(r"event=metrics .*?(\d+)\D*$", log.read_text(), re.MULTILINE)
        with urllib.request.urlopen(f"http://127.0.0.1:{chosen}/metrics", timeout=60) as reply:
            assert b"\nkiln_compiles_total 1\n" in reply.read()
