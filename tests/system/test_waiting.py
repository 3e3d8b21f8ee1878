# SPDX-License-Identifier: MIT
"""Waiting for a CPU and its shares, against the kernel's own figures in /proc/PID/schedstat."""
import collections
import os
import signal
import time
from pathlib import Path

import pytest

from harness import MOUNTS, wait_for

CPUS = sorted(os.sched_getaffinity(0))
CPU = CPUS[-1]
FOR_EVER = ("spin", 60_000)
BRIEFLY = ("pulse", "30,300")
MS = 1_000_000

Times = collections.namedtuple("Times", "ran waited waits")


def times_of(task):
    threads = Path(f"/proc/{task.process.pid}/task").iterdir()
    rows = [map(int, (thread / "schedstat").read_text().split()) for thread in threads]
    return Times(*map(sum, zip(*rows)))


def halt(*tasks):
    """Stops them, so that their figures stand still."""
    for task in tasks:
        task.process.send_signal(signal.SIGSTOP)
    for task in tasks:
        threads = list(Path(f"/proc/{task.process.pid}/task").iterdir())
        wait_for(lambda: all("State:\tT" in (each / "status").read_text() for each in threads))


def shares_of(runqueue):
    """By cause, or by a neighbour's last name. Checks what holds for every window."""
    amounts = [share["delta_ns"] for share in runqueue.get("shares", [])]
    assert sum(amounts) == runqueue["delta_ns"] and all(amounts)
    assert amounts == sorted(amounts, reverse=True)
    return collections.Counter({share.get("id", share["cause"]).rsplit("/", 1)[-1]:
                                share["delta_ns"] for share in runqueue.get("shares", [])})


class Stage:
    """Tasks in containers. They are held until run(), so a container's total is that of the run."""

    def __init__(self, cgroups, workload, start):
        self.cgroups, self.workload, self.start = cgroups, workload, start
        self.tasks, self.times, self.rows = {}, {}, {}

    def add(self, name, *steps, cpu=CPU):
        if not os.path.exists(self.cgroups.folder(name)):
            self.cgroups.make_everywhere(name)
        task = self.workload(*self.cgroups.join_everywhere(name),
                             *(("pin", cpu) if cpu is not None else ()),
                             "say", "in", "wait", *steps).expect("in")
        halt(task)
        self.tasks[name] = task.resume()
        return task

    def set(self, name, v1_file, v1_value, v2_file, v2_value):
        file = self.cgroups.file(name, "cpu", v1_file, v2_file)
        if not file.exists():
            pytest.skip("the cpu controller is not available")
        file.write_text(str(v1_value if "cpu" in MOUNTS else v2_value))

    def limit(self, name, percent):
        self.set(name, "cpu.cfs_quota_us", percent * 1000, "cpu.max", percent * 1000)

    def begin(self, *arguments, **options):
        self.daemon = self.start("--engine", "bpf", "--interval", "200ms", *arguments, **options)
        self.before = {name: times_of(task) for name, task in self.tasks.items()}
        for task in self.tasks.values():
            task.process.send_signal(signal.SIGCONT)

    def read(self):
        snapshot = self.daemon.stat("--fields", "runqueue", "--window", "10m", "--exited")
        self.host = snapshot["host"]["runqueue"]
        self.rows = {row["cgroup"].removeprefix(self.cgroups.root + "/"): row["runqueue"]
                     for row in snapshot["containers"]}

    def end(self):
        halt(*self.tasks.values())
        for name, task in self.tasks.items():
            self.times[name] = Times(*(a - b for a, b in zip(times_of(task), self.before[name])))
        self.read()

    def run(self, *arguments, seconds=1.5, **options):
        self.begin(*arguments, **options)
        time.sleep(seconds)
        self.end()

    def check_sum(self, name, *members, more_ns=0):
        """Returns the container's shares, as parts of its waiting."""
        runqueue = self.rows[name]
        waited_ns = sum(self.times[member].waited for member in members or [name]) + more_ns
        shares = shares_of(runqueue)
        assert runqueue["total_ns"] == runqueue["delta_ns"] == pytest.approx(waited_ns, rel=0.02)
        assert shares["UNKNOWN"] < 0.05 * waited_ns
        return collections.Counter({cause: ns / waited_ns for cause, ns in shares.items()})


