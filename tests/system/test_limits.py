# SPDX-License-Identifier: MIT
"""Each limit of the socket, at it and past it, with the daemon's memory and CPU time capped."""
import socket
from pathlib import Path

import pytest

from clients import MIB, Clock, cap, cpu_seconds_of, is_closed, is_readable, send_and_wait
from harness import ONLY_TICKS, frame, varint, wait_for

pytestmark = pytest.mark.plain

# Each of its bytes is compared with each byte of a name.
SLOW_GLOB = "*[" + "y" * 12_000 + "]"


@pytest.fixture
def clock(folder):
    return Clock(folder)


@pytest.fixture
def capped(start, clock):
    def start_capped(*arguments, mib=16, cpu_seconds=2, match="*"):
        daemon = start(*ONLY_TICKS, *arguments, match=match, env=clock.env)
        cap(daemon.process, mib, cpu_seconds)
        return daemon
    return start_capped


@pytest.fixture
def wordy(cgroups):
    """The glob for containers whose snapshot has a little over 1 MB."""
    deep = "/".join(["\x01" * 250] * 8)
    cgroups.make(*(f"{deep}/{i}" for i in range(90)))
    return "*/" * 8 + "*"


def expect_limit(pb, response, words):
    assert response.error.code == pb.Error.LIMIT_EXCEEDED and words in response.error.text


def settle(client):
    """The daemon has then seen the time, and done what was due."""
    client.status()
    return client.status()


def test_the_size_of_a_request(capped, connect, pb):
    client = connect(capped())
    request = pb.Request(snapshot={"selectors": ["x" * 1020] * 1023 + ["y" * 2040]})
    request.snapshot.selectors[-1] += "y" * (MIB - request.ByteSize())
    assert request.ByteSize() == MIB
    assert len(client.send(request).receive().snapshot.unmatched) == 1024

    client.socket.sendall(varint(MIB + 1))
    expect_limit(pb, client.receive(), "at most 1 MiB")
    assert client.receive() is None


def test_the_lists_in_a_request(capped, connect, pb):
    client = connect(capped())
    for limit, words, fields_for in [
        (1024, "1025 selectors", lambda n: {"selectors": [f"a{i}" for i in range(n)]}),
        (1024, "1025 pids", lambda n: {"pids": range(1 << 23, (1 << 23) + n)}),
        (1024, "1025 fields", lambda n: {"fields": ["CPU"] * n}),
        (12_288, "longer than 12288 bytes", lambda n: {"selectors": ["*" * n]}),
    ]:
        assert client.snapshot(**fields_for(limit)).HasField("snapshot")
        expect_limit(pb, client.snapshot(**fields_for(limit + 1)), words)
        if "pids" not in words:
            client.send(pb.Request(subscribe=fields_for(limit + 1)))
            expect_limit(pb, client.receive(), words)
    assert client.status().subscriptions == 0


def test_what_protobuf_c_would_unpack_without_bound(capped, connect, pb):
    client = connect(capped())
    for body in [b"\x12" + frame(b"\x0a\x00" * 500_000),  # empty selectors
                 b"\x12" + frame(b"\x12" + frame(b"\x01" * 1_000_000)),  # packed fields
                 b"\x78\x00" * 500_000,  # unknown ones
                 b"\x12\x00" * 500_000]:  # one body after another
        expect_limit(pb, client.send(body).receive(), "too many fields")
    assert client.status().clients


def test_the_time_for_a_request(capped, clock, connect, pb):
    daemon = capped()
    punctual, late, other = connect(daemon), connect(daemon), connect(daemon)
    request = frame(pb.Request(id=1, status={}))
    clock.stop()
    for sent in request[:1], request[1:2]:
        for client in punctual, late:
            send_and_wait(client.socket, sent)
        settle(other)
        clock.advance(2.499)

    settle(other)
    assert not is_readable(late.socket)
    punctual.socket.sendall(request[2:])
    assert punctual.receive().HasField("status")

    clock.advance(0.002)
    settle(other)
    error = late.receive().error
    assert error.code == pb.Error.TIMED_OUT and "within 5 s" in error.text
    assert late.receive() is None and punctual.status().clients


def test_a_whole_request_may_wait_for_its_turn(capped, wordy, clock, connect, pb):
    daemon = capped(match=wordy)
    client, other = connect(daemon), connect(daemon)
    request = frame(pb.Request(id=2, status={}))
    clock.stop()
    client.send(pb.Request(id=1, subscribe={})).receive()
    send_and_wait(client.socket, request[:1])
    settle(other)

    clock.advance(2)
    wait_for(lambda: settle(other) and is_readable(client.socket))
    send_and_wait(client.socket, request[1:])
    clock.advance(10)
    settle(other)
    assert next(r for r in iter(client.receive, None) if r.id != 1).HasField("status")


