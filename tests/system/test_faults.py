# SPDX-License-Identifier: MIT
"""Kills, stops, clock jumps, and a lack of memory or descriptors: no wrong number, no lost norm."""
import collections
import contextlib
import os
import re
import resource
import signal
import subprocess
import time

import pytest

from clients import dial
from fault_rig import FAULTS, SECOND, TRACED, new_rig, page_faults
from harness import wait_for

many_starts = pytest.mark.plain
rig = pytest.fixture(new_rig, name="rig")


def get(rig, path):
    with rig.http() as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


def await_evaluations(rig, n):
    goal = rig.status().detector.looks + n
    wait_for(lambda: rig.status().detector.looks >= goal, pause=0.005)


@many_starts
def test_a_kill_at_any_moment_leaves_nothing_in_the_way_of_the_next_start(rig):
    rig.start("--engine", "perf")
    rig.await_health()
    rig.stop()
    life = rig.control.allocations

    # Moments are counted in allocations. Most are made as it starts, loads and saves.
    for moment in range(1, life, life // 12):
        rig.restore_norms()
        rig.control.fatal_allocation = moment
        process = rig.launch("--engine", "perf").process
        wait_for(lambda: rig.advance_clocks(30) or process.poll(), pause=0.005)
        assert process.returncode == -signal.SIGKILL
        rig.check_norms()

    rig.control.fatal_allocation = 0
    rig.start()
    rig.recover()
    rig.stop()


def save_under_strace(rig, *options):
    """Traces what the last save does in the state folder. Returns the exit status."""
    rig.restore_norms()
    daemon = rig.start("--engine", "perf", "--detect-interval", "1m", "--history", "off",
                       env=TRACED)
    wait_for(lambda: rig.status().detector.looks, pause=0.005)
    paths = [rig.norms.parent, rig.norms, rig.norms.with_suffix(".new")]
    with subprocess.Popen(["strace", "-f", "-o", rig.folder / "trace", *(f"-P{p}" for p in paths),
                           *options, "-p", str(daemon.process.pid)],
                          stderr=subprocess.PIPE, text=True) as strace:
        assert "attached" in strace.stderr.readline()
        daemon.process.terminate()
        return daemon.process.wait(timeout=60)


@many_starts
def test_a_kill_at_each_system_call_of_saving_leaves_the_old_norms_or_the_new(rig):
    assert save_under_strace(rig) == 0
    trace = (rig.folder / "trace").read_text()
    thread = re.search(r"^(\d+) +rename", trace, re.M)[1]
    calls = re.findall(rf"^{thread} +(\w+)\(", trace, re.M)
    new = rig.norms.read_text()
    assert new != rig.NORMS and calls.count("fsync") == 2

    seen, found = collections.Counter(), []
    for call in calls:
        seen[call] += 1
        status = save_under_strace(rig, f"--inject={call}:signal=KILL:when={seen[call]}")
        assert status == -signal.SIGKILL
        found.append(rig.norms.read_text())

    # The kill comes before the call has its effect.
    n_old = next(i for i, call in enumerate(calls) if call.startswith("rename")) + 1
    assert found == [rig.NORMS] * n_old + [new] * (len(calls) - n_old)
    assert [path.name for path in rig.norms.parent.glob("norms*")] == ["norms"]


@pytest.mark.plain  # The sanitizers have an allocator of their own.
def test_a_failed_allocation_ends_the_daemon_and_leaves_the_norms_whole(rig):
    daemon = rig.start("--engine", "perf", "--listen", "0")
    rig.await_health()
    with rig.http() as connection:
        address = connection.host, connection.port
    resource.prlimit(daemon.process.pid, resource.RLIMIT_CORE, (0, 0))
    resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (1, 1))

    # The heap can no longer grow, and each of these unfinished requests takes some of it.
    with contextlib.suppress(ConnectionError):
        for _ in range(256):
            dial(rig.cleanup, address,
                 b"GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + b"0" * 60_000)
    assert daemon.process.wait(timeout=60) == -signal.SIGABRT
    assert daemon.log().endswith(": out of memory\n")
    rig.check_norms()

    rig.start()
    rig.recover()
    rig.stop()


class Subscriber:
    """Checks that windows join, and that deltas add up to totals."""

    def __init__(self, rig):
        self.rig = rig
        self.client = rig.cleanup.enter_context(rig.connect())
        self.client.send(rig.pb.Request(id=1, subscribe={}))
        self.sums = collections.Counter()
        self.pushes = [self.client.receive().snapshot]

    def read_until(self, totals):
        """Returns the last snapshot."""
        while True:
            last, push = self.pushes[-1], self.client.receive().snapshot
            self.pushes.append(push)
            assert push.host.window_ns == push.monotonic_ns - last.monotonic_ns
            for each in push.containers:
                self.sums[each.cgroup] += page_faults(each).delta
                assert self.sums[each.cgroup] == page_faults(each).total
            if self.sums == totals:
                return push


def totals(snapshot):
    return {each.cgroup: page_faults(each).total for each in snapshot.containers}


def test_a_stop_for_a_minute(rig, engine):
    """The minute passes on the daemon's clocks alone, unless $CGPERF_REAL_MINUTE is set."""
    daemon = rig.start("--engine", engine, "--listen", "0")
    rig.await_health()
    subscriber = Subscriber(rig)
    rig.work_in(rig.steady)
    since_ns, log = rig.snapshot().containers[0].since_ns, daemon.log()

    with daemon.paused(), rig.connect() as waiting:
        waiting.send(rig.pb.Request(snapshot={"window_ns": 50 * SECOND}))
        newborn = rig.add_docker()
        rig.work_in(rig.steady, newborn)
        if "CGPERF_REAL_MINUTE" in os.environ:
            time.sleep(60)
        else:
            rig.advance_clocks(60)
        daemon.process.send_signal(signal.SIGCONT)
        first = waiting.receive().snapshot

    found = {rig.relative(each.cgroup): each for each in first.containers}
    steady = found[rig.steady]
    assert steady.since_ns == since_ns and steady.window_ns >= 60 * SECOND
    assert page_faults(steady).total == pytest.approx(2 * FAULTS, rel=0.03)
    assert page_faults(steady).delta >= FAULTS and page_faults(steady).coverage == 1
    assert 0 < steady.cpus * steady.window_ns <= max(rig.kernels_cpu_ns(rig.steady)) * 1.01
    # The perf engine can count it only from when it is seen, and says so.
    rig.check(first)
    assert (page_faults(found[newborn]).total >= FAULTS) == (engine == "bpf")

    subscriber.read_until(totals(first))
    assert get(rig, "/healthz") == "ok\n"
    await_evaluations(rig, 2)
    assert daemon.log() == log and rig.status().failed_ticks == 0
    rig.stop()


@pytest.mark.parametrize("jump_s", [-400 * 86400, 400 * 86400])
def test_a_jump_of_the_wall_clock_moves_only_wall_times(rig, jump_s):
    rig.start("--listen", "0")
    rig.await_health()
    subscriber = Subscriber(rig)
    rig.work_in(rig.steady)
    before = rig.snapshot(window_ns=1)

    rig.control.wall_shift_ns += jump_s * SECOND
    newborn = rig.add_docker()
    rig.work_in(rig.steady, newborn)
    await_evaluations(rig, 2)
    with rig.connect() as client:
        after = client.snapshot(window_ns=1).snapshot

    elapsed_ns = after.monotonic_ns - before.monotonic_ns
    assert after.time_ns - before.time_ns - elapsed_ns == pytest.approx(jump_s * SECOND, abs=SECOND)
    found = {rig.relative(each.cgroup): each for each in after.containers}
    assert found[rig.steady].since_ns == before.containers[0].since_ns
    assert page_faults(found[rig.steady]).total == pytest.approx(2 * FAULTS, rel=0.03)
    assert all(each.window_ns <= elapsed_ns for each in found.values())

    subscriber.read_until(totals(after))
    assert get(rig, "/healthz") == "ok\n"
    assert "\ncgperf_daemon_healthy 1\n" in get(rig, "/metrics")
    assert rig.status().last_success_ns == pytest.approx(rig.wall_ns(), abs=30 * SECOND)
    rig.restore_norms()
    rig.stop()
    assert rig.norms.read_text() != rig.NORMS


@many_starts
def test_each_limit_on_descriptors_at_the_start(rig, engine):
    """It refuses, or gives less, until it has enough."""
    refusals = 0
    for limit in range(4, 4096):
        daemon = rig.launch("--engine", engine, "--events", "page-faults",
                            wrapper=["prlimit", f"--nofile={limit}"])
        if not rig.has_started():
            assert re.search("Too many open files|ulimit -n", daemon.log())
            rig.check_norms()
            refusals += 1
            continue
        rig.work_in(rig.steady)
        (steady,) = rig.snapshot().containers
        rig.stop()
        if page_faults(steady).total >= FAULTS and steady.usage.HasField("cpu_ns"):
            break
    assert refusals and limit < 64 + 8 * os.cpu_count()


def open_descriptors(daemon):
    return {int(fd) for fd in os.listdir(f"/proc/{daemon.process.pid}/fd")}


def test_descriptors_run_out_while_it_runs(rig, workload, engine):
    sleeper = workload("say", "in", "wait").expect("in")
    daemon = rig.start("--engine", engine)
    rig.recover()
    client = rig.cleanup.enter_context(rig.connect())
    client.status()
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    reasons = set()

    def leave_free(n):
        used = open_descriptors(daemon)
        free = [fd for fd in range(len(used) + n + 1) if fd not in used]
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (free[n], limits[1]))

    for n_free in range(6):
        leave_free(n_free)
        rig.restore_norms()
        newborn = rig.add_docker()
        rig.work_in(rig.steady, newborn)
        rig.advance_clocks(301)
        snapshot = client.snapshot().snapshot
        rig.check(snapshot)
        assert rig.steady in [rig.relative(each.cgroup) for each in snapshot.containers]
        reasons |= {each.value for c in snapshot.containers for each in c.usage.missing}
        (tree,) = client.snapshot(pids=[sleeper.process.pid]).snapshot.containers
        assert tree.usage.tasks == 1 or not tree.usage.HasField("tasks")

        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, limits)
        rig.recover()
        rig.check_norms()
    assert rig.pb.NO_DESCRIPTORS in reasons
    rig.stop()


def test_norms_are_saved_at_the_exit_though_clients_hold_every_descriptor(rig):
    daemon = rig.start("--engine", "perf", "--detect-interval", "1m")
    wait_for(lambda: rig.status().detector.looks)
    for _ in range(16):  # which fill any gap
        rig.cleanup.enter_context(rig.connect()).status()
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE,
                     (len(open_descriptors(daemon)),) * 2)
    rig.stop()
    assert rig.norms.read_text() != rig.NORMS
