# SPDX-License-Identifier: MIT
"""What the bpf engine's ticks leave alone, and that the figures are right without it."""
import contextlib
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from harness import MOUNTS, ONLY_TICKS, counter, faults, wait_for

CPUS = sorted(os.sched_getaffinity(0))
N = 50_000


def pass_ticks(client, n):
    ticks = client.status().ticks
    wait_for(lambda: client.status().ticks >= ticks + n)


@contextlib.contextmanager
def traced(daemon, folder, calls):
    """Gives a function that returns the main thread's system calls so far."""
    trace = folder / "trace"
    with subprocess.Popen(["strace", "-y", "-s0", "-e", f"trace={calls}", "-o", trace,
                           "-p", str(daemon.process.pid)], stderr=subprocess.PIPE) as strace:
        try:
            assert b"attached" in strace.stderr.readline()
            yield trace.read_text
        finally:
            strace.terminate()


def make_and_join(cgroups, name):
    cgroups.make_everywhere(name)
    return cgroups.join_everywhere(name)


def schedstat(task):
    return [int(word) for word in Path(f"/proc/{task.process.pid}/schedstat").read_text().split()]


def ran_ns(task):
    return schedstat(task)[0]


def test_a_tick_opens_no_file_and_reads_no_cgroup(start, cgroups, workload, connect, folder, bpf):
    workload(*make_and_join(cgroups, "a"), "say", "in", "pulse", "1000,1000").expect("in")
    daemon = start("--interval", "20ms", *ONLY_TICKS)
    client, subscriber = connect(daemon), connect(daemon)
    subscriber.send(client.pb.Request(
        subscribe=client.pb.SubscribeRequest(fields=["COUNTERS", "RUNQUEUE"]))).receive()

    with traced(daemon, folder, "open,openat,pread64,read,bpf") as calls:
        ran = [subscriber.receive().snapshot.containers[0].runqueue.ran_ns for _ in range(20)]
        wait_for(lambda: calls().count("BPF_PROG_TEST_RUN") > 20)
    assert sum(ran) > 0
    assert cgroups.root not in calls() and not re.search(r"^open", calls(), re.M)


def test_the_detector_reads_only_those_that_run_for_more_than_a_trifle(start, cgroups, workload,
                                                                       connect, folder, bpf):
    light = workload(*make_and_join(cgroups, "light"), "say", "in", "wait", "say", "ran",
                     "wait").expect("in")
    workload(*make_and_join(cgroups, "busy"), "say", "in", "pulse", "5000,5000").expect("in")
    daemon = start("--interval", "100ms", "--detect-interval", "1s")
    client = connect(daemon)

    def pass_looks(n):
        looks = client.status().detector.looks
        wait_for(lambda: client.status().detector.looks >= looks + n)

    # Beside the time that it has been idle, a moment of running or waiting is a trifle.
    pass_looks(4)
    before = schedstat(light)
    with traced(daemon, folder, "openat,pread64") as calls:
        light.resume().expect("ran")
        pass_looks(2)
    ran, waited, _ = (now - was for now, was in zip(schedstat(light), before))
    if ran > 2e6 or waited > 20e6:
        pytest.skip("the machine is too busy for a container to stay light")
    assert "/busy/" in calls() and "/light/" not in calls()


def test_cpus_is_the_kernels_cpu_time(start, cgroups, workload, connect, bpf):
    daemon = start()
    tasks = [workload(*make_and_join(cgroups, name), "say", "in", "wait", *steps, "say", "done",
                      "wait").expect("in")
             for name, steps in (("a", ("spin", 300)), ("b", ("faults", N, "spin", 100)))]
    client = connect(daemon)

    def cpu_ns():
        rows = client.snapshot(fields=["CPU"], window_ns=600 * 10**9).snapshot.containers
        return [row.cpus * row.window_ns for row in sorted(rows, key=lambda row: row.id)]

    before, kernel_before = cpu_ns(), list(map(ran_ns, tasks))
    for task in tasks:
        task.resume()
    for task in tasks:
        task.expect("done")
    for task, was, now, kernel_was in zip(tasks, before, cpu_ns(), kernel_before):
        assert now - was == pytest.approx(ran_ns(task) - kernel_was, rel=0.01)


def test_the_host_uses_no_less_than_its_containers(start, cgroups, workload, connect, engine):
    """Tasks that run between the kernel's timer ticks escape /proc/stat."""
    for i in range(30):
        workload(*make_and_join(cgroups, str(i)), "say", "in", "pulse", "100,20000").expect("in")
    daemon = start("--engine", engine, "--interval", "100ms")
    client = connect(daemon)
    client.send(client.pb.Request(subscribe=client.pb.SubscribeRequest(fields=["CPU"]))).receive()

    snapshots = [client.receive().snapshot for _ in range(10)]
    for snapshot in snapshots:
        assert snapshot.host.cpus + 1e-9 >= sum(c.cpus for c in snapshot.containers) > 0
        usage = snapshot.host.usage
        assert usage.cpu_ns == usage.cpu_user_ns + usage.cpu_system_ns
    for field in "cpu_user_ns", "cpu_system_ns":
        totals = [getattr(snapshot.host.usage, field) for snapshot in snapshots]
        assert totals == sorted(totals)


