# SPDX-License-Identifier: MIT
"""cgperf why, and the other outputs that show waiting, on a real victim beside a real hog."""
import json
import os
import re
import shutil

import pytest

from harness import wait_for
from test_cli import in_terminal, width_of
from test_prometheus import promtool
from web import Web, samples, value

CPU = max(os.sched_getaffinity(0))
VICTIM, HOG = "redis", "hog"


def behind_the_hog(container):
    return sum(share["delta_ns"] for share in container["runqueue"].get("shares", [])
               if share.get("id") == HOG)


def delay(daemon, cgroups, workload):
    """Has lxc/redis wait behind lxc/hog, and ends both, so that the figures then stand still."""
    if reason := daemon.status().get("runqueue_reason"):
        pytest.skip(reason)
    running = [workload(*cgroups.join_everywhere(f"lxc/{name}"), "pin", CPU, "spin", 60_000)
               for name in (HOG, VICTIM)]
    wait_for(lambda: behind_the_hog(daemon.one(VICTIM, "--window", "1m")) > 2e8, pause=0.1)
    for process in running:
        process.stop()
    ticks = daemon.status()["ticks"]
    wait_for(lambda: daemon.status()["ticks"] > ticks + 1)


@pytest.fixture
def web(start, cgroups):
    for name in VICTIM, HOG, "idle":
        cgroups.make_everywhere(f"lxc/{name}")
    return Web(start, "--interval", "100ms", match=None)


@pytest.fixture
def delayed(web, cgroups, workload):
    delay(web.daemon, cgroups, workload)
    return web.daemon


def test_it_names_the_hog_and_the_shares_add_up(delayed):
    (victim,) = delayed.ask("why", VICTIM)["containers"]
    runqueue = victim["runqueue"]
    assert runqueue == delayed.one(VICTIM, "--fields", "runqueue", "--window", "1m")["runqueue"]
    assert sum(share["delta_ns"] for share in runqueue["shares"]) == runqueue["delta_ns"]
    assert {share["id"] for share in runqueue["shares"] if "id" in share} == {HOG}

    lines = in_terminal(delayed, 80, "why", VICTIM)
    text = "\n".join(lines)
    assert len(lines) <= 22 and max(map(width_of, lines)) <= 80
    assert re.match(r"redis, last \S+ s: ran \S+ m?s, waited \S+ m?s for a CPU \(p99 ", text)
    assert "That is less than the 60 s asked for: counting began only then." in lines
    assert f" {100 * behind_the_hog(victim) / runqueue['delta_ns']:.0f}%  behind hog\n" in text
    if "io_wait_ns" in delayed.one(VICTIM)["usage"]:
        assert re.search(r"^Disk and memory, over [\d.]+ s: no stalls\.$", text, re.M)


def test_without_a_selector_it_lists_those_that_waited(delayed):
    answer = delayed.ask("why")
    *waiters, last = answer["containers"]
    assert {c["id"] for c in waiters} == {VICTIM, HOG} and (last["id"], last["loss"]) == ("idle", 0)
    assert answer["host"]["runqueue"]["delta_ns"] >= sum(c["runqueue"]["delta_ns"] for c in waiters)

    heading, ranking, _ = delayed.cgperf("why").stdout.split("\n\n")
    assert heading.startswith("The host, last ")
    assert [line.split()[0] for line in ranking.splitlines()] == [
        "CONTAINER", *(c["id"] for c in waiters), "and"]
    assert "\nidle " in delayed.cgperf("why", "*").stdout


def test_an_exited_victim_is_explained_and_an_exited_hog_is_named(delayed, cgroups):
    cgroups.remove(f"lxc/{HOG}")
    cgroups.remove(f"lxc/{VICTIM}")
    wait_for(lambda: len(delayed.containers()) == 1)
    result = delayed.cgperf("why", VICTIM)
    assert result.returncode == 0 and result.stdout.startswith("redis (exited), its last ")
    assert "%  behind hog\n" in result.stdout and "not known: it has exited" in result.stdout


def test_the_table_has_the_cpus_that_were_waited_for(delayed, folder):
    path = folder / "recording"
    assert delayed.cgperf("watch", "--count", "1", "--fields", "runqueue", "-o",
                          path).returncode == 0
    snapshot = json.loads(path.read_text().splitlines()[1])
    table = delayed.cgperf("watch", "--replay", path, env={"COLUMNS": "80"}).stdout
    cells = {line.split()[0]: line.split()[-1] for line in table.splitlines()}
    assert cells["CONTAINER"] == "WAIT"
    for row in snapshot["host"], *snapshot["containers"]:
        assert float(cells[row.get("id", "(host)")]) == pytest.approx(
            row["runqueue"]["delta_ns"] / row["window_ns"], rel=0.01, abs=0.006)
    assert "WAIT" in in_terminal(delayed, 80, "stat")[0].split()