@pytest.fixture
def stage(bpf, cgroups, workload, start):
    if not os.path.exists("/proc/self/schedstat"):
        pytest.skip("the kernel does not keep the time that tasks wait")
    return Stage(cgroups, workload, start)


def check_behind_each_for_its_time(stage, victim, *neighbours):
    """Time that a hypervisor takes is in no task's CPU time, so all are scaled up to cover it."""
    shares = stage.check_sum(victim)
    ran_ns = sum(stage.times[name].ran for name in neighbours)
    behind = sum(shares[name] for name in neighbours)
    assert behind + shares["OUTSIDE_LOAD"] > 0.98
    for name in neighbours:
        assert shares[name] == pytest.approx(behind * stage.times[name].ran / ran_ns, abs=0.02)
    return shares


def test_a_victim_waits_behind_each_neighbour_for_that_ones_cpu_time(stage):
    stage.add("victim", *FOR_EVER)
    stage.add("hog", *FOR_EVER)
    stage.add("brief", *BRIEFLY)
    stage.run()
    shares = check_behind_each_for_its_time(stage, "victim", "hog", "brief")
    assert 0 < shares["brief"] < shares["hog"] / 2
    for name, runqueue in stage.rows.items():
        stage.check_sum(name)
        assert runqueue["waits"] == pytest.approx(stage.times[name].waits, rel=0.02, abs=2)
        assert 0 < runqueue["p50_ns"] <= runqueue["p99_ns"]
    victim, brief = stage.rows["victim"], stage.rows["brief"]
    assert victim["preempted_waits"] > 0.9 * victim["waits"]
    assert brief["preempted_waits"] < 0.5 * brief["waits"]
    assert victim["ran_ns"] >= 0.98 * stage.times["victim"].ran


def test_a_wait_through_thousands_of_switches_is_divided_too(stage):
    stage.add("victim", *FOR_EVER)
    stage.set("victim", "cpu.shares", 10, "cpu.weight", 1)
    stage.add("hog", *FOR_EVER)
    stage.add("brief", "threads", 3, "pulse", "10,20")
    stage.run(seconds=4)
    assert stage.times["brief"].waits > 512 * stage.times["victim"].waits / 8
    check_behind_each_for_its_time(stage, "victim", "hog", "brief")


def test_many_threads_that_migrate(stage):
    allowed = set(CPUS[-2:])
    for name, steps in (("victim", ("threads", 12, "pulse", "700,900")),
                        ("other", ("threads", 5, "pulse", "3000,2000"))):
        os.sched_setaffinity(stage.add(name, *steps, cpu=None).process.pid, allowed)
    stage.run()
    shares = stage.check_sum("victim")
    stage.check_sum("other")
    assert shares["OWN_LOAD"] > 0 and shares["other"] > 0


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_the_wait_before_a_migration_goes_to_who_had_the_old_cpu(stage):
    victim = stage.add("victim", *FOR_EVER)
    stage.set("victim", "cpu.shares", 2, "cpu.weight", 1)
    stage.add("here", *FOR_EVER)
    stage.add("there", *FOR_EVER, cpu=CPUS[0])
    stage.begin("--interval", "60s")
    spent = collections.Counter()
    for name, cpu, seconds in [("here", CPU, 0.15), ("there", CPUS[0], 0.05)] * 6:
        began = time.monotonic()
        os.sched_setaffinity(victim.process.pid, {cpu})
        time.sleep(seconds)
        spent[name] += time.monotonic() - began
    for name in ("here", "there"):
        halt(stage.tasks[name])
    stage.end()
    shares = stage.check_sum("victim")
    assert shares["here"] / (shares["here"] + shares["there"]) == pytest.approx(
        spent["here"] / spent.total(), abs=0.1)


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_a_sleep_is_no_wait_even_where_the_kernel_counts_it_as_one(stage):
    """Linux 6.12 began to leave sleepers queued for a while, and counts one that is then moved."""
    victim = stage.add("victim", "pulse", "5000,200000")
    for cpu in CPUS[0], CPU:
        # Only a task with rivals in its own cgroup of the cpu controller is left queued.
        stage.workload(*stage.cgroups.join_everywhere("victim"), "pin", cpu, "say", "in",
                       *FOR_EVER).expect("in")
    stage.begin()
    began = time.monotonic()
    while time.monotonic() < began + 3:
        for cpu in CPUS[0], CPU:
            os.sched_setaffinity(victim.process.pid, {cpu})
            time.sleep(0.0005)
    stage.end()
    assert shares_of(stage.rows["victim"])["OWN_LOAD"] < 750 * MS


