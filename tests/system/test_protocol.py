# SPDX-License-Identifier: MIT
"""The socket, as Google's protobuf sees it, with good clients and bad ones."""
import json
import os
import resource
import socket
import subprocess
import sys

import pytest
from google.protobuf import json_format

from harness import SOURCE, frame, varint, wait_for

IDS = ["abcd12" + "0" * 58, "abcd34" + "0" * 58, "ef5678" + "0" * 58]


@pytest.fixture
def daemon(start, cgroups):
    cgroups.make("plain", *(f"docker/{container_id}" for container_id in IDS))
    return start(match="plain")


@pytest.fixture
def crowd(start, cgroups):
    cgroups.make(*(f"c{i}" for i in range(1000)))
    return start()


def test_a_thousand_containers_in_one_snapshot(crowd, cgroups, connect):
    response = connect(crowd).snapshot()
    assert response.done and not response.snapshot.UnknownFields()
    containers = response.snapshot.containers
    assert sorted(c.id for c in containers) == sorted(cgroups.path(f"c{i}") for i in range(1000))
    n_events = len(crowd.status()["events"])
    assert n_events >= 6
    assert all(len(c.counters) == n_events and c.HasField("usage") for c in containers)
    assert response.snapshot.host.usage.cpu_ns > 0


def test_descriptors_do_not_grow_with_containers(start, cgroups, connect, bpf):
    cgroups.make("c0")
    daemon = start("--engine", bpf)
    client = connect(daemon)

    def counters_with(containers):
        assert len(client.snapshot().snapshot.containers) == containers
        return daemon.descriptors().count("anon_inode:[perf_event]")

    with_one = counters_with(1)
    cgroups.make(*(f"c{i}" for i in range(1, 1000)))
    assert counters_with(1000) == with_one == client.status().counter_descriptors > 0
    assert len(daemon.descriptors()) < with_one + 40


def test_json_holds_what_the_protobuf_does(daemon, cgroups, connect):
    def plain(value):
        if isinstance(value, list) and value and set(value[0]) == {"key", "value"}:
            return {item["key"]: item["value"] for item in value}
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return int(value) if isinstance(value, str) and value.isdigit() else value

    (message,) = connect(daemon).snapshot(selectors=[cgroups.path("plain")]).snapshot.containers
    theirs = plain(json_format.MessageToDict(message, preserving_proto_field_name=True))
    ours = daemon.one(cgroups.path("plain"))
    assert ours.pop("window_ns") > 0 and theirs.pop("window_ns") > 0
    assert ours == theirs


def test_selectors(daemon, cgroups, connect):
    client = connect(daemon)
    for selectors, expected in [
        ([IDS[0]], IDS[:1]),
        (["ef56"], IDS[2:]),
        (["abcd*"], IDS[:2]),
        ([cgroups.path("docker/*"), "ef56", IDS[0]], IDS),
        ([cgroups.path("*")], [cgroups.path("plain")]),
    ]:
        snapshot = client.snapshot(selectors=selectors).snapshot
        assert sorted(c.id for c in snapshot.containers) == expected and not snapshot.unmatched

    snapshot = client.snapshot(selectors=["ef5", "abcd", "ef56", "a=b", "", "/"]).snapshot
    assert [c.id for c in snapshot.containers] == IDS[2:]
    assert (snapshot.unmatched, snapshot.ambiguous) == (["ef5", "abcd", "a=b", "", "/"], ["abcd"])


def test_a_snapshot_is_read_after_its_request_arrived(daemon, cgroups, connect):
    client = connect(daemon)
    for i in range(200):
        cgroups.make(f"lxc/n{i}")
        assert len(client.snapshot(selectors=[f"n{i}"]).snapshot.containers) == 1
        cgroups.remove(f"lxc/n{i}")
        assert client.snapshot(selectors=[f"n{i}"]).snapshot.unmatched == [f"n{i}"]


def test_pipelined_requests_after_the_client_has_stopped_sending(daemon, connect, pb):
    client = connect(daemon)
    ids = [0, 2**64 - 1, *range(1, 500)]
    client.send(*(pb.Request(id=i, snapshot={}) if i % 2 else pb.Request(id=i, status={})
                  for i in ids))
    client.socket.shutdown(socket.SHUT_WR)

    responses = list(iter(client.receive, None))
    assert [(r.id, r.done, r.WhichOneof("body")) for r in responses] == [
        (i, True, "snapshot" if i % 2 else "status") for i in ids]


def test_a_request_that_arrives_byte_by_byte(daemon, connect, pb):
    client, other = connect(daemon), connect(daemon)
    for byte in frame(pb.Request(id=7, snapshot={"selectors": [IDS[0], IDS[1]]})):
        client.socket.send(bytes([byte]))
        other.status()
    assert len(client.receive().snapshot.containers) == 2


