# SPDX-License-Identifier: MIT
"""Containers that are gone before the daemon looks, as a subscriber gets them."""
import collections
import contextlib
import os
import time
import uuid

import pytest

from harness import ALL_MOUNTS, COUNTING, wait_for

# A workload touches a few pages of its own between joining a cgroup and its exit.
STRAY_FAULTS = 20
POD = "kubepods/pod0f1e2d3c-0f1e-2d3c-4b5a-0f1e2d3c4b5a"

Truth = collections.namedtuple("Truth", "cgroup faults least_cpu_ns most_cpu_ns")


class Subscriber:
    """Gathers the exits. Reading up to a last one of its own shows that no more are coming."""

    def __init__(self, client, cgroups, **fields):
        self.client = client.send(client.pb.Request(id=1, subscribe=fields))
        self.cgroups, self.exits, self.shares, self.dropped_exits = cgroups, [], [], 0
        self.next()

    def next(self):
        snapshot = self.client.receive().snapshot
        self.dropped_exits += snapshot.dropped_exits
        self.exits += [c for c in snapshot.containers if c.exited]
        self.shares += [(c.cgroup, share) for c in snapshot.containers
                        for share in c.runqueue.shares]

    def finish(self, daemon):
        self.cgroups.make("lxc/last")
        daemon.one(self.cgroups.path("lxc/last"), "--fields", "tasks")
        self.cgroups.remove("lxc/last")
        while not any(c.cgroup == self.cgroups.path("lxc/last") for c in self.exits):
            self.next()
        return [c for c in self.exits if c.cgroup != self.cgroups.path("lxc/last")]


@pytest.fixture
def subscribe(start, cgroups, connect):
    def start_and_subscribe(engine, *arguments, match=None, **fields):
        os.makedirs(cgroups.folder("lxc"), exist_ok=True)
        daemon = start("--engine", engine, "--interval", "100ms", *arguments, match=match)
        return daemon, Subscriber(connect(daemon), cgroups, **fields)
    return start_and_subscribe


@pytest.fixture
def live(cgroups, workload):
    """Makes containers that work side by side, and removes each when its process has exited."""
    def run(faults_by_name, spin_ms=1, life_s=0.0):
        began_ns, running, truths = time.monotonic_ns(), [], {}
        for name, n in faults_by_name.items():
            cgroups.make(name)
            running.append((name, n, os.stat(cgroups.folder(name)).st_ino, workload(
                "faults", 1, "join", cgroups.folder(name), "faults", n, "spin", spin_ms)))
        time.sleep(life_s)
        for name, n, cgroup_id, process in running:
            process.finish()
            os.rmdir(cgroups.folder(name))
            truths[cgroup_id] = Truth(cgroups.path(name), n, spin_ms * 0.9e6,
                                      time.monotonic_ns() - began_ns)
        return truths
    return run


def faults_of(container):
    return next(c.total for c in container.counters if c.event == "page-faults")


def assert_exact(exits, truths):
    assert sorted(c.cgroup_id for c in exits) == sorted(truths)
    for container in exits:
        truth = truths[container.cgroup_id]
        assert container.cgroup == truth.cgroup
        assert 0 <= faults_of(container) - truth.faults <= STRAY_FAULTS
        assert truth.least_cpu_ns <= container.usage.cpu_ns <= truth.most_cpu_ns


@pytest.mark.parametrize("count, together, life_s, is_stopped", [
    (35, 7, 0.05, True), (300, 3, 0, False), (60, 10, 0.05, False)])
def test_each_is_sent_once_with_its_counts(subscribe, live, bpf, count, together, life_s,
                                           is_stopped):
    daemon, subscriber = subscribe(bpf, match="job*")
    truths = {}
    with daemon.paused() if is_stopped else contextlib.nullcontext():
        for first in range(0, count, together):
            truths |= live({f"job{i}": 200 + i * 37 % 301 for i in range(first, first + together)},
                           life_s=life_s)
        # This outlasts the time for which a cgroup that nobody claims keeps its slot.
        time.sleep(2 if is_stopped else 0)
    assert_exact(subscriber.finish(daemon), truths)
    assert subscriber.dropped_exits == 0


def test_a_name_that_is_used_in_turn_gives_a_container_each_time(subscribe, live, cgroups, bpf):
    daemon, subscriber = subscribe(bpf)
    truths = {}
    with daemon.paused():
        for n in (100, 200, 300):
            truths |= live({"lxc/cron": n})
        cgroups.make("lxc/cron")
    exits = subscriber.finish(daemon)
    assert_exact(exits, truths)
    assert {c.id for c in exits} == {daemon.one("cron")["id"]} == {"cron"}


def test_one_below_a_brief_parent_is_known_and_trusted_as_any_other(subscribe, live, cgroups, bpf):
    daemon, subscriber = subscribe(bpf)
    name = 2 * uuid.uuid4().hex
    with daemon.paused():
        truths = live({f"{POD}/{name}": 100, f"lxc/outer/docker/{name}": 300})
        outer_id = os.stat(cgroups.folder("lxc/outer")).st_ino
        cgroups.remove("kubepods")
        cgroups.remove("lxc/outer")
    exits = {c.id: c for c in subscriber.finish(daemon)}

    outer, nested = exits.pop("outer"), exits[cgroups.path(f"lxc/outer/docker/{name}")]
    assert_exact(exits.values(), truths)
    assert exits[name].runtime == "kubernetes" and not exits[name].parent
    assert (nested.parent, nested.tenant) == ("outer", cgroups.path("lxc/outer"))
    assert outer.cgroup_id == outer_id and faults_of(outer) == faults_of(nested)
    assert subscriber.dropped_exits == 0


