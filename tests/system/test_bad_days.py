# SPDX-License-Identifier: MIT
"""Kills, stops, jumps of the clock and a lack of descriptors: no wrong number, and no lost norm."""
import collections
import os
import re
import resource
import signal
import subprocess
import time

import pytest

from faulty import FAULTS, SECOND, TRACED, new_day, page_faults
from harness import wait_for

many_starts = pytest.mark.plain
day = pytest.fixture(new_day, name="day")


def get(day, path):
    with day.http() as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


def await_looks(day, n):
    goal = day.status().detector.looks + n
    wait_for(lambda: day.status().detector.looks >= goal, pause=0.005)


@many_starts
def test_a_kill_at_any_moment_leaves_nothing_in_the_way_of_the_next_start(day):
    day.start("--engine", "perf")
    day.await_health()
    day.stop()
    life = day.panel.allocations

    # Moments are counted in allocations. Most are made as it starts, loads and saves.
    for moment in range(1, life, life // 12):
        day.restore_norms()
        day.panel.fatal_allocation = moment
        process = day.launch("--engine", "perf").process
        wait_for(lambda: day.let_pass(30) or process.poll(), pause=0.005)
        assert process.returncode == -signal.SIGKILL
        day.check_norms()

    day.panel.fatal_allocation = 0
    day.start()
    day.recover()
    day.stop()


def save_under_strace(day, *options):
    """Traces what the last save does in the state folder. Returns the exit status."""
    day.restore_norms()
    daemon = day.start("--engine", "perf", "--detect-interval", "1m", env=TRACED)
    wait_for(lambda: day.status().detector.looks, pause=0.005)
    paths = [day.norms.parent, day.norms, day.norms.with_suffix(".new")]
    with subprocess.Popen(["strace", "-f", "-o", day.folder / "trace", *(f"-P{p}" for p in paths),
                           *options, "-p", str(daemon.process.pid)],
                          stderr=subprocess.PIPE, text=True) as strace:
        assert "attached" in strace.stderr.readline()
        daemon.process.terminate()
        return daemon.process.wait(timeout=60)


@many_starts
def test_a_kill_at_each_system_call_of_saving_leaves_the_old_norms_or_the_new(day):
    assert save_under_strace(day) == 0
    calls = re.findall(r"^\d+ +(\w+)\(", (day.folder / "trace").read_text(), re.M)
    new = day.norms.read_text()
    assert new != day.NORMS and calls.count("fsync") == 2

    seen, found = collections.Counter(), []
    for call in calls:
        seen[call] += 1
        status = save_under_strace(day, f"--inject={call}:signal=KILL:when={seen[call]}")
        assert status == -signal.SIGKILL
        found.append(day.norms.read_text())

    # The kill comes before the call has its effect.
    n_old = next(i for i, call in enumerate(calls) if call.startswith("rename")) + 1
    assert found == [day.NORMS] * n_old + [new] * (len(calls) - n_old)
    assert os.listdir(day.norms.parent) == ["norms"]


class Subscriber:
    """Checks that windows join, and that deltas add up to totals."""

    def __init__(self, day):
        self.day = day
        self.client = day.cleanup.enter_context(day.connect())
        self.client.send(day.pb.Request(id=1, subscribe={}))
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


def test_a_stop_for_a_minute(day, engine):
    """The minute passes on the daemon's clocks alone, unless $CGPERF_REAL_MINUTE is set."""
    daemon = day.start("--engine", engine, "--listen", "0")
    day.await_health()
    subscriber = Subscriber(day)
    day.work_in(day.steady)
    since_ns, log = day.snapshot().containers[0].since_ns, daemon.log()

    with daemon.paused(), day.connect() as patient:
        patient.send(day.pb.Request(snapshot={"window_ns": 50 * SECOND}))
        newborn = day.add_docker()
        day.work_in(day.steady, newborn)
        if "CGPERF_REAL_MINUTE" in os.environ:
            time.sleep(60)
        else:
            day.let_pass(60)
        daemon.process.send_signal(signal.SIGCONT)
        first = patient.receive().snapshot

    found = {day.relative(each.cgroup): each for each in first.containers}
    steady = found[day.steady]
    assert steady.since_ns == since_ns and steady.window_ns >= 60 * SECOND
    assert page_faults(steady).total == pytest.approx(2 * FAULTS, rel=0.03)
    assert page_faults(steady).delta >= FAULTS and page_faults(steady).coverage == 1
    assert 0 < steady.cpus * steady.window_ns <= max(day.kernels_cpu_ns(day.steady)) * 1.01
    # The perf engine can count it only from when it is seen, and says so.
    day.check(first)
    assert (page_faults(found[newborn]).total >= FAULTS) == (engine == "bpf")

    subscriber.read_until(totals(first))
    assert get(day, "/healthz") == "ok\n"
    await_looks(day, 2)
    assert daemon.log() == log and day.status().failed_ticks == 0
    day.stop()


@pytest.mark.parametrize("jump_s", [-400 * 86400, 400 * 86400])
def test_a_jump_of_the_wall_clock_moves_only_wall_times(day, jump_s):
    day.start("--listen", "0")
    day.await_health()
    subscriber = Subscriber(day)
    day.work_in(day.steady)
    before = day.snapshot(window_ns=1)

    day.panel.wall_shift_ns += jump_s * SECOND
    newborn = day.add_docker()
    day.work_in(day.steady, newborn)
    await_looks(day, 2)
    with day.connect() as client:
        after = client.snapshot(window_ns=1).snapshot

    elapsed_ns = after.monotonic_ns - before.monotonic_ns
    assert after.time_ns - before.time_ns - elapsed_ns == pytest.approx(jump_s * SECOND, abs=SECOND)
    found = {day.relative(each.cgroup): each for each in after.containers}
    assert found[day.steady].since_ns == before.containers[0].since_ns
    assert page_faults(found[day.steady]).total == pytest.approx(2 * FAULTS, rel=0.03)
    assert all(each.window_ns <= elapsed_ns for each in found.values())

    subscriber.read_until(totals(after))
    assert get(day, "/healthz") == "ok\n"
    assert "\ncgperf_daemon_healthy 1\n" in get(day, "/metrics")
    assert day.status().last_success_ns == pytest.approx(day.wall_ns(), abs=30 * SECOND)
    day.restore_norms()
    day.stop()
    assert day.norms.read_text() != day.NORMS


@many_starts
def test_each_limit_on_descriptors_at_the_start(day, engine):
    """It refuses, or gives less, until it has enough."""
    refusals = 0
    for limit in range(4, 4096):
        daemon = day.launch("--engine", engine, "--events", "page-faults",
                            wrapper=["prlimit", f"--nofile={limit}"])
        if not day.comes_up():
            assert re.search("Too many open files|ulimit -n", daemon.log())
            day.check_norms()
            refusals += 1
            continue
        day.work_in(day.steady)
        (steady,) = day.snapshot().containers
        day.stop()
        if page_faults(steady).total >= FAULTS and steady.usage.HasField("cpu_ns"):
            break
    assert refusals and limit < 64 + 8 * os.cpu_count()


def open_descriptors(daemon):
    return {int(fd) for fd in os.listdir(f"/proc/{daemon.process.pid}/fd")}


def test_descriptors_run_out_while_it_runs(day, workload, engine):
    sleeper = workload("say", "in", "wait").expect("in")
    daemon = day.start("--engine", engine)
    day.recover()
    client = day.cleanup.enter_context(day.connect())
    client.status()
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    reasons = set()

    def leave_free(n):
        used = open_descriptors(daemon)
        free = [fd for fd in range(len(used) + n + 1) if fd not in used]
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (free[n], limits[1]))

    for n_free in range(6):
        leave_free(n_free)
        day.restore_norms()
        newborn = day.add_docker()
        day.work_in(day.steady, newborn)
        day.let_pass(301)
        snapshot = client.snapshot().snapshot
        day.check(snapshot)
        assert day.steady in [day.relative(each.cgroup) for each in snapshot.containers]
        reasons |= {each.value for c in snapshot.containers for each in c.usage.missing}
        (tree,) = client.snapshot(pids=[sleeper.process.pid]).snapshot.containers
        assert tree.usage.tasks == 1 or not tree.usage.HasField("tasks")

        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, limits)
        day.recover()
        day.check_norms()
    assert day.pb.NO_DESCRIPTORS in reasons
    day.stop()


def test_norms_are_saved_at_the_exit_though_clients_hold_every_descriptor(day):
    daemon = day.start("--engine", "perf", "--detect-interval", "1m")
    wait_for(lambda: day.status().detector.looks)
    for _ in range(16):  # which fill any gap
        day.cleanup.enter_context(day.connect()).status()
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE,
                     (len(open_descriptors(daemon)),) * 2)
    day.stop()
    assert day.norms.read_text() != day.NORMS
