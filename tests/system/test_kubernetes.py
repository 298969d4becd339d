"""The manifests, as a real API server judges them. It has no nodes, so it runs no pod."""

import contextlib
import json
import shutil
import socket
import ssl
import subprocess
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from typing import Any

import pytest
import yaml
from machine import CHECKOUT, wait_until

pytestmark = pytest.mark.skipif(
    not (shutil.which("kube-apiserver") and shutil.which("etcd")),
    reason="kube-apiserver and etcd are not on PATH",
)

# Creates an object under a path of the API, and returns the refusal, if any.
Create = Callable[[str, dict[str, Any]], str]
RESTRICTED_PODS = "api/v1/namespaces/restricted/pods"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def load(name: str) -> Any:
    return yaml.safe_load((CHECKOUT / "deploy/container" / name).read_text())


@pytest.fixture(scope="module")
def create(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Create]:
    folder = tmp_path_factory.mktemp("cluster")
    store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port = free_port()
    (folder / "tokens").write_text("test,admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True)
    etcd = f"""etcd --listen-client-urls={store} --advertise-client-urls={store}
        --listen-peer-urls={peers} --initial-advertise-peer-urls={peers}
        --initial-cluster=default={peers}"""
    # No controller runs to make the service accounts that a pod would be checked for.
    server = f"""kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port}
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=.
        --token-auth-file=tokens --disable-admission-plugins=ServiceAccount
        --service-account-issuer=test --service-account-key-file=key
        --service-account-signing-key-file=key"""

    def create(path: str, manifest: dict[str, Any]) -> str:
        request = urllib.request.Request(
            f"https://127.0.0.1:{port}/{path}?fieldValidation=Strict",
            json.dumps(manifest).encode(),
            {"Authorization": "Bearer test", "Content-Type": "application/json"},
        )
        try:
            trust = ssl.create_default_context(cafile=folder / "apiserver.crt")
            urllib.request.urlopen(request, context=trust, timeout=60).close()
        except urllib.error.HTTPError as refusal:
            return refusal.read().decode()
        except OSError as error:
            return str(error)
        return ""

    with contextlib.ExitStack() as stack:
        for command in (etcd, server):
            process = stack.enter_context(subprocess.Popen(command.split(), cwd=folder))
            stack.callback(process.kill)
        for level in ("restricted", "privileged"):
            labels = {"pod-security.kubernetes.io/enforce": level}
            space = {"metadata": {"name": level, "labels": labels}}
            wait_until(lambda space=space: not create("api/v1/namespaces", space))
        yield create


def test_the_restricted_standard_admits_the_sidecar(create: Create) -> None:
    assert create(RESTRICTED_PODS, load("sidecar.yaml")) == ""


def test_the_daemonset_is_valid_but_its_pods_need_a_privileged_namespace(create: Create) -> None:
    daemonset = load("daemonset.yaml")
    assert create("apis/apps/v1/namespaces/privileged/daemonsets", daemonset) == ""
    pod = {"metadata": {"name": "kilnd"}, "spec": daemonset["spec"]["template"]["spec"]}
    assert create("api/v1/namespaces/privileged/pods", pod) == ""
    assert "violates PodSecurity" in create(RESTRICTED_PODS, pod)