def test_one_that_is_half_removed_when_the_daemon_looks_is_one(subscribe, cgroups, engine):
    daemon, subscriber = subscribe(engine)
    with daemon.paused():
        cgroups.make("lxc/a", mounts=ALL_MOUNTS)
        os.rmdir(cgroups.folder("lxc/a"))
    daemon.stat("--fields", "tasks")
    cgroups.remove("lxc/a")
    assert len(subscriber.finish(daemon)) + subscriber.dropped_exits == 1


def test_cpu_time_is_not_doubled_if_the_directory_that_counts_comes_late(subscribe, cgroups,
                                                                         workload, bpf):
    if ALL_MOUNTS == [COUNTING]:
        pytest.skip("needs several hierarchies")
    daemon, subscriber = subscribe(bpf)
    cgroups.make("lxc/a", mounts=set(ALL_MOUNTS) - {COUNTING})
    daemon.one("a")
    with daemon.paused():
        cgroups.make("lxc/a")
        task = workload(*cgroups.join_everywhere("lxc/a"), "spin", 100, "say", "done",
                        "wait").expect("done")
    cpu_ns = daemon.one("a")["usage"]["cpu_ns"]
    with daemon.paused():
        task.finish()
        cgroups.remove("lxc/a")
    (last,) = subscriber.finish(daemon)
    assert last.usage.cpu_ns == pytest.approx(cpu_ns, rel=0.2)


def test_waiting_behind_one_is_charged_to_it(subscribe, cgroups, workload, bpf):
    cpu = min(os.sched_getaffinity(0))
    daemon, subscriber = subscribe(bpf)
    cgroups.make("lxc/victim")
    victim = workload("pin", cpu, "join", cgroups.folder("lxc/victim"), "say", "in",
                      "spin", 60_000).expect("in")
    if "runqueue" not in daemon.one("victim"):
        pytest.skip("this kernel cannot have its waits measured")
    with daemon.paused():
        cgroups.make("lxc/hog")
        workload("pin", cpu, "join", cgroups.folder("lxc/hog"), "spin", 100).finish()
        cgroups.remove("lxc/hog")
    victim.stop()

    (hog,) = subscriber.finish(daemon)
    waited_ns = sum(share.delta_ns for cgroup, share in subscriber.shares
                    if cgroup == cgroups.path("lxc/victim") and share.id == "hog")
    assert waited_ns == pytest.approx(hog.usage.cpu_ns, rel=0.2)


def come_and_go(cgroups, names):
    for name in names:
        os.mkdir(cgroups.folder(name))
        os.rmdir(cgroups.folder(name))


def test_the_perf_engine_counts_those_that_it_never_saw(subscribe, cgroups):
    daemon, subscriber = subscribe("perf")
    with daemon.paused():
        come_and_go(cgroups, ["lxc/a", "lxc/b", "lxc/a", "lxc/stays", "no-container"])
        cgroups.make("lxc/stays")
    assert not subscriber.finish(daemon) and subscriber.dropped_exits == 4


def test_a_daemon_that_races_with_them_loses_and_doubles_none(subscribe, cgroups, engine):
    daemon, subscriber = subscribe(engine, fields=["COUNTERS"])
    come_and_go(cgroups, (f"lxc/{i % 3}" for i in range(600)))
    exits = subscriber.finish(daemon)
    assert len({c.cgroup_id for c in exits}) == len(exits) == 600 - subscriber.dropped_exits
    assert engine == "perf" or subscriber.dropped_exits == 0


@pytest.mark.slow
def test_a_subscriber_that_is_served_every_10_s_loses_none(subscribe, cgroups, bpf):
    daemon, subscriber = subscribe(bpf, "--detect", "off", interval_ns=10**10)
    come_and_go(cgroups, (f"lxc/{i}" for i in range(4000)))
    assert len({c.id for c in subscriber.finish(daemon)}) == 4000
    assert subscriber.dropped_exits == 0
    wait_for(lambda: len(daemon.containers("--exited", "--fields", "tasks")) == 1024, pause=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("parent, count", [("lxc", 8192 + 100), ("lxc/tenant/lxc", 1500)])
def test_those_beyond_a_limit_are_counted(subscribe, cgroups, bpf, parent, count):
    cgroups.make(parent)
    daemon, subscriber = subscribe(bpf, fields=["COUNTERS"])
    with daemon.paused():
        come_and_go(cgroups, (f"{parent}/{i}" for i in range(count)))
    deadline = time.monotonic() + 30
    while len(subscriber.exits) + subscriber.dropped_exits < count:
        assert time.monotonic() < deadline
        subscriber.next()
    assert len(subscriber.finish(daemon)) + subscriber.dropped_exits == count
    assert subscriber.dropped_exits >= 100