def test_an_anonymous_recording_still_joins_a_share_to_its_neighbour(delayed):
    text = delayed.cgperf("watch", "--count", "1", "--anonymize", "-o", "-").stdout
    assert HOG not in text and VICTIM not in text
    rows = {c["cgroup_id"]: c for c in json.loads(text.splitlines()[1])["containers"]}
    victim, hog = (rows[delayed.one(name)["cgroup_id"]] for name in (VICTIM, HOG))
    (share,) = (share for share in victim["runqueue"]["shares"] if "id" in share)
    assert share["cause"] == "NEIGHBOUR"
    assert all(share.get(key) == hog.get(key) for key in ("id", "name", "job"))


def test_the_metrics_are_the_totals(web, delayed):
    victim = delayed.one(VICTIM, "--fields", "runqueue_totals", "--window", "1m")
    runqueue, text = victim["runqueue"], web.get("/metrics")
    if shutil.which("promtool"):
        promtool("check", "metrics", input=text)

    def series(name):
        return samples(text, f"cgperf_container_runqueue_{name}", id=VICTIM)

    assert sum(s for _, s in series("seconds_total")) == pytest.approx(runqueue["total_ns"] / 1e9)
    assert series("neighbour_seconds_total") == [
        ({"id": VICTIM, "neighbour": HOG}, pytest.approx(behind_the_hog(victim) / 1e9))]
    assert series("wait_seconds_sum")[0][1] == pytest.approx(runqueue["total_ns"] / 1e9)

    *bounded, (last, count) = series("wait_seconds_bucket")
    assert last["le"] == "+Inf" and count == series("wait_seconds_count")[0][1] == runqueue["waits"]
    median = runqueue["p50_ns"] / 1e9
    assert len(bounded) == 12
    for labels, waits in bounded:
        assert waits <= count / 2 if float(labels["le"]) < median else waits >= count // 2
    assert not samples(text, "cgperf_container_runqueue_seconds_total", id="idle")
    assert value(text, "cgperf_host_runqueue_wait_seconds_count") >= count


def test_where_waiting_is_not_measured_all_say_why(start, cgroups):
    cgroups.make_everywhere("a")
    web = Web(start, "--engine", "perf", "--detect", "off")
    daemon, wide = web.daemon, {"COLUMNS": "1000"}
    reason = daemon.status()["runqueue_reason"]

    for selectors in [], ["a"]:
        result = daemon.cgperf("why", *selectors, env=wide)
        assert result.returncode == 0 and f"is not measured: {reason}.\n" in result.stdout
        assert "Incidents are not known: the detector is off.\n" in result.stdout
    assert daemon.ask("why")["runqueue_reason"] == reason
    assert f"not measured: {reason}\n" in daemon.cgperf("status", env=wide).stdout
    assert f"not measured: {reason}\n" in daemon.cgperf("doctor", env=wide).stdout
    assert re.search(r"\n- .*\bWAIT\b.*: ", daemon.cgperf("stat", env={"COLUMNS": "80"}).stdout)
    assert "runqueue" not in web.get("/metrics")


def test_status_and_doctor_say_that_waiting_is_measured(web):
    is_measured = "runqueue_reason" not in web.daemon.status()
    assert ("\nWaiting     measured" in web.daemon.cgperf("status").stdout) == is_measured
    assert ("\nok       waiting " in web.daemon.cgperf("doctor").stdout) == is_measured


def test_selectors(start, cgroups):
    cgroups.make("lxc/web", "web", "cron", *(f"docker/3f9a{digit * 60}" for digit in "01"))
    daemon = start("--match", cgroups.path("cron"), match="web")

    for selector, wanted in ("web", "web"), ("cron", cgroups.path("cron")):
        assert [c["id"] for c in daemon.ask("why", selector)["containers"]] == [wanted]
    for arguments, status, message in [(["nothing"], 1, 'no container matches "nothing"'),
                                       (["--json", "/cron"], 1, 'no container matches "/cron"'),
                                       (["3f9a"], 1, "begins more than one id"),
                                       (["web", "cron"], 2, "give one selector")]:
        result = daemon.cgperf("why", *arguments)
        assert (result.returncode, result.stdout) == (status, "") and message in result.stderr
