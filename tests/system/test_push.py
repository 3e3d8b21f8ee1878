"""Subscriptions, on the socket."""
import collections
import socket
import time

import pytest

from harness import ALL_MOUNTS, ONLY_TICKS, wait_for

N = 20_000


def about(count):
    return pytest.approx(count, rel=0.01)


class Subscriber:
    """Checks every snapshot against the one before: windows join, and deltas add up to totals."""

    def __init__(self, client, **fields):
        self.client = client.send(client.pb.Request(id=1, subscribe=fields))
        self.sums = collections.Counter()
        self.ends = {}
        self.faults = {}
        self.exits = []
        self.dropped = 0
        self.next()

    def check(self, container, now_ns):
        key = (container.cgroup, container.since_ns)
        if key in self.ends and not container.exited:
            assert now_ns - container.window_ns == self.ends[key]
        self.ends[key] = now_ns

        for counter in container.counters:
            self.sums[key, counter.event] += counter.delta
            assert not counter.HasField("total") or self.sums[key, counter.event] == counter.total
            if counter.event == "page-faults" and counter.HasField("total"):
                self.faults[container.cgroup] = counter.total
        if container.exited:
            self.exits.append(container.cgroup)

    def next(self):
        response = self.client.receive()
        assert (response.id, response.done, response.WhichOneof("body")) == (1, False, "snapshot")
        self.last = response.snapshot
        self.dropped += self.last.dropped
        for container in (self.last.host, *self.last.containers):
            self.check(container, self.last.monotonic_ns)
        return self.last

    def catch_up(self, daemon):
        """Reads to the end of a window that began after now."""
        now_ns = daemon.stat("--fields", "tasks")["monotonic_ns"]
        while self.next().monotonic_ns - self.last.host.window_ns < now_ns:
            pass


def test_deltas_add_up_exactly_while_others_ask(start, cgroups, workload, connect, engine):
    cgroups.make("a")
    daemon = start("--engine", engine, "--interval", "10ms")
    workload("join", cgroups.folder("a"), "faults", N).finish()
    subscribers = [Subscriber(connect(daemon)), Subscriber(connect(daemon), interval_ns=35_000_000)]
    other = connect(daemon)

    job = workload("join", cgroups.folder("a"), "faults", 10 * N)
    while job.process.poll() is None:
        other.snapshot()
    (final,) = other.snapshot().snapshot.containers
    for subscriber in subscribers:
        subscriber.catch_up(daemon)
        (total,) = (c.total for c in final.counters if c.event == "page-faults")
        assert subscriber.faults[final.cgroup] == total == about(11 * N)


def test_subscriptions_ride_on_ticks(start, connect):
    daemon = start("--interval", "50ms")
    each, some = Subscriber(connect(daemon)), Subscriber(connect(daemon), interval_ns=200_000_000)
    instants = [some.next().monotonic_ns for _ in range(4)]
    assert all(b - a >= 175e6 for a, b in zip(instants, instants[1:]))

    ticks = set()
    while each.last.monotonic_ns < instants[-1]:
        ticks.add(each.next().monotonic_ns)
    # A tick that comes very late and the next, on time, make one snapshot.
    assert len(ticks & set(instants)) >= 2


def test_the_first_snapshot_waits_for_no_tick(start, cgroups, connect):
    cgroups.make("a", "b")
    subscriber = Subscriber(connect(start("--interval", "10m")), fields=["CPU"],
                            selectors=[cgroups.path("a"), "nothing"])
    (container,) = subscriber.last.containers
    assert container.id == cgroups.path("a") and not container.counters
    assert subscriber.last.unmatched == ["nothing"]


def test_a_container_that_exits_is_pushed_once_more(start, cgroups, workload, connect, engine):
    cgroups.make("gone-before")
    daemon = start("--engine", engine, "--interval", "20ms")
    cgroups.remove("gone-before")
    daemon.stat()
    cgroups.make("a", mounts=ALL_MOUNTS)
    subscriber = Subscriber(connect(daemon))
    workload(*cgroups.join_everywhere("a"), "faults", N).finish()

    # Its hierarchies go one by one, with snapshots in between.
    for mount in reversed(ALL_MOUNTS):
        workload("rmdir", cgroups.folder("a", mount)).finish()
        subscriber.catch_up(daemon)
    subscriber.catch_up(daemon)
    assert subscriber.exits == [cgroups.path("a")] and not subscriber.last.containers
    assert subscriber.faults[cgroups.path("a")] == about(N)


def test_a_container_that_lives_between_two_snapshots(start, cgroups, workload, connect, engine):
    daemon = start("--engine", engine, "--interval", "2s")
    subscriber = Subscriber(connect(daemon), selectors=[cgroups.path("brief*")])
    for name in ("brief", "unselected"):
        cgroups.make(name)
        daemon.stat("--fields", "tasks")
        workload("join", cgroups.folder(name), "faults", N).finish()
        cgroups.remove(name)

    while not subscriber.exits:
        subscriber.next()
    assert subscriber.exits == [cgroups.path("brief")]
    assert subscriber.faults[cgroups.path("brief")] == about(N)


