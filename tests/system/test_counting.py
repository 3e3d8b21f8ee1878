# SPDX-License-Identifier: MIT
"""Known numbers of page faults, counted by both engines."""
import os
import subprocess

import pytest

from harness import BUILD, MOUNTS, counter, faults, wait_for

N = 50_000
CPUS = sorted(os.sched_getaffinity(0))


def about(count):
    return pytest.approx(count, rel=0.01)


@pytest.fixture
def daemon(start, cgroups, engine):
    cgroups.make("a", "b", "idle")
    started = start("--engine", engine)
    assert started.status()["engine"] == engine
    yield started
    idle = started.one(cgroups.path("idle"))
    assert (faults(idle), counter(idle, "context-switches")["total"]) == (0, 0)


def test_a_workload_that_has_ended(daemon, cgroups, workload):
    workload("join", cgroups.folder("a"), "faults", N).finish()
    assert faults(daemon.one(cgroups.path("a"))) == about(N)


def test_a_workload_that_still_runs(start, cgroups, workload, engine):
    cgroups.make("a")
    # No tick comes, and no switch need: only the request can charge the running slice.
    daemon = start("--engine", engine, "--interval", "10m")
    running = workload("pin", CPUS[-1], "join", cgroups.folder("a"), "faults", N, "say", "done",
                       "spin", 100_000).expect("done")
    assert faults(daemon.one(cgroups.path("a"))) == about(N)
    assert running.process.poll() is None


def test_a_workload_that_ran_before_the_daemon_started(start, cgroups, workload, engine):
    cgroups.make("a/below")
    waiting = workload("join", cgroups.folder("a/below"), "faults", 3 * N, "say", "ready", "wait",
                       "faults", N).expect("ready")
    daemon = start("--engine", engine)
    waiting.resume().finish()
    assert faults(daemon.one(cgroups.path("a"))) == about(N)


def test_a_workload_that_moves_itself(daemon, cgroups, workload):
    there_and_back = ["join", cgroups.folder("a"), "faults", 1000,
                      "join", cgroups.folder("b"), "faults", 3000,
                      "join", cgroups.folder(""), "faults", 5000]
    workload(*there_and_back * 10).finish()
    assert faults(daemon.one(cgroups.path("a"))) == about(10_000)
    assert faults(daemon.one(cgroups.path("b"))) == about(30_000)


@pytest.mark.parametrize("depth", [15, 300])
def test_a_workload_deep_inside(daemon, cgroups, workload, depth):
    leaf = "a" + "/x" * depth
    cgroups.make(leaf)
    workload("join", cgroups.folder(leaf), "faults", N).finish()
    assert faults(daemon.one(cgroups.path("a"))) == about(N)


def in_passing_children(cgroups, parent, children, each):
    steps = []
    for i in range(children):
        child = cgroups.folder(f"{parent}/child{i}")
        steps += ["mkdir", child, "join", child, "faults", each,
                  "join", cgroups.folder(""), "rmdir", child]
    return steps


