# SPDX-License-Identifier: MIT
"""The order, the groups and the windows of cgperf stat."""
import json
import os
import re
import time

import pytest
from pytest import approx

from harness import MOUNTS, wait_for

MIB = 1 << 20
UIDS = {"small": "11111111-1111-1111-1111-111111111111",
        "large": "22222222-2222-2222-2222-222222222222"}
SMALL, ONE, TWO = (f"kubepods/burstable/pod{UIDS[pod]}/{digit * 64}"
                   for pod, digit in [("small", "a"), ("large", "b"), ("large", "c")])
CPU = min(os.sched_getaffinity(0))

needs_pressure = pytest.mark.skipif(
    "v2" not in MOUNTS or not os.path.exists("/proc/pressure/cpu"),
    reason="needs cgroup v2 and pressure accounting")


def table_of(result):
    """The rows in order, each by the titles. Cells are cut where their titles end."""
    assert result.returncode == 0, result.stderr
    lines = [line for line in result.stdout.split("\n\n")[0].splitlines()
             if not line.startswith("The ")]
    titles = list(re.finditer(r"\S+", lines[0]))
    return [{titles[0][0]: line.split("  ")[0],
             **{title[0]: line[:title.end()].split(" ")[-1] for title in titles[1:]}}
            for line in lines[1:]]


def store_next(daemon):
    newest = daemon.status()["history"].get("newest_ns", 0)
    wait_for(lambda: daemon.status()["history"].get("newest_ns", 0) > newest)


@pytest.fixture
def pods(start, cgroups, workload):
    """The largest container is in the smaller pod. The larger pod has a limit."""
    for name, size in (SMALL, 40), (ONE, 30), (TWO, 20):
        cgroups.make_everywhere(name)
        workload(*cgroups.join_everywhere(name), "hold", size, "say", "in", "wait").expect("in")
    limit = cgroups.file(os.path.dirname(ONE), "memory", "memory.limit_in_bytes", "memory.max")
    if not limit.exists():
        pytest.skip("needs the memory controller")
    limit.write_text(str(128 * MIB))
    return start("--interval", "100ms", "--history-interval", "500ms", match=None)


def initials(snapshot):
    return "".join(container["id"][0] for container in snapshot["containers"])


def test_sorts_by_any_column(pods):
    assert initials(pods.stat("--sort", "mem")) == "abc"
    assert initials(pods.stat("--sort", "Working-Set", "--reverse")) == "cba"
    assert initials(pods.stat("--sort", "limit", "--reverse")) == "bca"
    rows = table_of(pods.cgperf("stat", "--sort", "anon", "--reverse", env={"COLUMNS": "50"}))
    assert [row["CONTAINER"][0] for row in rows] == list("cba(")
    assert float(rows[0]["ANON"].removesuffix("Mi")) == approx(20, abs=1)

    result = pods.cgperf("stat", "--sort", "mem", "--fields", "cpu")
    assert "Sorted by CPUS, since nothing has a value for mem" in result.stdout


@pytest.mark.parametrize("arguments", [["--sort", "size"], ["--group", "node"],
                                       ["--group", "pod", "--format", "mesos"]])
def test_refuses_what_it_cannot_sort_or_group(start, arguments):
    result = start().cgperf("stat", *arguments)
    assert (result.returncode, result.stdout) == (2, "") and result.stderr


