# SPDX-License-Identifier: MIT
"""A subscriber that reconnects gets every count, and every exit, once."""
import contextlib
import select
import socket
import threading

import pytest

from fault_rig import SECOND, FaultRig
from harness import ONLY_TICKS, Workload, counter, faults, wait_for
from test_watch import assert_deltas_add_up, watcher


class Relay:
    """Stands in front of a daemon's socket, and can lose what the daemon sends."""

    def __init__(self, daemon):
        self.target, self.socket = daemon.socket, daemon.socket + "2"
        self.log_file = daemon.log_file
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(self.socket)
        self.listener.listen()
        self.is_broken = self.is_over = False
        self.breaks = 0
        self.thread = threading.Thread(target=self.run)
        self.thread.start()

    def run(self):
        while not self.is_over:
            if select.select([self.listener], [], [], 0.02)[0]:
                with self.listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as daemon:
                    daemon.connect(self.target)
                    with contextlib.suppress(ConnectionError):
                        self.copy({client: daemon, daemon: client})

    def copy(self, peers):
        while not self.is_broken and not self.is_over:
            for source in select.select(peers, [], [], 0.02)[0]:
                if not (data := source.recv(65536)):
                    return
                peers[source].sendall(data)
        self.breaks += 1

    @contextlib.contextmanager
    def broken(self):
        before, self.is_broken = self.breaks, True
        wait_for(lambda: self.breaks > before)
        yield
        self.is_broken = False

    def stop(self):
        self.is_over = True
        self.thread.join()
        self.listener.close()


@pytest.fixture
def watch(cleanup):
    return watcher(cleanup)


def work(cgroups, **counts):
    for name, n in counts.items():
        Workload("join", cgroups.folder(name), "faults", n).finish()


def assert_once(watching, cgroups, name, n, exits):
    records = watching.records(cgroups.path(name))
    assert_deltas_add_up(records)
    assert sum(counter(record)["delta"] for record in records) == pytest.approx(n, abs=60)
    assert sum(record.get("exited", False) for record in records) == exits
    waited_ns = 0
    for runqueue in (record["runqueue"] for record in records if "runqueue" in record):
        waited_ns += runqueue["delta_ns"]
        assert waited_ns == runqueue["total_ns"]
        assert runqueue["delta_ns"] == sum(s["delta_ns"] for s in runqueue.get("shares", []))


def assert_windows_join(snapshots):
    for before, after in zip(snapshots, snapshots[1:]):
        assert after["host"]["window_ns"] == after["monotonic_ns"] - before["monotonic_ns"]


# With the long interval, the daemon has no tick at or after the subscriber's last snapshot.
@pytest.mark.parametrize("interval", ["20ms", "1m"])
def test_a_broken_connection_loses_and_doubles_nothing(start, cgroups, own, watch, engine,
                                                       interval):
    cgroups.make("a", "b", "c", "early")
    daemon = start("--engine", engine, "--interval", interval)
    relay = own(Relay(daemon))
    work(cgroups, a=3000, b=1000, c=1000)
    watching = watch(relay, "--json")
    wait_for(watching.snapshots)
    cgroups.remove("early")
    if interval == "20ms":
        watching.wait_for_exit_of(cgroups.path("early"))

    with relay.broken():
        work(cgroups, b=2000, c=4000)
        cgroups.remove("c")
        cgroups.make("brief")
        daemon.containers()
        work(cgroups, brief=500)
        cgroups.remove("brief")
    watching.wait_for_exit_of(cgroups.path("c"))
    work(cgroups, b=4000)
    total = faults(daemon.one(cgroups.path("b")))
    daemon.stop()
    wait_for(lambda: faults(watching.records(cgroups.path("b"))[-1]) == total)

    for name, n, exits in (("a", 3000, 0), ("b", 7000, 0), ("c", 5000, 1), ("brief", 500, 1),
                           ("early", 0, 1)):
        assert_once(watching, cgroups, name, n, exits)
    assert_windows_join(watching.snapshots())
    assert "cgperf: reconnected" in watching.messages()


def test_a_restart_loses_and_doubles_nothing(start, cgroups, watch, engine):
    cgroups.make("a", "b", "c", "gap")
    arguments = "--engine", engine, "--interval", "1m"
    daemon = start(*arguments)
    work(cgroups, a=3000, b=1000, c=1000, gap=500)
    watching = watch(daemon, "--json")
    wait_for(watching.snapshots)
    work(cgroups, b=2000, c=4000)
    cgroups.remove("c")
    daemon.stop()

    cgroups.remove("gap")
    daemon = start(*arguments)
    work(cgroups, b=4000)
    watching.wait_for_exit_of(cgroups.path("gap"))
    total = faults(daemon.one(cgroups.path("b")))
    daemon.stop()
    wait_for(lambda: faults(watching.records(cgroups.path("b"))[-1]) == total)

    for name, n, exits in ("a", 3000, 0), ("b", 7000, 0), ("c", 5000, 1), ("gap", 500, 1):
        assert_once(watching, cgroups, name, n, exits)
        assert len({record["since_ns"] for record in watching.records(cgroups.path(name))}) == 1
    assert_windows_join(watching.snapshots())
    assert not any("dropped_exits" in snapshot for snapshot in watching.snapshots())