def test_children_that_are_removed_before_the_next_request(daemon, cgroups, workload):
    with daemon.paused():
        workload(*in_passing_children(cgroups, "a", 10, N // 10)).finish()
    assert faults(daemon.one(cgroups.path("a"))) == about(N)


def test_counts_stay_when_the_slots_of_children_are_reclaimed(start, cgroups, workload, bpf):
    cgroups.make("a")
    daemon = start("--engine", bpf)
    settled = daemon.status()["map_entries"]
    with daemon.paused():
        cgroups.make("a/stays")
        stays = workload("join", cgroups.folder("a/stays"), "faults", N, "say", "ready", "wait",
                         "faults", N).expect("ready")
        workload(*in_passing_children(cgroups, "a", 10, N // 10)).finish()

    wait_for(lambda: daemon.status()["map_entries"] > settled)
    wait_for(lambda: daemon.status()["map_entries"] == settled)
    assert faults(daemon.one(cgroups.path("a"))) == about(2 * N)
    stays.resume().finish()
    assert faults(daemon.one(cgroups.path("a"))) == about(3 * N)


def test_a_container_that_ran_before_it_was_noticed(start, cgroups, workload, bpf):
    daemon = start("--engine", bpf)
    with daemon.paused():
        cgroups.make("new/below")
        workload("join", cgroups.folder("new"), "faults", N, "spin", 100,
                 "join", cgroups.folder("new/below"), "faults", N).finish()
        workload(*in_passing_children(cgroups, "new", 2, N // 2)).finish()

    new = daemon.one(cgroups.path("new"), "--window", "10m")
    assert faults(new) == about(3 * N)
    assert counter(new)["delta"] == faults(new)


def test_a_nested_container_counts_for_its_parent_too(start, cgroups, workload, engine):
    cgroups.make("outer/inner")
    daemon = start("--engine", engine, "--match", cgroups.path("*/inner"))
    workload("join", cgroups.folder("outer"), "faults", N,
             "join", cgroups.folder("outer/inner"), "faults", 2 * N).finish()
    assert faults(daemon.one(cgroups.path("outer/inner"))) == about(2 * N)
    assert faults(daemon.one(cgroups.path("outer"))) == about(3 * N)

    cgroups.remove("outer/inner")
    assert faults(daemon.one(cgroups.path("outer"))) == about(3 * N)


def test_containers_that_share_every_cpu(daemon, cgroups, workload):
    jobs = [workload("pin", cpu, "join", cgroups.folder(name), "faults", count)
            for cpu in CPUS[:4] for name, count in (("a", N), ("b", 3 * N))]
    for job in jobs:
        job.finish()
    assert faults(daemon.one(cgroups.path("a"))) == about(N * len(jobs) / 2)
    assert faults(daemon.one(cgroups.path("b"))) == about(3 * N * len(jobs) / 2)


def test_no_count_is_lost_among_busy_outsiders(start, cgroups, workload, engine):
    cgroups.make("a")
    daemon = start("--engine", engine, "--interval", "10m")
    for cpu in CPUS[:2]:
        workload("pin", cpu, "faults", 10**9)
    for job in [workload("pin", cpu, "join", cgroups.folder("a"), "faults", 10 * N)
                for cpu in CPUS[:2]]:
        job.finish()
    assert faults(daemon.one(cgroups.path("a"))) == pytest.approx(10 * N * len(CPUS[:2]), abs=100)


def test_totals_agree_with_perf_stat(start, cgroups, engine, folder):
    cgroups.make("a")
    daemon = start("--engine", engine, "--events", "page-faults,minor-faults,cpu-clock")
    name = cgroups.path("a")
    subprocess.run(["perf", "stat", "-a", "-x,", "-o", folder / "out",
                    "-e", "page-faults,minor-faults,cpu-clock", "-G", f"{name},{name},{name}", "--",
                    BUILD / "tests/workload", "join", cgroups.folder("a"),
                    "faults", str(N), "spin", "500"], check=True)

    rows = [line.split(",") for line in (folder / "out").read_text().splitlines()]
    theirs = {row[2]: float(row[0]) for row in rows if len(row) > 3}
    ours = daemon.one(name)
    assert theirs["page-faults"] == about(N)
    assert faults(ours) == about(theirs["page-faults"])
    assert counter(ours, "minor-faults")["total"] == about(theirs["minor-faults"])
    assert counter(ours, "cpu-clock")["total"] / 1e6 == about(theirs["cpu-clock"])


def test_the_host_includes_what_runs_outside_containers(daemon, cgroups, workload):
    before = faults(daemon.stat()["host"])
    workload("join", cgroups.folder(""), "faults", N).finish()
    after = daemon.stat()
    assert faults(after["host"]) - before >= N
    assert [faults(container) for container in after["containers"]] == [0, 0, 0]


def test_totals_never_fall_and_coverage_is_whole(daemon, cgroups, workload, connect):
    client = connect(daemon)
    job = workload("join", cgroups.folder("a"), "faults", 10 * N)
    totals = []
    while not totals or job.process.poll() is None:
        (container,) = client.snapshot(selectors=[cgroups.path("a")]).snapshot.containers
        counted = next(c for c in container.counters if c.event == "page-faults")
        assert counted.coverage == 1 and not counted.partial
        totals.append(counted.total)
    assert totals == sorted(totals)
    assert faults(daemon.one(cgroups.path("a"))) == about(10 * N)


def test_a_window_holds_only_what_is_recent(start, cgroups, workload, engine):
    cgroups.make("a")
    daemon = start("--engine", engine, "--interval", "50ms")
    workload("join", cgroups.folder("a"), "faults", N).finish()

    # Its exit takes CPU time after its last fault.
    wait_for(lambda: daemon.one(cgroups.path("a"), "--window", "200ms")["cpus"] == 0)
    recent = daemon.one(cgroups.path("a"))
    assert recent["window_ns"] >= 50e6 and recent["cpus"] == 0
    assert counter(recent) == {"event": "page-faults", "total": about(N), "delta": 0, "coverage": 1}

    snapshot = daemon.stat("--window", "1h")
    (whole,) = snapshot["containers"]
    assert counter(whole)["delta"] == about(N)
    assert whole["since_ns"] == recent["since_ns"]
    assert whole["since_ns"] + whole["window_ns"] == pytest.approx(snapshot["time_ns"], abs=100e6)


def test_cpus_that_are_left_out(start, cgroups, workload, engine):
    if len(CPUS) < 2:
        pytest.skip("needs two CPUs")
    cgroups.make("a")
    daemon = start("--engine", engine, "--cpus", str(CPUS[0]))
    workload("pin", CPUS[0], "join", cgroups.folder("a"), "faults", N,
             "pin", CPUS[1], "faults", N).finish()

    snapshot = daemon.stat()
    assert snapshot["partial"] and counter(snapshot["containers"][0])["partial"]
    assert faults(snapshot["containers"][0]) == about(N)


def test_every_cpu_is_counted_whatever_the_daemons_affinity(start, cgroups, workload, engine):
    cgroups.make("a")
    daemon = start("--engine", engine, wrapper=["taskset", "-c", str(CPUS[0])])
    workload("pin", CPUS[-1], "join", cgroups.folder("a"), "faults", N).finish()
    assert faults(daemon.one(cgroups.path("a"))) == about(N)
    assert "partial" not in daemon.stat()


def test_without_a_pmu_all_else_works(start, cgroups, workload, engine):
    probe = subprocess.run(["perf", "stat", "-e", "instructions", "true"], capture_output=True,
                           text=True, check=True)
    if "not supported" not in probe.stderr:
        pytest.skip("this machine has a PMU")
    cgroups.make_everywhere("a")
    daemon = start("--engine", engine, "--interval", "20ms")
    workload(*cgroups.join_everywhere("a"), "faults", N).finish()

    container = daemon.one(cgroups.path("a"))
    for event in ("cycles", "instructions", "cache-references", "cache-misses"):
        assert counter(container, event) == {"event": event, "missing": "NOT_SUPPORTED",
                                             "role": event.upper().replace("-", "_")}
    for ratio in ("cpi", "cache_mpki", "cache_miss_ratio"):
        assert ratio not in container and container[f"{ratio}_missing"] == "NOT_SUPPORTED"
    assert faults(container) == about(N) and container["usage"]["cpu_ns"] > 0

    wait_for(lambda: daemon.status()["uptime_ns"] > 2.5e9)
    assert daemon.log().count("no hardware counters") == 1


def test_the_perf_engine_admits_whole_containers_and_names_the_rest(start, cgroups, workload):
    per_container = 2 * os.cpu_count() + 1
    limit = 640 + 20 * per_container
    names = [f"c{i}" for i in range(limit // per_container)]
    cgroups.make(*names)
    daemon = start("--engine", "perf", "--events", "page-faults,context-switches",
                   wrapper=["prlimit", f"--nofile=64:{limit}"])

    status = daemon.status()
    left_out = {item["id"] for item in status["left_out"] if item["missing"] == "NO_DESCRIPTORS"}
    counted = [name for name in names if cgroups.path(name) not in left_out]
    assert left_out and len(counted) >= 20
    assert status["counter_descriptors"] == (len(counted) + 1) * per_container - 1
    assert any("LimitNOFILE" in warning for warning in status["warnings"])

    late = daemon.one(min(left_out))
    assert counter(late) == {"event": "page-faults", "missing": "NO_DESCRIPTORS"}
    assert "v2" not in MOUNTS or late["usage"]["cpu_ns"] == 0

    for name in counted:
        cgroups.remove(name)
    for path in sorted(left_out)[5:]:
        cgroups.remove(os.path.basename(path))
    wait_for(lambda: "left_out" not in daemon.status())
    workload("join", cgroups.folder(os.path.basename(late["id"])), "faults", N).finish()
    admitted = daemon.one(late["id"])
    assert faults(admitted) == about(N) and admitted["since_ns"] > late["since_ns"]


def test_32_events_are_all_counted(start, cgroups, workload, engine):
    others = ["cpu-clock", "task-clock", "major-faults", "context-switches", "cpu-migrations"]
    of_faults = ["page-faults", "minor-faults", "faults"]
    events = [name + modifier for name in others + of_faults
              for modifier in (":k", ":u", ":u:k", "")]
    cgroups.make("a")
    daemon = start("--engine", engine, "--events", ",".join(events))
    workload("join", cgroups.folder("a"), "faults", N).finish()

    totals = {c["event"]: c["total"] for c in daemon.one(cgroups.path("a"))["counters"]}
    assert list(totals) == events and len(totals) == 32
    assert totals["cpu-clock"] > 0
    for name in of_faults:
        assert totals[name] == totals[f"{name}:u"] + totals[f"{name}:k"] == about(N)