def test_the_time_for_matching(capped, cgroups, connect, pb):
    cgroups.make(*(f"{i}-" + "x" * 240 for i in range(300)))
    daemon = capped("--interval", "10m", cpu_seconds=7)
    client = connect(daemon)

    before = cpu_seconds_of(daemon.process)
    expect_limit(pb, client.snapshot(selectors=[cgroups.path(SLOW_GLOB)] * 80),
                 "take too long to match")
    assert cpu_seconds_of(daemon.process) - before > 4.9
    assert client.status().containers == 300


def test_ticks_go_on_during_one_slow_glob(capped, cgroups, connect, pb):
    cgroups.make(*(f"{i}-" + "x" * 240 for i in range(100)))
    client = connect(capped("--interval", "10ms", cpu_seconds=10))
    before = client.status().ticks
    client.send(pb.Request(snapshot={"selectors": [cgroups.path(SLOW_GLOB)]}),
                pb.Request(status={}))
    assert client.receive().snapshot.unmatched
    assert client.receive().status.ticks >= before + 10


def test_slow_globs_hold_up_only_each_other(capped, cgroups, connect, pb):
    cgroups.make(*(f"{i}-" + "x" * 240 for i in range(70)))
    daemon = capped("--interval", "10m", cpu_seconds=15)
    good, patient, *hogs = (connect(daemon) for _ in range(5))
    every, slow = cgroups.path("*"), cgroups.path(SLOW_GLOB)
    for hog in hogs:
        send_and_wait(hog.socket, frame(pb.Request(snapshot={"selectors": [every] + [slow] * 80})))
    settle(good)
    send_and_wait(patient.socket, frame(pb.Request(subscribe={"selectors": [every, slow]})))

    for selectors in [], [every]:
        assert len(good.snapshot(selectors=selectors).snapshot.containers) == 70
    assert not any(is_readable(hog.socket) for hog in hogs)

    for hog in hogs:
        hog.socket.shutdown(socket.SHUT_RDWR)
    answer = patient.receive().snapshot
    assert len(answer.containers) == 70 and answer.unmatched == [slow]


def test_subscriptions(capped, connect, pb):
    daemon = capped("--interval", "10m")
    many, late = connect(daemon), connect(daemon)
    many.send(*(pb.Request(id=i, subscribe={}) for i in range(64)))
    assert [many.receive().WhichOneof("body") for _ in range(64)] == ["snapshot"] * 64
    expect_limit(pb, late.send(pb.Request(subscribe={})).receive(), "its 64 subscriptions")

    many.send(pb.Request(id=64, cancel={"id": 0})).receive()
    assert late.send(pb.Request(subscribe={})).receive().HasField("snapshot")

    late.send(*(pb.Request(id=i, subscribe={"selectors": ["web"]}) for i in range(1, 66)))
    assert [late.receive().WhichOneof("body") for _ in range(64)] == ["snapshot"] * 64
    expect_limit(pb, late.receive(), "its 128 subscriptions")


def test_connections(capped, connect, pb):
    daemon = capped()
    first = connect(daemon)
    wait_for(lambda: first.status().clients == 1)
    second, *rest = [connect(daemon) for _ in range(255)]
    assert rest[-1].status().clients == first.status().clients == 256
    assert not is_readable(second.socket)

    assert connect(daemon).status().clients == 256
    expect_limit(pb, second.receive(), "closed to make room")
    assert second.receive() is None and first.status().clients == 256


