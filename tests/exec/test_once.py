"""Leases: who compiles, who waits, and what happens when one of them dies."""

import os
import signal

import grpc
import pytest
from nodes import SECRET, finish, kernel, wait_until, write

from kiln.v1 import commands_pb2 as messages
from kiln.v1.commands_pb2_grpc import CommandsStub


def start_compile(node, name, value=111, product="-ptx", **variables):
    home = write(node.folder / name, {"k.cu": kernel(value)})
    return node.start_exec("nvcc", product, "k.cu", "-o", "out", cwd=home, **variables)


def output(node, name):
    return (node.folder / name / "out").read_text()


def holder_of(node):
    wait_until(lambda: node.compiles() == 1)
    return int(node.variables["COMPILE_LOG"].read_text())


@pytest.mark.parametrize("daemons", [1, 2])
def test_eight_at_once_run_one_compiler(new_node, request, daemons):
    flags = request.getfixturevalue("fleet") if daemons > 1 else []
    nodes = [new_node(*flags) for _ in range(daemons)] * (8 // daemons)
    for rank in [start_compile(node, str(i)) for i, node in enumerate(nodes)]:
        finish(rank)
    assert nodes[0].compiles() == 1
    assert len({output(node, str(i)) for i, node in enumerate(nodes)}) == 1
    assert sum(node.stats()["command_hits"] for node in set(nodes)) == 7


def test_a_killed_holders_lease_passes_to_another_node(new_node, fleet, hold):
    first, second = (new_node(*fleet, KILN_SCOPE=SECRET) for _ in range(2))
    start_compile(first, "holder", HOLD=hold)
    holder = holder_of(first)
    waiter = start_compile(second, "waiter")
    os.kill(holder, signal.SIGKILL)
    assert "1 compiled" in finish(waiter).stderr
    assert "111" in output(second, "waiter")
    assert first.stats()["running_commands"] == 0


def test_a_fleet_compiles_side_by_side_what_cannot_be_kept(new_node, fleet, hold, folder):
    nodes = [new_node(*fleet, "--command-cores", "8", "--command-memory", "8G") for _ in range(2)]
    holder = start_compile(nodes[0], "holder", "__TIME__[7]", HOLD=hold)
    holder_of(nodes[0])
    gate = write(folder, {"gate": ""}) / "gate"
    waiters = [start_compile(nodes[i % 2], str(i), "__TIME__[7]", HOLD=gate) for i in range(4)]
    hold.unlink()
    wait_until(lambda: nodes[0].compiles() == 5)
    gate.unlink()
    for rank in (holder, *waiters):
        finish(rank)


def test_builds_outlive_the_daemon(node, hold):
    holder = start_compile(node, "holder", HOLD=hold)
    holder_of(node)
    waiter = start_compile(node, "waiter")
    node.daemon.kill()
    assert "1 not cached: kilnd at" in finish(waiter).stderr
    hold.unlink()
    finish(holder)
    assert output(node, "holder") == output(node, "waiter")


def test_compiles_wait_for_memory_but_not_for_another_scope(new_node, hold):
    node = new_node("--command-cores", "8", "--command-memory", "2G")
    ranks = [start_compile(node, str(value), value, HOLD=hold) for value in range(3)]
    wait_until(lambda: node.stats()["queued_commands"] == 1 and node.compiles() == 2)
    finish(start_compile(node, "neighbour", KILN_SCOPE=SECRET))
    assert node.compiles() == 3
    hold.unlink()
    for rank in ranks:
        finish(rank)
    assert node.compiles() == 4


def test_the_fleet_keeps_a_source_with_each_configuration_beside_it(new_node, fleet):
    nodes = [new_node(*fleet) for _ in range(2)]
    for node in nodes:
        for module in ("111", "222"):
            files = {"k.cu": '#include "config.inc"\n' + kernel()}
            home = write(node.folder / module, files | {"config.inc": f"#define VALUE {module}\n"})
            node.exec("nvcc", "-ptx", "k.cu", "-o", "out", cwd=home)
            assert module in output(node, module)
    assert nodes[0].compiles() == 2
    causes = [miss["cause"] for miss in nodes[0].json("explain", "--misses")["misses"]]
    assert "the header config.inc differs" in causes


def test_no_number_of_stale_variants_hides_a_new_or_an_imported_one(node):
    commands = CommandsStub(grpc.insecure_channel(f"unix:{node.socket}"))
    scope = messages.Scope(secret=SECRET.encode(), across_users=True)
    command = messages.Command(scope=scope, tool="nvcc")
    refused = []

    def upload(result):
        commands.Finish(messages.FinishRequest(command=command, result=result, inputs=result))

    def further_offers():
        ask = messages.AcquireRequest(command=command, look_only=True, refused=refused)
        offer = commands.Acquire(ask)
        if not offer.variant:
            return []
        refused.append(offer.variant)
        return [offer.result, *further_offers()]

    for edit in range(20):
        upload(b"edit %d" % edit)
    assert len(further_offers()) == 16
    upload(b"what the others waited for")
    assert further_offers() == [b"what the others waited for"]

    node.kiln("export", "all.kiln", KILN_SCOPE=SECRET)
    node.kiln("import", "all.kiln")
    assert len(further_offers()) == 21
