# SPDX-License-Identifier: MIT
"""cgperf check, on real load."""
import json
import os
import re
import signal
import time

import pytest

from harness import SOURCE, run, wait_for
from kubernetes_node import Pod
from prometheus_server import Prometheus
from test_waiting import FOR_EVER, halt, stage  # noqa: F401 (a fixture)
from web import Web, value

ROOM, CONTENDED, CANNOT_TELL = 0, 1, 2
PLUGIN = json.loads((SOURCE / "contrib/node-problem-detector/cgperf.json").read_text())
(RULE,) = PLUGIN["rules"]


def check(socket, *arguments):
    """Runs it as the plugin does, and returns the status and the line."""
    result = run("cgperf", *RULE["args"], *arguments, env={**os.environ, "CGPERF_SOCKET": socket})
    assert re.fullmatch(r".+\n", result.stdout) and not result.stderr
    assert len(result.stdout.strip()) < PLUGIN["pluginConfig"]["max_output_length"]
    assert result.stdout.startswith(["has room", "contended", "cannot tell"][result.returncode])
    return result.returncode, result.stdout


def begin(stage, **options):  # noqa: F811
    """Gives the containers precedence, or other load would keep them from using up a quota."""
    stage.begin("--listen", "0", **options)
    stage.set("", "cpu.shares", 20_000, "cpu.weight", 2000)


def calm(stage):  # noqa: F811
    stage.add("a", "pulse", "100,5000")
    stage.add("b", "pulse", "100,7000")


def hog(stage):  # noqa: F811
    stage.add("server", "pulse", "2000,4000")
    stage.add("hog", *FOR_EVER)


def quotas(stage):  # noqa: F811
    for name in "a", "b":
        stage.add(name, *FOR_EVER)
        stage.limit(name, 15)


def own_threads(stage):  # noqa: F811
    stage.add("crowded", "threads", 8, *FOR_EVER)
    stage.add("idle", "wait")


def best_effort(stage):  # noqa: F811
    stage.add("server", "pulse", "2000,4000")
    stage.add("filler", *FOR_EVER)
    stage.set("filler", "cpu.shares", 2, "cpu.weight", 1)


@pytest.mark.serial
@pytest.mark.parametrize("load, expected", [
    (calm, ROOM), (hog, CONTENDED), (quotas, ROOM), (own_threads, ROOM),
    pytest.param(best_effort, ROOM, marks=pytest.mark.slow)])
def test_only_waiting_behind_each_other_counts(stage, load, expected):  # noqa: F811
    load(stage)
    begin(stage)
    time.sleep(1.5)
    status, line = check(stage.daemon.socket, "--window", "1.5s")
    assert status == expected, line


def test_it_cannot_tell_without_a_daemon_or_enough_measured_waiting(start, folder, bpf):
    assert check(str(folder / "none")) == (
        CANNOT_TELL, "cannot tell: cannot reach cgperfd: No such file or directory\n")
    for arguments, words in [(["--engine", "perf"], "not measured"),
                             (["--runqueue", "off"], "not measured"), ([], "has seen only")]:
        daemon = start(*arguments)
        status, line = check(daemon.socket)
        assert status == CANNOT_TELL and words in line
        daemon.stop()


@pytest.mark.slow
def test_it_gives_up_on_a_stuck_daemon_before_the_plugin_is_ended(start):
    daemon = start()
    with daemon.paused():
        began = time.monotonic()
        assert check(daemon.socket)[0] == CANNOT_TELL
        assert time.monotonic() - began < int(PLUGIN["pluginConfig"]["timeout"][:-1])


@pytest.mark.slow
@pytest.mark.serial
def test_neither_a_burst_nor_a_lull_changes_the_answer(stage):  # noqa: F811
    """Six seconds stand for the minute."""
    def answers_for(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            yield answer()
            time.sleep(0.1)

    def answer():
        return check(stage.daemon.socket, "--window", "6s")[0]

    def run_hogs():
        for each in hogs:
            each.process.send_signal(signal.SIGCONT)

    hogs = [stage.add(name, *FOR_EVER) for name in "abc"]
    begin(stage)
    halt(*hogs)
    time.sleep(6)
    run_hogs()
    time.sleep(0.6)
    halt(*hogs)
    assert set(answers_for(3)) == {ROOM}

    run_hogs()
    time.sleep(6)
    halt(*hogs)
    time.sleep(1)
    run_hogs()
    assert set(answers_for(3)) == {CONTENDED}

    for name, each in zip("abc", hogs):
        each.stop()
        stage.cgroups.remove(name)
    assert answer() == CONTENDED
    wait_for(lambda: answer() == ROOM, seconds=10)


@pytest.mark.slow
@pytest.mark.serial
def test_contention_that_has_ended_does_not_return_when_its_containers_exit(stage):  # noqa: F811
    hogs = [stage.add(name, *FOR_EVER) for name in "abc"]
    begin(stage)
    time.sleep(2)
    halt(*hogs)
    time.sleep(2)
    for name, each in zip("abc", hogs):
        each.stop()
        stage.cgroups.remove(name)
    status, line = check(stage.daemon.socket, "--window", "1.5s")
    assert status == ROOM, line


@pytest.mark.slow
@pytest.mark.serial
@pytest.mark.parametrize("qos, expected", [("burstable", CONTENDED), ("besteffort", ROOM)])
def test_brief_hogs_are_judged_as_lasting_ones_are(stage, qos, expected):  # noqa: F811
    stage.add(Pod("shop/web").path, "pulse", "2000,4000")
    stage.cgroups.make_everywhere("kubepods/besteffort")
    stage.set("kubepods/besteffort", "cpu.shares", 2, "cpu.weight", 1)
    begin(stage, match=None)
    for i in range(12):
        path = Pod(f"ci/build-{i}").path.replace("burstable", qos)
        job = stage.add(path, *FOR_EVER)
        job.process.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        job.stop()
        stage.cgroups.remove(path)
    status, line = check(stage.daemon.socket, "--window", "3s")
    assert status == expected, line


def test_a_scheduler_can_have_the_cpu_count_and_the_contention(start, bpf):
    web = Web(start)
    metrics = web.get("/metrics")
    assert web.daemon.status()["cpus"] == os.sysconf("SC_NPROCESSORS_ONLN")
    assert value(metrics, "cgperf_daemon_counted_cpus") == os.sysconf("SC_NPROCESSORS_ONLN")
    assert value(metrics, "cgperf_host_runqueue_seconds_total", cause="NEIGHBOUR") == 0


@pytest.mark.slow
@pytest.mark.serial
def test_the_manuals_query_for_the_descheduler_sees_a_hog(stage, folder, cleanup):  # noqa: F811
    query = re.search(r"query: >-(.*?)```", (SOURCE / "docs/scheduler.md").read_text(), re.S)[1]
    hog(stage)
    begin(stage)
    target = re.search(r"serving HTTP on (\S+)", stage.daemon.log())[1]
    prometheus = Prometheus(folder, cleanup, target)
    ((labels, share),) = wait_for(lambda: prometheus.query(query), pause=0.5)
    assert labels == {"instance": target} and 0 < share <= 1