@pytest.mark.skipif(len(CPUS) < 2, reason="it needs two CPUs")
def test_a_cpu_without_containers_is_not_interrupted_and_still_counts_for_the_host(
        start, cgroups, workload, connect, folder, bpf):
    own, other = CPUS[0], CPUS[-1]
    cgroups.make("a")
    daemon = start("--interval", "50ms", "--events", "page-faults,cpu-clock",
                   wrapper=["taskset", "-c", str(own)])
    client = connect(daemon)

    def interrupted_share(*steps):
        task = workload(*steps, "pin", other, "say", "in", "wait", "faults", N, "say", "done",
                        "pulse", "2000,500").expect("in")
        with traced(daemon, folder, "bpf") as calls:
            pass_ticks(client, 2)
            before = daemon.stat()
            task.resume().expect("done")
            pass_ticks(client, 20)
            after = daemon.stat()
        task.stop()

        assert faults(after["host"]) - faults(before["host"]) >= N
        clock_ns = [counter(each["host"], "cpu-clock")["total"] for each in (before, after)]
        assert clock_ns[1] - clock_ns[0] == pytest.approx(
            os.cpu_count() * (after["monotonic_ns"] - before["monotonic_ns"]), rel=0.1)
        on = re.findall(r"flags=BPF_F_TEST_RUN_ON_CPU, cpu=(\d+)", calls())
        return on.count(str(other)) / on.count(str(own))

    # It is interrupted if many tasks wait there, in case some are containers'.
    assert interrupted_share() < 0.2
    assert interrupted_share("join", cgroups.folder("a")) > 0.5


@pytest.mark.skipif(len(CPUS) < 2, reason="it needs two CPUs")
def test_a_container_that_starves_behind_the_host_shows_its_waiting(start, cgroups, workload,
                                                                    connect, bpf):
    """The host's tasks take turns on its CPU, and it hardly gets one."""
    cgroups.make("a")
    victim = workload("join", cgroups.folder("a"), "pin", CPUS[-1], "say", "in", "spin",
                      60_000).expect("in")
    client = connect(start(*ONLY_TICKS, wrapper=["taskset", "-c", str(CPUS[0])]))
    for _ in range(2):
        hog = workload("pin", CPUS[-1], "say", "in", "spin", 60_000).expect("in")
        os.setpriority(os.PRIO_PROCESS, hog.process.pid, -10)
    os.sched_setscheduler(victim.process.pid, os.SCHED_IDLE, os.sched_param(0))

    def waited_and_passed_ns():
        snapshot = client.snapshot(fields=["RUNQUEUE"]).snapshot
        return snapshot.containers[0].runqueue.total_ns, snapshot.monotonic_ns

    for _ in range(5):
        waited, began = waited_and_passed_ns()
        time.sleep(0.3)
        now, ended = waited_and_passed_ns()
        assert now - waited > (ended - began) / 2


@pytest.mark.skipif(len(CPUS) < 2, reason="it needs two CPUs")
def test_a_running_task_is_counted_once_another_has_moved_it(start, cgroups, workload, connect,
                                                             bpf):
    """As a real-time task it is not switched out, and its CPU has never run a container."""
    cgroups.make("a")
    client = connect(start(*ONLY_TICKS, "--runqueue", "off", "--events", "task-clock",
                           wrapper=["taskset", "-c", str(CPUS[0])]))
    task = workload("pin", CPUS[-1], "say", "in", "spin", 3000).expect("in")
    os.sched_setscheduler(task.process.pid, os.SCHED_FIFO, os.sched_param(1))
    Path(cgroups.folder("a"), "cgroup.procs").write_text(str(task.process.pid))

    def counted_and_ran_ns():
        row, = client.snapshot(fields=["COUNTERS"]).snapshot.containers
        return row.counters[0].total, ran_ns(task)

    counted, ran = counted_and_ran_ns()
    time.sleep(0.3)
    now_counted, now_ran = counted_and_ran_ns()
    assert now_counted - counted > (now_ran - ran) / 2 > 0


@pytest.mark.skipif("v2" not in MOUNTS, reason="only v2 has statistics to flush")
def test_a_parents_cpu_time_is_read_before_that_of_many_children(start, cgroups, connect, folder):
    for i in range(70):
        cgroups.make_everywhere(f"pod/c{i}")
    daemon = start("--interval", "10m", *ONLY_TICKS, match="pod/*")
    client = connect(daemon)
    with traced(daemon, folder, "pread64") as calls:
        assert len(client.snapshot(fields=["CPU"]).snapshot.containers) == 70
    read = re.findall(rf"<{cgroups.folder('pod', MOUNTS['v2'])}(\S*)/cpu.stat>", calls())
    assert read[0] == "" and len(set(read)) == 71


@pytest.mark.skipif(len(CPUS) < 2, reason="it needs two CPUs")
def test_a_snapshot_tells_on_which_cpus_each_container_ran(start, cgroups, workload, connect, bpf):
    cgroups.make("first", "last", "idle")
    daemon = start("--interval", "50ms")
    for name, cpu, steps in (("first", CPUS[0], ("pulse", "500,500")),
                             ("last", CPUS[-1], ("spin", 60_000))):
        workload("pin", cpu, "join", cgroups.folder(name), "say", "in", *steps).expect("in")
    pass_ticks(connect(daemon), 2)

    rows = daemon.containers("--window", "1s")
    cores = daemon.status()["topology"]["cores"]
    assert "placement" not in rows[cgroups.path("idle")]
    for name, cpu in ("first", CPUS[0]), ("last", CPUS[-1]):
        placement = rows[cgroups.path(name)]["placement"]
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        assert placement["cpus"] == str(cpu)
        assert placement["cores"] == 1 << cores.index(siblings.read_text().strip()) % 64