@pytest.mark.parametrize("when", [[], ["--at", "now"]])
def test_a_pod_is_the_sum_of_its_containers(pods, when):
    store_next(pods)
    each = pods.containers(*when)
    large, small = pods.stat("--group", "pod", "--sort", "mem", *when)["containers"]
    members = [c for c in each.values() if c["id"] in large["members"]]

    assert (sorted(large["members"]), small["members"]) == (["b" * 64, "c" * 64], ["a" * 64])
    assert large["id"] == f"pod:{UIDS['large']}" and large["labels"]["pod_uid"] == UIDS["large"]
    assert large["usage"]["tasks"] == 2 and large["cpus"] == 0
    assert large["usage"]["cpu_ns"] == sum(c["usage"]["cpu_ns"] for c in members)
    assert large["usage"]["memory_anon_bytes"] == approx(50 * MIB, abs=2 * MIB)
    assert large["usage"]["memory_limit_bytes"] == 128 * MIB, "the members share it"
    assert large["usage"]["inherited"]["memory_limit_bytes"] == 1

    rows = table_of(pods.cgperf("stat", "--group", "pod", "--sort", "mem", *when, env={}))
    assert [row["POD"] for row in rows[:2]] == [f"{UIDS['large']} (2)", f"{UIDS['small']} (1)"]
    assert rows[0]["LIMIT"] == "128Mi"


def test_a_groups_counts_are_its_live_members(pods, cgroups, workload):
    gone = f"{os.path.dirname(ONE)}/{'d' * 64}"
    cgroups.make_everywhere(gone)
    pods.stat()
    for name in ONE, TWO, gone:
        workload(*cgroups.join_everywhere(name), "faults", 3000).finish()
    cgroups.remove(gone)

    rows = pods.stat("--group", "pod", "--window", "10m", "--exited")["containers"]
    (large,) = (row for row in rows if len(row.get("members", [])) == 2)
    (faults,) = (c for c in large["counters"] if c["event"] == "page-faults")
    assert faults["delta"] == approx(6000, rel=0.05)
    assert [row["id"] for row in rows if row.get("exited")] == ["d" * 64]


def test_a_window_that_is_cut_short_says_so(pods, cgroups):
    store_next(pods)
    for when in [], ["--at", "now"]:
        assert re.search(r"cut short to \S+ of the 1h asked for",
                         pods.cgperf("stat", "--window", "1h", *when).stdout)
        result = pods.cgperf("stat", "--json", "--window", "1h", *when)
        snapshot = json.loads(result.stdout)
        assert "cut short" in result.stderr
        assert snapshot["asked_window_ns"] == 3600e9 > snapshot["host"]["window_ns"]
    assert "cut short" not in pods.cgperf("stat", "--window", "100ms").stdout

    cgroups.make_everywhere(f"docker/{'e' * 64}")
    assert "1 container is younger than the window" in pods.cgperf(
        "stat", "--window", "1h", "--fields", "counters").stdout


def contend(cgroups, workload, name):
    """Two tasks on one CPU, so that one is always waiting."""
    return [workload("pin", CPU, *cgroups.join_everywhere(name), "say", "in", "spin", 100_000)
            .expect("in") for _ in range(2)]


def pressure(container):
    growth = container["usage"]["growth"]
    return growth["cpu_wait_ns"] / growth["window_ns"]


@needs_pressure
@pytest.mark.parametrize("history", ["on", "off"])
def test_pressure_follows_a_short_window(start, cgroups, workload, history):
    for name in "earlier", "later":
        cgroups.make_everywhere(name)
    daemon = start("--interval", "100ms", "--history", history)
    jobs = contend(cgroups, workload, "earlier")
    wait_for(lambda: daemon.one(cgroups.path("earlier"))["usage"]["cpu_wait_ns"] > 600e6)
    for job in jobs:
        job.stop()
    contend(cgroups, workload, "later")

    later, earlier = daemon.stat("--window", "500ms", "--sort", "cpu-wait")["containers"]
    assert later["cgroup"] == cgroups.path("later") and pressure(later) > 0.8
    assert pressure(earlier) == 0 and earlier["usage"]["cpu_wait_ns"] > 600e6
    assert later["usage"]["growth"]["window_ns"] >= 500e6

    later, earlier, _ = table_of(daemon.cgperf("stat", "--window", "300ms", env={}))
    assert float(later["CPU-WAIT"].removesuffix("%")) > 80 and earlier["CPU-WAIT"] == "0.00%"
    assert table_of(daemon.cgperf("stat", env={}))[1]["CPU-WAIT"].endswith("s"), "a total"