def test_one_that_falls_behind_is_told_and_loses_no_counts(start, cgroups, workload, connect, bpf):
    cgroups.make("a", "leaves", *(f"{i}-" + "x" * 200 for i in range(200)))
    daemon = start("--engine", bpf, "--interval", "10ms", *ONLY_TICKS)
    subscriber, other = Subscriber(connect(daemon), fields=["COUNTERS"]), connect(daemon)

    def ticks_pass():
        ticks = other.status().ticks
        wait_for(lambda: other.status().ticks > ticks + 50)

    ticks_pass()
    workload("join", cgroups.folder("a"), "faults", N,
             "join", cgroups.folder("leaves"), "faults", 2 * N).finish()
    cgroups.remove("leaves")

    # So many others exit that the daemon forgets that one, and 100 of these.
    passing = [f"passing{i}" for i in range(1024 + 100)]
    cgroups.make(*passing)
    other.snapshot(fields=["TASKS"])
    for name in passing:
        cgroups.remove(name)
    ticks_pass()

    dropped_exits = 0
    while cgroups.path("leaves") not in subscriber.exits:
        dropped_exits += subscriber.next().dropped_exits
    subscriber.catch_up(daemon)
    assert subscriber.dropped >= 25 and dropped_exits == 100
    assert len(subscriber.exits) == len(set(subscriber.exits)) == 1 + 1024
    assert subscriber.faults[cgroups.path("a")] == about(N)
    assert subscriber.faults[cgroups.path("leaves")] == about(2 * N)


def test_64_subscribers_to_everything_leave_room_for_others(start, cgroups, connect):
    cgroups.make(*(f"c{i}" for i in range(100)))
    daemon = start("--interval", "200ms")
    subscribers = [Subscriber(connect(daemon), fields=["COUNTERS"]) for _ in range(64)]

    watched = daemon.cgperf("watch", "--json", "--count", "2", cgroups.path("c7"))
    assert watched.returncode == 0 and watched.stdout.count(cgroups.path("c7")) >= 2
    assert len(daemon.containers()) == 100
    for subscriber in subscribers:
        assert len(subscriber.next().containers) == 100


def test_requests_that_wait_together_share_a_snapshot(start, cgroups, connect, pb):
    cgroups.make("a")
    daemon = start()
    clients = [connect(daemon) for _ in range(20)]
    wait_for(lambda: clients[0].status().clients == 20)
    with daemon.paused():
        for number, client in enumerate(clients):
            client.send(pb.Request(id=number, snapshot={}))
        asked_ns = time.monotonic_ns()

    responses = [client.receive() for client in clients]
    assert [response.id for response in responses] == list(range(20))
    (instant_ns,) = {response.snapshot.monotonic_ns for response in responses}
    assert instant_ns > asked_ns


def test_cancel_and_other_requests_on_the_same_connection(start, connect, pb):
    client = connect(start("--interval", "10ms"))
    client.send(pb.Request(id=1, subscribe={}), pb.Request(id=2, subscribe={}))

    def until(request_id):
        return next(r for r in iter(client.receive, None) if r.id == request_id and r.done)

    client.send(pb.Request(id=3, status={}))
    assert until(3).status.subscriptions == 2
    client.send(pb.Request(id=4, cancel={"id": 1}))
    assert until(1).WhichOneof("body") is None
    assert client.receive() == pb.Response(id=4, done=True)
    assert {client.receive().id for _ in range(5)} == {2}

    client.send(pb.Request(id=5, cancel={"id": 1}), pb.Request(id=2, subscribe={}),
                b"\x08\x06\x22\x02\x10\x63", pb.Request(id=7, status={}))
    assert [until(i).error.code for i in (5, 2, 6)] == [pb.Error.BAD_REQUEST] * 3
    assert until(7).status.subscriptions == 1


def test_subscriptions_end_with_their_client(start, connect, pb):
    daemon = start("--interval", "10m")
    many, late = connect(daemon), connect(daemon)
    many.send(*(pb.Request(id=i, subscribe={}) for i in range(64)))
    assert [many.receive().WhichOneof("body") for _ in range(64)] == ["snapshot"] * 64

    many.socket.shutdown(socket.SHUT_WR)
    assert late.status().subscriptions == 64
    many.close()
    wait_for(lambda: late.status().subscriptions == 0)
    assert Subscriber(late).last.HasField("host")


def test_a_subscriber_may_stop_sending_and_is_not_evicted(start, connect):
    daemon = start("--interval", "200ms")
    subscriber = Subscriber(connect(daemon))
    subscriber.client.socket.shutdown(socket.SHUT_WR)
    assert [connect(daemon) for _ in range(300)][-1].status().subscriptions == 1
    subscriber.catch_up(daemon)


def test_a_subscriber_that_is_always_owed_a_snapshot_can_cancel(start, cgroups, connect):
    """Each snapshot fills the daemon's queue for the client, and the next is due at once."""
    cgroups.make(*(f"{i}-" + "x" * 200 for i in range(1000)))
    client = connect(start("--interval", "10ms"))
    client.send(client.pb.Request(id=1, subscribe={}))
    client.receive_bytes()
    client.send(client.pb.Request(id=2, cancel={"id": 1}))
    assert any(client.receive().done for _ in range(10))