def test_what_one_client_has_to_read(capped, wordy, cgroups, connect, pb):
    daemon = capped("--interval", "10m", match=wordy)
    other = connect(daemon)
    request = pb.Request(snapshot={"selectors": [cgroups.path("*/" * 8 + "1")], "fields": ["IO"]})
    size = len(frame(other.send(request).receive_bytes())) + 16
    in_kernel = 2 * int(Path("/proc/sys/net/core/wmem_default").read_text())

    connect(daemon).send(*[request] * ((256 << 10) // size), pb.Request(id=1, subscribe={}))
    wait_for(lambda: other.status().subscriptions == 1)

    n_requests = ((256 << 10) + in_kernel) // size + 2
    behind = connect(daemon).send(*[request] * n_requests, pb.Request(id=1, subscribe={}))
    assert {other.status().subscriptions for _ in range(2 * n_requests)} == {1}
    assert any(response.id == 1 for response in iter(behind.receive, None))


def test_the_time_to_read(capped, wordy, clock, connect, pb):
    daemon = capped(match=wordy)
    stalled, slow, subscriber, other = (connect(daemon) for _ in range(4))
    clock.stop()
    for client in stalled, slow, subscriber:
        client.send(pb.Request(**{"subscribe" if client is subscriber else "snapshot": {}}))
        wait_for(lambda: is_readable(client.socket))
    settle(other)

    clock.advance(29.999)
    settle(other)
    assert not is_closed(stalled.socket)
    slow.stream.read(400_000)
    settle(other)

    clock.advance(0.002)
    settle(other)
    assert [is_closed(c.socket) for c in (stalled, slow, subscriber)] == [True, False, False]


def test_what_all_clients_have_to_read(capped, wordy, connect, pb):
    daemon = capped(match=wordy, mib=100, cpu_seconds=5)
    subscriber, modest, good = (connect(daemon) for _ in range(3))

    # These two are idle longest. One has more than the kernel takes, but not an equal share.
    subscriber.send(pb.Request(subscribe={"interval_ns": 10**12}))
    modest.send(*[pb.Request(snapshot={"selectors": ["x" * 10_000]})] * 25)
    size = len(good.send(pb.Request(snapshot={})).receive_bytes())
    stalled = []
    while not stalled or not is_closed(stalled[0].socket):
        stalled.append(connect(daemon).send(pb.Request(snapshot={})))
        wait_for(lambda: is_readable(stalled[-1].socket), pause=0.001)
        good.status()

    # The kernel has the start of each.
    assert 64 * MIB // size - 1 <= len(stalled) <= 64 * MIB // (size - (256 << 10)) + 1
    assert not any(is_closed(client.socket) for client in stalled[2:])
    assert all(modest.receive().HasField("snapshot") for _ in range(25))
    assert subscriber.receive().HasField("snapshot")


def test_subscribers_wait_for_memory_and_only_those_that_stall_are_dropped(
        capped, wordy, clock, connect, pb):
    daemon = capped(match=wordy, mib=100, cpu_seconds=5)
    reader, other = connect(daemon), connect(daemon)
    clock.stop()
    size = len(reader.send(pb.Request(subscribe={})).receive_bytes())
    stalled = [connect(daemon).send(pb.Request(subscribe={})) for _ in range(56 * MIB // size)]
    wait_for(lambda: all(is_readable(client.socket) for client in stalled))

    def pass_a_second():
        ticks = other.status().ticks
        clock.advance(1)
        wait_for(lambda: other.status().ticks > ticks)
        return settle(other)

    for _ in range(4):
        assert pass_a_second().subscriptions == 1 + len(stalled)
    assert not is_readable(reader.socket)

    for _ in range(3):
        pass_a_second()
    assert reader.receive().snapshot.dropped >= 4
    n_kept = sum(not is_closed(client.socket) for client in stalled)
    assert 32 * MIB // size - 2 <= n_kept < len(stalled)


def test_subscribers_that_fill_the_budget_go_before_other_readers(capped, wordy, connect, pb):
    daemon = capped("--interval", "10m", match=wordy, mib=100, cpu_seconds=5)
    good = connect(daemon)

    def leave_unread(**request):
        client = connect(daemon).send(pb.Request(**request))
        wait_for(lambda: is_readable(client.socket), pause=0.001)
        good.status()
        return client

    subscribers = [leave_unread(subscribe={})]
    while not is_closed(subscribers[0].socket):
        subscribers.append(leave_unread(subscribe={}))
    readers = [leave_unread(snapshot={}) for _ in range(4)]
    assert [len(reader.receive().snapshot.containers) for reader in readers] == [90] * 4
    assert 1 < sum(is_closed(client.socket) for client in subscribers) < 8


def test_what_all_clients_have_sent(capped, clock, connect, pb):
    daemon = capped(mib=48)
    modest, *holders = [connect(daemon) for _ in range(34)]
    request = frame(pb.Request(snapshot={"selectors": ["x" * 10_000] * 12}))
    clock.stop()
    send_and_wait(modest.socket, request[:-1])
    for holder in holders[:32]:
        send_and_wait(holder.socket, varint(MIB) + bytes(MIB - 4096))
    assert not any(is_readable(holder.socket) for holder in holders)

    send_and_wait(holders[32].socket, varint(MIB) + bytes(MIB // 2))
    expect_limit(pb, holders[0].receive(), "over 32 MiB of requests")
    assert not any(is_readable(holder.socket) for holder in holders[1:])
    modest.socket.sendall(request[-1:])
    assert len(modest.receive().snapshot.unmatched) == 12


def test_subscriptions_count_among_what_all_have_sent(capped, connect, pb):
    daemon = capped("--interval", "10m", mib=48)
    subscribers = [connect(daemon) for _ in range(40)]
    for subscriber in subscribers:
        subscriber.send(pb.Request(subscribe={"selectors": ["x" * 10_000] * 100}))
        assert subscriber.receive().HasField("snapshot")
    expect_limit(pb, subscribers[0].receive(), "over 32 MiB of requests")
    assert 24 <= subscribers[-1].status().subscriptions <= 33