def test_brief_processes_and_child_cgroups_count_for_their_container(stage):
    stage.add("victim", "pulse", "500,500")
    stage.add("victim/child", *FOR_EVER)
    build = stage.add("victim/build", "forks", 200, "wait")
    stage.add("hog", *FOR_EVER)
    stage.begin()
    forked_ns = int(build.process.stdout.readline())
    stage.end()
    shares = stage.check_sum("victim", "victim", "victim/child", "victim/build", more_ns=forked_ns)
    assert set(shares) <= {"hog", "OWN_LOAD", "OUTSIDE_LOAD", "IDLE_CPU", "UNKNOWN"}
    assert shares["hog"] > 0.1 and shares["OWN_LOAD"] > 0.1


def test_what_is_a_neighbour_to_a_nested_container_is_its_parents_own_load(stage, cgroups):
    stage.add("outer/a", *FOR_EVER)
    stage.add("outer/b", *FOR_EVER)
    stage.run("--match", cgroups.path("outer/*"), seconds=0.5)
    inner, outer = stage.check_sum("outer/a"), stage.check_sum("outer", "outer/a", "outer/b")
    assert inner["b"] > 0 and inner["b"] + inner["OUTSIDE_LOAD"] > 0.98
    assert outer["OWN_LOAD"] > 0 and outer["OWN_LOAD"] + outer["OUTSIDE_LOAD"] > 0.98


@pytest.mark.parametrize("limited, cause", [("pod/victim", "OWN_QUOTA"), ("pod", "ANCESTOR_QUOTA")])
@pytest.mark.parametrize("steps", [FOR_EVER, ("threads", 8, *FOR_EVER),
                                   ("threads", 4, "pulse", "500,2000")],
                         ids=["spinning", "threads", "waking"])
def test_throttled_time_goes_to_no_neighbour(stage, cgroups, limited, cause, steps):
    stage.add("pod/victim", *steps)
    stage.add("pod2/hog", *FOR_EVER)
    stage.limit(limited, 10)
    stage.run(match="*/*")
    shares = stage.check_sum("pod/victim")

    # With equal weights, the hog gets about as much as the victim while that is not throttled.
    # Each of the victim's threads waits for it.
    threads = steps[1] if steps[0] == "threads" else 1
    victim = stage.times["pod/victim"]
    assert shares["hog"] * victim.waited < 2 * threads * victim.ran
    assert shares[cause] > 0.5 and not shares[({"OWN_QUOTA", "ANCESTOR_QUOTA"} - {cause}).pop()]
    assert not {"OWN_QUOTA", "ANCESTOR_QUOTA"} & set(shares_of(stage.host))


def test_a_quota_is_charged_what_the_kernel_says_and_not_to_the_host(stage):
    stage.add("victim", *FOR_EVER)
    stage.limit("victim", 20)
    stage.run()
    throttled_ns = stage.daemon.one(stage.cgroups.path("victim"))["usage"]["cpu_throttled_ns"]
    stage.check_sum("victim")
    assert shares_of(stage.rows["victim"])["OWN_QUOTA"] == pytest.approx(throttled_ns, rel=0.02)
    assert shares_of(stage.host)["IDLE_CPU"] < throttled_ns / 4


def make_real_time(task, priority):
    try:
        os.sched_setscheduler(task.process.pid, os.SCHED_FIFO, os.sched_param(priority))
    except PermissionError:
        pytest.skip("real-time scheduling is not allowed here")


@pytest.mark.skipif(len(CPUS) < 2, reason="needs a CPU for the test itself")
@pytest.mark.parametrize("is_real_time", [False, True])
def test_a_task_that_has_not_run_yet_shows(stage, cgroups, workload, is_real_time):
    """They are in no cgroup of the cpu controller, which would need a real-time budget."""
    cgroups.make("victim", "hog")
    daemon = stage.start("--engine", "bpf")
    victim, hog = (workload("join", cgroups.folder(name), "pin", CPU, "say", "in", "wait",
                            "spin", 800).expect("in") for name in ("victim", "hog"))
    make_real_time(hog, 2)
    if is_real_time:
        make_real_time(victim, 1)
    before = times_of(victim)
    hog.resume()
    time.sleep(0.05)
    victim.resume()
    time.sleep(0.3)
    runqueue = daemon.one(cgroups.path("victim"), "--window", "10m")["runqueue"]
    if times_of(victim).waits != before.waits:
        pytest.skip("the kernel let the victim run")
    assert shares_of(runqueue)["hog"] > 250 * MS