@needs_pressure
def test_pressure_in_the_past_and_of_a_group(pods, cgroups, workload):
    contend(cgroups, workload, ONE)
    for _ in range(4):
        store_next(pods)
    arguments = "--at", "now", "--window", "1s", "--sort", "cpu-wait"
    busy, *idle = pods.stat(*arguments)["containers"]
    assert busy["usage"]["growth"]["window_ns"] == approx(busy["window_ns"], rel=0.01)
    assert pressure(busy) > 0.8 and [pressure(each) for each in idle] == [0, 0]
    assert pressure(pods.stat(*arguments, "--group", "pod")["containers"][0]) > 0.8


def test_a_pods_throttling_counts_once_and_not_from_a_stale_total(pods, cgroups, workload):
    cgroups.file(os.path.dirname(ONE), "cpu", "cpu.cfs_quota_us", "cpu.max").write_text("10000")
    job = workload(*cgroups.join_everywhere(ONE), "spin", 100_000)
    for _ in range(5):
        store_next(pods)
    rows = pods.containers("--window", "1s")
    busy, idle = (rows[cgroups.path(name)]["usage"]["growth"] for name in (ONE, TWO))
    assert busy["cpu_throttled_above_ns"] > 0
    assert idle.get("cpu_throttled_above_ns", 0) <= 1.5 * busy["cpu_throttled_above_ns"]

    job.stop()
    store_next(pods)
    (pod,) = pods.stat("--group", "pod", f"pod_uid={UIDS['large']}")["containers"]
    assert (pod["usage"]["cpu_throttled_above_ns"]
            == pods.one("b" * 64)["usage"]["cpu_throttled_above_ns"] > 0)


def test_an_exited_containers_growth_ends_with_it(pods, cgroups, workload):
    gone = f"{os.path.dirname(ONE)}/{'d' * 64}"
    store_next(pods)
    cgroups.make_everywhere(gone)
    workload(*cgroups.join_everywhere(gone), "spin", 20).finish()
    store_next(pods)
    cgroups.remove(gone)
    store_next(pods)
    row = pods.one("d" * 64, "--exited", "--window", "1m")
    assert row["exited"] and row["usage"]["growth"]["window_ns"] == row["window_ns"]


@needs_pressure
def test_json_does_not_wait_but_says_what_its_growth_covers(start, cgroups):
    cgroups.make_everywhere("a")
    usage = start("--history", "off").one(cgroups.path("a"), "--window", "9s")["usage"]
    assert usage["growth"] == {"missing": "NOT_STORED"} and "cpu_wait_ns" in usage


@needs_pressure
@pytest.mark.slow
def test_a_long_window_starts_at_a_stored_snapshot(start, cgroups, workload):
    cgroups.make_everywhere("a")
    daemon = start("--interval", "100ms", "--history-interval", "1s")
    wait_for(lambda: daemon.status()["uptime_ns"] > 8e9)
    jobs = contend(cgroups, workload, "a")
    wait_for(lambda: daemon.status()["uptime_ns"] > 12e9)
    for job in jobs:
        job.stop()

    began = time.monotonic()
    usage = daemon.one(cgroups.path("a"), "--window", "10s", "--fields", "pressure")["usage"]
    assert time.monotonic() - began < 5
    assert usage["growth"]["window_ns"] == approx(10e9, rel=0.15)
    assert usage["growth"]["cpu_wait_ns"] == usage["cpu_wait_ns"] > 3e9


@needs_pressure
@pytest.mark.parametrize("history", ["on", "off"])
def test_why_takes_stalls_over_its_window(start, cgroups, workload, history):
    daemon = start("--interval", "100ms", "--history", history)
    wait_for(lambda: daemon.status()["uptime_ns"] > 1.5e9)
    cgroups.make_everywhere("a")
    contend(cgroups, workload, "a")
    for window in "1200ms", "1h":
        answer = daemon.ask("why", "--window", window, cgroups.path("a"))
        assert answer["sample_ns"] >= 1.2e9
        assert answer["containers"][0]["sample"]["cpu_wait_ns"] > 1e9