@pytest.mark.parametrize("body, code, request_id", [
    (b"", "UNKNOWN_REQUEST", None),
    (b"\x08\x05\xfa\x01\x00", "UNKNOWN_REQUEST", 5),
    (b"\xff\xff\xff", "BAD_REQUEST", None),
    (b"\x08\x05\x12\x02\x10\x63", "BAD_REQUEST", 5),
    (b"\x08\x05\x12\x0b\x10" + b"\xff" * 9 + b"\x01", "BAD_REQUEST", 5),
    (b"\x08\x05\x12" + frame(b"\x0a\x01x" * 1025), "LIMIT_EXCEEDED", 5),
], ids=["empty", "future", "garbage", "field", "negative-field", "selectors"])
def test_a_bad_request_gets_an_error_and_the_connection_lives(daemon, connect, pb, body, code,
                                                              request_id):
    client = connect(daemon)
    response = client.send(body).receive()
    assert pb.Error.Code.Name(response.error.code) == code and response.error.text
    assert response.done and (response.id if response.HasField("id") else None) == request_id
    assert len(client.snapshot().snapshot.containers) == 4


def test_no_request_can_nest(pb):
    """protobuf-c has no limit on depth."""
    def depth(message, above):
        assert message not in above
        return 1 + max((depth(field.message_type, [*above, message])
                        for field in message.fields if field.message_type), default=0)

    assert depth(pb.Request.DESCRIPTOR, []) == 3


def test_a_selector_that_is_not_utf8_does_not_spoil_the_answer(daemon, connect):
    response = connect(daemon).send(b"\x12" + frame(b"\x0a" + frame(b"a\xff\n\0b"))).receive()
    assert response.snapshot.unmatched == ["a%FF%0A"]


@pytest.mark.parametrize("sent, half_close, code", [
    (varint((1 << 20) + 1), False, "LIMIT_EXCEEDED"),
    (b"\xff" * 11, False, "LIMIT_EXCEEDED"),
    (b"\x10abc", True, "BAD_REQUEST"),
])
def test_a_broken_stream_gets_an_error_and_is_closed(daemon, connect, pb, sent, half_close, code):
    client, bystander = connect(daemon), connect(daemon)
    client.socket.sendall(sent)
    if half_close:
        client.socket.shutdown(socket.SHUT_WR)
    assert pb.Error.Code.Name(client.receive().error.code) == code
    assert client.receive() is None
    assert len(bystander.snapshot().snapshot.containers) == 4


def test_a_client_that_only_writes_is_paused_at_no_cost(daemon, connect, pb):
    client, other = connect(daemon), connect(daemon)
    client.socket.settimeout(1)
    with pytest.raises(TimeoutError):
        client.socket.sendall(frame(pb.Request(status={})) * 1_000_000)

    # A daemon that spun would never be seen asleep.
    other.status()
    wait_for(lambda: all(daemon.proc_status("State") == "S" for _ in range(100)))
    client.socket.settimeout(60)
    assert all(client.receive().HasField("status") for _ in range(5000))


def test_clients_that_leave_before_their_answer(crowd, connect, pb):
    for _ in range(50):
        connect(crowd).send(pb.Request(snapshot={})).close()
    assert len(connect(crowd).snapshot().snapshot.containers) == 1000
    wait_for(lambda: crowd.status()["clients"] == 2)


def test_a_small_request_does_not_wait_behind_large_ones(crowd, cgroups, connect, pb):
    large, small = [connect(crowd) for _ in range(8)], connect(crowd)
    for client in (*large, small):
        client.status()
    with crowd.paused():
        for client in large:
            client.send(pb.Request(snapshot={}))
        small.send(pb.Request(snapshot={"selectors": [cgroups.path("c1")]}))

    served_at = small.receive().snapshot.monotonic_ns
    assert sum(client.receive().snapshot.monotonic_ns > served_at for client in large) >= 6


def test_running_out_of_descriptors_neither_spins_nor_stops_the_serving(daemon, connect):
    def sleeps():
        return int(daemon.proc_status("voluntary_ctxt_switches"))

    held = len(daemon.descriptors())
    hard = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)[1]
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (3, hard))
    waiting = connect(daemon)
    wait_for(lambda: "cannot accept" in daemon.log())
    before = sleeps()
    wait_for(lambda: sleeps() > before + 3)
    assert daemon.log().count("cannot accept") == 1

    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (held + 8, hard))
    assert waiting.status().containers == 4
    *_, last = [connect(daemon) for _ in range(12)]
    assert last.status().containers == 4
    assert daemon.log().count("cannot accept") == 1
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (hard, hard))


def test_the_python_example(daemon, cgroups, pb):
    def example(*selectors):
        return subprocess.run(
            [sys.executable, SOURCE / "contrib/cpi.py", *selectors], capture_output=True, text=True,
            env={"CGPERF_SOCKET": daemon.socket, "PYTHONPATH": os.path.dirname(pb.__file__)},
            check=False)

    reason = json.loads(daemon.cgperf("stat", "--json", IDS[0]).stdout)["containers"][0]
    result = example(*IDS)
    assert result.returncode == 0
    assert [line.split()[:2] for line in result.stdout.splitlines()] == [
        [container_id, f"cpi={reason['cpi_missing']}"] for container_id in IDS]
    assert example("nothing").returncode == 1