def test_the_percentiles_are_those_of_single_waits(stage):
    """Each wait is the rest of a period of the quota."""
    stage.add("victim", *FOR_EVER)
    stage.limit("victim", 3)
    stage.run("--interval", "20ms")
    runqueue = stage.rows["victim"]
    assert 80 * MS < runqueue["p99_ns"] < 340 * MS
    assert runqueue["waits"] == pytest.approx(stage.times["victim"].waits, abs=2)


def test_exited_neighbours_are_named_and_the_smallest_give_way(stage, cgroups, workload):
    stage.add("victim", *FOR_EVER)
    stage.begin()
    for name, ms in [("large", 100)] + [(f"small{i}", 2) for i in range(80)]:
        cgroups.make(name)
        wait_for(lambda: stage.daemon.cgperf("stat", cgroups.path(name)).returncode == 0)
        workload("pin", CPU, "join", cgroups.folder(name), "spin", ms).finish()
        cgroups.remove(name)
    stage.end()
    runqueue = stage.rows["victim"]
    shares = shares_of(runqueue)
    assert runqueue["delta_ns"] == pytest.approx(stage.times["victim"].waited, rel=0.02)
    assert shares["large"] >= 98 * MS and shares["UNKNOWN"] >= 48 * 2 * MS
    assert sum(share["cause"] == "NEIGHBOUR" for share in runqueue["shares"]) == 32


@pytest.mark.slow
def test_a_tenant_that_fills_the_table_loses_only_its_own_names(stage, cgroups, allow_descriptors):
    """Its containers wait behind each other in some 100,000 pairs."""
    allow_descriptors(2000)
    nested = [f"tenant/{i}" for i in range(400)]
    for i, name in enumerate(nested):
        stage.add(name, "pulse", f"20,{500 + 7 * i}")
    stage.add("victim", *FOR_EVER)
    stage.add("hog", "pulse", "100000,400000")
    stage.run("--match", cgroups.path("tenant/*"), "--interval", "10s", seconds=5)

    # The victim names only 32, and the hog that comes and goes is one of them.
    shares = shares_of(stage.rows["victim"])
    assert shares.total() == pytest.approx(stage.times["victim"].waited, rel=0.02)
    assert shares["hog"] >= 0.9 * stage.times["hog"].ran
    tenant = stage.rows["tenant"]
    assert tenant["delta_ns"] == pytest.approx(sum(stage.times[n].waited for n in nested), rel=0.02)
    assert tenant["waits"] == pytest.approx(sum(stage.times[n].waits for n in nested), rel=0.02)
    assert shares_of(tenant)["UNKNOWN"] > 0


def test_a_subscribers_windows_add_up_to_the_total(stage, connect, pb):
    stage.add("victim", *FOR_EVER)
    stage.add("hog", *FOR_EVER)
    stage.begin("--interval", "20ms")
    request = pb.SubscribeRequest(selectors=[stage.cgroups.path("victim")],
                                  fields=["RUNQUEUE"], interval_ns=60 * MS)
    client = connect(stage.daemon).send(pb.Request(subscribe=request))
    seen_ns = 0
    for _ in range(12):
        (row,) = client.receive().snapshot.containers
        seen_ns += sum(share.delta_ns for share in row.runqueue.shares)
        assert seen_ns == row.runqueue.total_ns
        stage.read()
    assert seen_ns > 0


@pytest.mark.parametrize("arguments, missing, reason", [
    (("--engine", "perf"), "NOT_SUPPORTED", "bpf engine"),
    (("--runqueue", "off"), "NOT_CONFIGURED", "turned off"),
])
def test_where_it_is_not_measured_it_is_absent_with_the_reason(cgroups, start, arguments, missing,
                                                               reason):
    cgroups.make("a")
    daemon = start(*arguments)
    snapshot = daemon.stat()
    for row in snapshot["host"], *snapshot["containers"]:
        assert "runqueue" not in row and row["runqueue_missing"] == missing
    assert reason in daemon.status()["runqueue_reason"]