def test_after_a_kill_totals_start_over_and_no_exit_is_skipped(start, cgroups, watch):
    cgroups.make("a", "before", "after")
    daemon = start("--interval", "20ms")
    watching = watch(daemon, "--json").wait_for_more()
    cgroups.remove("before")
    watching.wait_for_exit_of(cgroups.path("before"))
    with watching.paused():
        daemon.process.kill()
        daemon.process.wait()
        daemon = start("--interval", "20ms")
        work(cgroups, after=1000)
        cgroups.remove("after")
        daemon.containers()
    watching.wait_for_exit_of(cgroups.path("after"))
    assert_once(watching, cgroups, "after", 1000, 1)
    assert "totals have started over" in watching.log.read_text()


def test_a_step_of_the_wall_clock_in_a_break_changes_nothing(folder, cgroups, cleanup, pb, own,
                                                             watch):
    rig = FaultRig(folder, cgroups, cleanup, pb)
    cgroups.make("lxc/a", "lxc/0", "lxc/1")
    rig.launch().wait_until_serving()
    relay = own(Relay(rig.daemon))
    watching = watch(relay, "--json").wait_for_more()
    for i, step_s in enumerate([-3600, 7200]):
        with relay.broken():
            rig.control.wall_shift_ns += step_s * SECOND
            work(cgroups, **{"lxc/a": 1000, f"lxc/{i}": 2000})
            cgroups.remove(f"lxc/{i}")
        watching.wait_for_exit_of(cgroups.path(f"lxc/{i}"))
    watching.wait_for_more().end()

    for name, exits in ("lxc/a", 0), ("lxc/0", 1), ("lxc/1", 1):
        assert_once(watching, cgroups, name, 2000, exits)
    assert watching.messages().count("cgperf: reconnected") == 2
    assert_windows_join(watching.snapshots())


def test_a_stopping_daemon_sends_its_last_counts_and_exits(start, cgroups, watch):
    cgroups.make("b", "c")
    daemon = start("--interval", "1m")
    watching = watch(daemon, "--json")
    wait_for(watching.snapshots)
    work(cgroups, b=2000, c=4000)
    cgroups.remove("c")
    daemon.stop()
    wait_for(watching.messages)

    assert len(watching.snapshots()) == 2 and "dropped" not in watching.snapshots()[1]
    assert_once(watching, cgroups, "b", 2000, 0)
    assert_once(watching, cgroups, "c", 4000, 1)


def resumed(pb, client, snapshot, **changes):
    resume = pb.Resume(**{"since_ns": snapshot.host.since_ns, "exits": snapshot.exits,
                          "monotonic_ns": snapshot.monotonic_ns, **changes})
    request = pb.Request(subscribe=pb.SubscribeRequest(resume=resume, interval_ns=3600 * SECOND))
    return client.send(request).receive().snapshot


def test_the_daemon_starts_windows_at_the_tick_and_sends_later_exits(start, cgroups, connect, pb):
    cgroups.make("a", "before", "after")
    daemon = start("--interval", "100ms")
    work(cgroups, a=1000)
    cgroups.remove("before")
    first = connect(daemon).send(pb.Request(subscribe=pb.SubscribeRequest()))
    last = first.receive().snapshot
    ticks = daemon.status()["ticks"]
    wait_for(lambda: daemon.status()["ticks"] > ticks)
    work(cgroups, a=2000)
    cgroups.remove("after")

    def summary(snapshot):
        return {each.id.rsplit("/", 1)[1]: each.exited or round(
            next(c.delta for c in each.counters if c.event == "page-faults"), -3)
            for each in snapshot.containers}

    assert last.exits == 1
    assert summary(resumed(pb, connect(daemon), last)) == {"a": 2000, "after": True}
    assert summary(resumed(pb, connect(daemon), last, since_ns=1)) == {
        "a": 3000, "before": True, "after": True}
    assert summary(resumed(pb, connect(daemon), last, monotonic_ns=2**64 - 1,
                           exits=2**64 - 1)) == {"a": 0}


@pytest.mark.slow
def test_exits_that_were_forgotten_in_a_break_are_counted(start, cgroups, connect, pb):
    daemon = start(*ONLY_TICKS)
    client = connect(daemon).send(pb.Request(subscribe=pb.SubscribeRequest()))
    last = client.receive().snapshot
    client.close()
    names = list(map(str, range(1030)))
    cgroups.make(*names)
    wait_for(lambda: daemon.status()["containers"] == len(names))
    for name in names:
        cgroups.remove(name)
    wait_for(lambda: len(daemon.stat("--exited", "--fields", "counters")["containers"]) == 1024)
    snapshot = resumed(pb, connect(daemon), last)
    assert (len(snapshot.containers), snapshot.dropped_exits) == (1024, 6)
