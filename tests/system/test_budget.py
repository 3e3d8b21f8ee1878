# SPDX-License-Identifier: MIT
"""The budget for reading counters, on the slow PMU of tests/faults/slow_pmu.c."""
import os
import re
import time

import pytest
from pytest import approx

from harness import counter, wait_for

READ_NS = 3000  # at least
BURST_NS = 10**8
FAULTS_PER_NAP = 10
CPUS = sorted(os.sched_getaffinity(0))


@pytest.fixture
def slow(start, cgroups, bpf):
    cgroups.make("a", "b")
    return lambda *arguments: start(
        "--engine", bpf, "--events", "cycles,instructions,page-faults,context-switches", *arguments,
        program="tests/cgperfd-slow-pmu")


@pytest.fixture
def job(workload, cgroups):
    return lambda name, *steps, cpu=CPUS[-1]: workload("pin", cpu, "join", cgroups.folder(name),
                                                       *steps)


@pytest.fixture
def real_time_job(job):
    """No other task cuts its slices short."""
    def run(name, *steps):
        started = job(name, "say", "ready", "wait", *steps).expect("ready")
        try:
            os.sched_setscheduler(started.process.pid, os.SCHED_FIFO, os.sched_param(1))
        except PermissionError:
            pytest.skip("real-time tasks are not permitted here")
        return started.resume()
    return run


def whole_life(daemon):
    """The containers by their last name, and the host."""
    snapshot = daemon.stat("--window", "10m")
    return {"host": snapshot["host"],
            **{each["cgroup"].rpartition("/")[2]: each for each in snapshot["containers"]}}


def total(container, event):
    return counter(container, event)["total"]


def coverage(container):
    return counter(container, "cycles")["coverage"]


@pytest.mark.parametrize("percent", [0.5, 2])
def test_reads_stay_within_the_budget(slow, job, percent):
    began_ns = time.monotonic_ns()
    daemon = slow("--cpus", str(CPUS[-1]), *(["--budget", "2%"] if percent == 2 else []))
    job("a", "naps", 10**9)
    wait_for(lambda: daemon.status()["ticks"] >= 4)
    status = wait_for(lambda: "cpus_over_budget" in (found := daemon.status()) and found)
    allowed_ns = (time.monotonic_ns() - began_ns + BURST_NS) * percent / 100

    assert allowed_ns / 20 < status["reads"] * READ_NS <= allowed_ns
    assert status["read_ns"] >= READ_NS * 0.99 and status["budget"] == percent / 100
    assert status["cpus_over_budget"] == str(CPUS[-1]) and 0 < status["budget_coverage"] < 1
    wait_for(lambda: re.search(f"exceeded on CPUs {CPUS[-1]}, where [\\d.]+% of",
                               daemon.cgperf("status", env={}).stdout))
    assert "Some counts are estimates" in daemon.cgperf("stat", "--window", "10m").stdout


def test_without_a_budget_every_slice_is_counted(slow, job):
    daemon = slow("--budget", "off")
    job("a", "naps", 5000).finish()
    a = whole_life(daemon)["a"]

    assert total(a, "cycles") == total(a, "page-faults") >= 5000 * FAULTS_PER_NAP
    assert coverage(a) == 1 and "budget" not in daemon.status()


def test_under_the_budget_every_slice_is_counted(slow, job):
    daemon = slow("--budget", "50%")
    job("a", "naps", 200).finish()
    a = whole_life(daemon)["a"]

    assert total(a, "cycles") == total(a, "page-faults") and coverage(a) == 1


@pytest.mark.parametrize("interval", ["10ms", "10m"])
def test_cpi_is_right_across_a_switching_phase_and_a_calm_one(slow, real_time_job, interval):
    """The first has a CPI of 1, and the second, which is one slice, of 9."""
    daemon = slow("--interval", interval)
    phases = "naps", 800, "faults", 1000, "kernel-faults", 8000
    real_time_job("a", *phases * 30).finish()
    found = whole_life(daemon)
    a = found["a"]

    assert total(a, "page-faults") == approx(30 * 17_000, abs=100), "software events stay exact"
    assert total(a, "cycles") == approx(30 * 17_000, rel=0.1)
    assert total(a, "cycles") / total(a, "instructions") == approx(17 / 9, rel=0.1)
    assert 0.2 < coverage(a) < 0.9
    assert total(found["host"], "cycles") == approx(total(found["host"], "page-faults"), rel=0.01)


def test_the_host_is_never_below_its_containers(slow, job):
    """Nothing else on that CPU takes many faults, so the host has nothing to spare."""
    daemon = slow("--cpus", str(CPUS[-1]), "--interval", "10m")
    before = whole_life(daemon)
    for _ in range(20):
        for each in [job(name, "naps", 1500) for name in "ab"]:
            each.finish()
        now = whole_life(daemon)
        for event in "cycles", "instructions":
            gain = {name: total(now[name], event) - total(before[name], event) for name in now}
            assert gain["a"] + gain["b"] <= gain["host"]
        before = now
    assert coverage(now["a"]) < 0.9 and coverage(now["host"]) == 1


def test_a_neighbour_with_long_slices_is_still_counted(slow, job, real_time_job):
    daemon = slow()
    job("a", "naps", 10**9)
    real_time_job("b", "pulse", "6000,18000")
    wait_for(lambda: counter(whole_life(daemon)["b"], "context-switches")["total"] >= 100,
             pause=0.5)
    found = whole_life(daemon)

    assert coverage(found["a"]) < 0.8 < coverage(found["b"])


@pytest.mark.skipif(len(CPUS) < 2, reason="it needs two CPUs")
def test_one_cpus_switches_cost_another_no_coverage(slow, job):
    daemon = slow()
    job("a", "naps", 10**9)
    wait_for(lambda: str(CPUS[-1]) in daemon.status().get("cpus_over_budget", ""))
    job("b", "naps", 20, cpu=CPUS[0]).finish()
    found = whole_life(daemon)

    assert coverage(found["a"]) < 0.9
    assert coverage(found["b"]) == 1
    assert total(found["b"], "cycles") == total(found["b"], "page-faults")


def test_the_perf_engine_says_that_it_keeps_no_budget(start):
    daemon = start("--engine", "perf")

    assert "budget" not in daemon.status()
    assert "the perf engine keeps none" in daemon.cgperf("status", env={}).stdout
