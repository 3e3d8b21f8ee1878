# SPDX-License-Identifier: MIT
"""The stored history, against work whose counts are known."""
import collections
import datetime
import gzip
import json
import os
import random
import re
import shutil
import signal
import stat
import time

import pytest

from fault_rig import SECOND, FaultRig
from harness import COUNTING, MOUNTS, SOURCE, counter, faults, wait_for
from test_handover import Manager, kill_while_idle
from test_resume import assert_windows_join
from test_top import Top
from test_watch import watcher

QUICK = "--interval", "50ms", "--history-interval", "100ms"


def stored_ns(daemon):
    return daemon.status()["history"].get("newest_ns", 0)


def await_store(daemon):
    """Returns the time of a stored snapshot that has all that was done so far."""
    now_ns = daemon.stat("--fields", "counters")["time_ns"]
    wait_for(lambda: now_ns < stored_ns(daemon) < now_ns + 3600 * SECOND)
    return stored_ns(daemon)


def rfc3339(ns):
    moment = datetime.datetime.fromtimestamp(ns // 10**9, datetime.timezone.utc)
    return f"{moment:%Y-%m-%dT%H:%M:%S}.{ns % 10**9:09}Z"


def export(daemon, *arguments, warning=""):
    result = daemon.cgperf("watch", "--json", "--since", "3650d", *arguments)
    assert result.returncode == 0 and warning in result.stderr, result.stderr
    assert bool(warning) == bool(result.stderr), result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def rows_of(snapshots, name):
    return [c for s in snapshots for c in s.get("containers", [])
            if c["cgroup"].endswith(f"/{name}")]


def summed(snapshots, name):
    return sum(counter(row)["delta"] for row in rows_of(snapshots, name))


def segments(daemon, kind="snapshots"):
    return sorted((daemon.state / "history").glob(f"*.{kind}.zst"))


@pytest.fixture
def work(cgroups, workload):
    def take_faults(name, n):
        if not os.path.isdir(cgroups.folder(name)):
            cgroups.make(name)
        workload("join", cgroups.folder(name), "faults", n).finish()
    return take_faults


def test_each_moment_has_its_counts_and_those_who_have_gone(start, cgroups, work, engine):
    cgroups.make("web", "cron", "idle")
    daemon = start(*QUICK, "--engine", engine)
    live, times = [], []
    for n in 1000, 2000, 4000:
        work("web", n)
        work("cron", n // 2)
        live.append(daemon.containers())
        times.append(await_store(daemon))
    os.rmdir(cgroups.folder("cron"))
    await_store(daemon)

    for then, time_ns in zip(live, times):
        past = daemon.containers("--at", rfc3339(time_ns))
        assert {k: faults(c) for k, c in past.items()} == {k: faults(c) for k, c in then.items()}
        assert {k: c["since_ns"] for k, c in past.items()} == \
            {k: c["since_ns"] for k, c in then.items()}
    later = daemon.one(cgroups.path("web"), "--at", rfc3339(times[2]), "--window",
                       f"{times[2] - times[0] - 1}ns")
    assert counter(later)["delta"] == faults(later) - faults(live[0][cgroups.path("web")])

    snapshots = export(daemon)
    for name in "web", "cron":
        assert summed(snapshots, name) == faults(live[2][cgroups.path(name)])
    assert [row.get("exited", False) for row in rows_of(snapshots, "cron")][-2:] == [False, True]
    assert len(rows_of(snapshots, "idle")) == len(snapshots)
    assert_windows_join(snapshots)


def test_the_past_has_the_fields_and_takes_the_selectors_of_the_present(start, cgroups, work):
    ids = ["3f9a" * 16, "3f9a" * 15 + "0000", "7b1c" * 16]
    for name in "lxc/web", *(f"docker/{each}" for each in ids):
        work(name, 100)
    daemon = start(*QUICK, match=None)
    at = rfc3339(await_store(daemon))

    def keys(value):
        return {key: keys(part) for key, part in value.items()} if isinstance(value, dict) else 0

    for fields in "counters", "cpu", "memory,tasks", "io,pressure", "runqueue":
        now, then = (daemon.one("web", "--fields", fields, *more) for more in ([], ["--at", at]))
        assert keys(then) == keys(now)
    for selector in ("web", "w*", "7b1c", "3f9a", "3f9", ids[0], "none", "runtime=none",
                     cgroups.path("docker/*"), cgroups.path("lxc/web/"), cgroups.path("*")):
        now, then = (daemon.cgperf("stat", "--json", selector, *more)
                     for more in ([], ["--at", at]))
        assert (then.returncode, then.stderr) == (now.returncode, now.stderr)
        assert {c["id"] for c in json.loads(then.stdout).get("containers", [])} == \
            {c["id"] for c in json.loads(now.stdout).get("containers", [])}


def test_a_span_is_exported_anonymized_and_drawn(start, work, folder):
    daemon = start(*QUICK, match="secret*")
    times = []
    for n in 1000, 2000, 4000:
        work("secret", n)
        times.append(rfc3339(await_store(daemon)))
    span = "--since", times[0], "--until", times[1]

    assert daemon.cgperf("watch", *span, "-o", folder / "a.gz").returncode == 0
    recorded = [json.loads(line) for line in gzip.open(folder / "a.gz")][1:]
    assert 2000 <= summed(recorded, "secret") < 2500
    (merged,) = export(daemon, *span, "--interval", "1m")
    assert summed([merged], "secret") == summed(recorded, "secret")
    assert "secret" not in daemon.cgperf("watch", *span, "--anonymize", "-o", "-").stdout
    assert daemon.cgperf("analyze", "--since", "1h", "--svg", "-").stdout.startswith("<svg")


def test_totals_that_start_over_leave_no_second_row(start, cgroups, work):
    """As when a runtime makes the directory that counts after the others."""
    if "cpu" not in MOUNTS or MOUNTS["cpu"] == COUNTING:
        pytest.skip("this takes a hierarchy that does not count")
    daemon = start(*QUICK)
    os.makedirs(cgroups.folder("late", MOUNTS["cpu"]))
    await_store(daemon)
    work("late", 1000)
    await_store(daemon)
    assert faults(daemon.one("*/late", "--at", rfc3339(await_store(daemon)))) >= 1000


def test_after_a_kill_a_container_has_one_row_and_no_earlier_cpu_time(start, cgroups, workload):
    cgroups.make_everywhere("web")
    workload(*cgroups.join_everywhere("web"), "spin", 1000).finish()
    daemon = start(*QUICK)
    await_store(daemon)
    daemon.process.kill()
    daemon.process.wait()
    down_ns = time.time_ns()
    daemon = start(*QUICK)
    await_store(daemon)

    assert {row["cpus"] for row in rows_of(export(daemon), "web")} == {0}
    assert daemon.one("*/web", "--at", "now", "--window", "1m")["cpus"] == 0
    result = daemon.cgperf("stat", "--json", "--at", rfc3339(down_ns))
    assert "nothing is stored of" in result.stderr
    assert json.loads(result.stdout)["time_ns"] < down_ns


def test_an_incident_shows_each_of_its_verdicts(start, cgroups, workload, bpf):
    def spin(name):
        cgroups.make_everywhere(f"lxc/{name}")
        return workload(*cgroups.join_everywhere(f"lxc/{name}"), "pin",
                        max(os.sched_getaffinity(0)), "say", "in", "spin", 120_000).expect("in")

    def verdicts(*arguments):
        lines = daemon.cgperf("incidents", "--json", *arguments).stdout.splitlines()
        return [(i["id"], i["suspects"][0]["id"]) for i in map(json.loads, lines)
                if i["victim"] == "victim" and i.get("suspects")]

    daemon = start(*QUICK, "--detect-interval", "200ms", match=None)
    spin("victim")
    first = spin("first")
    (incident, _), = wait_for(verdicts)
    spin("second")
    first.stop()
    wait_for(lambda: verdicts() == [(incident, "second")])
    await_store(daemon)
    assert verdicts("--since", "1h") == [(incident, "first"), (incident, "second")]
    assert verdicts("--since", "1h", "first")[0] == (incident, "first")
    assert "It began at 2" in " ".join(daemon.cgperf("incidents").stdout.split())


def test_other_events_bring_no_exit_again(start, cgroups, work):
    daemon = start(*QUICK)
    work("gone", 1000)
    await_store(daemon)
    cgroups.remove("gone")
    daemon.stop()
    daemon = start(*QUICK, "--events", "task-clock", "--detect", "off")
    await_store(daemon)
    assert sum(row.get("exited", False) for row in rows_of(export(daemon), "gone")) == 1
    assert daemon.cgperf("incidents", "--since", "1h").stdout == "No such incidents.\n"


def test_it_says_what_is_not_stored(start):
    daemon = start(*QUICK)
    await_store(daemon)
    for arguments, status, message in [
        (["stat", "--at", "2h"], 1, "; the first snapshot after is of 2"),
        (["why", "--at", "2h"], 1, "nothing is stored of 2"),
        (["watch", "--since", "3h", "--until", "2h"], 1, "nothing is stored of that time"),
        (["watch", "--since", "2h", "--until", "3h"], 2, "which is not before --until"),
        (["stat", "--at", "2999-01-01"], 2, "is still to come"),
        (["incidents", "--since", "lately"], 2, '"lately" is no time'),
    ]:
        result = daemon.cgperf(*arguments)
        assert result.returncode == status and message in result.stderr, result.stderr
    assert daemon.cgperf("stat", "--at", "now").stdout.startswith("The ")


def test_it_is_private_and_can_be_turned_off(start):
    daemon = start(*QUICK)
    await_store(daemon)
    assert stat.S_IMODE((daemon.state / "history").stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in segments(daemon)} == {0o600}
    daemon.stop()
    shutil.rmtree(daemon.state / "history")

    daemon = start(*QUICK, "--history", "off")
    assert "set history = on" in daemon.cgperf("stat", "--at", "1s").stderr
    assert "history" not in daemon.status() and not (daemon.state / "history").exists()


def test_a_torn_or_damaged_segment_costs_only_itself(start, work):
    for n in 1000, 2000, 4000, 8000:
        daemon = start(*QUICK)
        work(f"c{n}", n)
        await_store(daemon)
        await_store(daemon)
        daemon.process.kill()
        daemon.process.wait()
    damaged, torn, zeroed, _ = segments(daemon)
    damaged.write_bytes(bytes(byte ^ (i == 40) for i, byte in enumerate(damaged.read_bytes())))
    torn.write_bytes(torn.read_bytes()[:-3])
    zeroed.write_bytes(zeroed.read_bytes() + bytes(500))

    snapshots = export(start(*QUICK), warning="is damaged")
    assert [summed(snapshots, f"c{n}") // 1000 for n in (2000, 4000, 8000)] == [2, 4, 8]


def test_the_oldest_goes_first(start, cgroups):
    daemon = start(*QUICK, "--history-age", "1s")
    await_store(daemon)
    first = segments(daemon)[0]
    wait_for(lambda: not first.exists())
    assert daemon.status()["history"]["oldest_ns"] < time.time_ns() - 0.8e9
    daemon.stop()

    old = [daemon.state / "history" / f"{n:010}-{time.time_ns()}.snapshots.zst"
           for n in range(1000, 1004)]
    for path in old:
        path.write_bytes(bytes(300_000))
    daemon = start(*QUICK, "--history-size", "1MiB")
    await_store(daemon)
    assert [path.exists() for path in old] == [False, True, True, True]
    assert 900_000 < daemon.status()["history"]["bytes"] <= 2**20


def test_a_failing_disk_shows_and_costs_no_count(start, cgroups, work):
    daemon = start(*QUICK)
    work("web", 1000)
    await_store(daemon)
    history = daemon.state / "history"
    with daemon.paused():
        history.rename(daemon.state / "aside")
        history.write_text("")
        for path in (daemon.state / "aside").iterdir():
            shutil.copy(path, daemon.state)
            path.unlink()
    wait_for(lambda: "cannot store the history" in str(daemon.status().get("warnings")))
    work("web", 2000)
    work("brief", 3000)
    cgroups.remove("brief")
    ticks = daemon.status()["ticks"]
    wait_for(lambda: daemon.status()["ticks"] > ticks + 6)

    with daemon.paused():
        history.unlink()
        history.mkdir()
        for path in daemon.state.glob("*.zst"):
            path.rename(history / path.name)
    await_store(daemon)
    assert "history" not in str(daemon.status().get("warnings"))
    (brief,) = rows_of(export(daemon), "brief")
    assert brief["exited"] and faults(brief) == pytest.approx(3000, abs=60)
    assert summed(export(daemon), "web") == faults(daemon.one("*/web"))


def test_a_disk_that_hangs_holds_up_no_tick(start, work):
    daemon = start(*QUICK)
    work("web", 1000)
    await_store(daemon)
    with daemon.paused():
        (path,) = segments(daemon)
        path.unlink()
        os.mkfifo(path)  # Opening it waits for a reader.
    ticks = daemon.status()["ticks"]
    wait_for(lambda: daemon.status()["ticks"] > ticks + 10)
    last_ns = stored_ns(daemon)
    work("web", 2000)
    wait_for(lambda: daemon.status()["ticks"] > ticks + 20)
    assert stored_ns(daemon) == last_ns

    with open(path, "rb") as pipe:
        path.unlink()
        pipe.read()
    await_store(daemon)
    assert summed(export(daemon), "web") == faults(daemon.one("*/web"))


def test_an_incident_has_its_seconds_its_culprit_and_outlasts_the_daemon(start, cgroups, workload,
                                                                         bpf):
    cpu = max(os.sched_getaffinity(0))

    def spin(name):
        cgroups.make_everywhere(f"lxc/{name}")
        return workload(*cgroups.join_everywhere(f"lxc/{name}"), "pin", cpu, "say", "in",
                        "spin", 120_000).expect("in")

    def listed(*arguments):
        result = daemon.cgperf("incidents", "--json", *arguments)
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    settings = "--interval", "200ms", "--detect-interval", "200ms", "--history-interval", "3s"
    victim, hog = spin("victim"), spin("hog")
    daemon = start(*settings, match=None)
    (incident,) = wait_for(lambda: [i for i in listed("victim")
                                    if i["victim"] == "victim" and i["state"] != "CLOSED"])
    at_ns = await_store(daemon)
    truth = daemon.one("victim")
    for each in victim, hog:
        each.stop()
    cgroups.remove("lxc/hog")
    ticks = daemon.status()["ticks"]
    wait_for(lambda: daemon.status()["ticks"] > ticks + 7)
    daemon.stop()
    (daemon.state / "open-incidents").unlink()
    daemon = start(*settings, match=None)

    coarse, fine = (export(daemon, "--until", rfc3339(at_ns), *more)
                    for more in ([], ["--interval", "100ms"]))
    assert len(fine) > len(coarse) and all(s["host"]["window_ns"] < 2e9 for s in fine[1:])
    waited = [sum(row["runqueue"]["delta_ns"] for row in rows_of(each, "victim"))
              for each in (coarse, fine)]
    assert waited[0] == waited[1] and 0 < waited[0] <= truth["runqueue"]["total_ns"]
    for snapshot in fine[1:]:
        (waiting,), (running,) = ([row["runqueue"] for row in rows_of([snapshot], name)]
                                  for name in ("victim", "hog"))
        assert sum(share["delta_ns"] for share in waiting["shares"]) == waiting["delta_ns"]
        assert sum(share["delta_ns"] for share in waiting["shares"] if share.get("id") == "hog") \
            == pytest.approx(running["ran_ns"], rel=0.15, abs=5e7)

    *lived, exited = rows_of(export(daemon, "--interval", "100ms"), "hog")
    assert exited["exited"] and exited["window_ns"] > 1000 and exited["cpus"] < 1.5
    assert not any(row.get("exited") or row["cpus"] == 0 for row in lived[1:])

    second = fine[-2]
    assert daemon.stat("--at", rfc3339(second["time_ns"] - 1000))["time_ns"] == second["time_ns"]
    assert "hog" in daemon.cgperf("why", "--at", rfc3339(at_ns), "victim").stdout
    assert incident["id"] not in [i["id"] for i in listed()]
    assert incident["id"] in [i["id"] for i in listed("--since", "1h", "hog")]
    assert listed("--since", "1h", "other") == []


def test_a_step_of_the_wall_clock_loses_and_doubles_nothing(folder, cgroups, cleanup, pb, work):
    rig = FaultRig(folder, cgroups, cleanup, pb)
    cgroups.make("lxc/web")
    daemon = rig.launch(*QUICK)
    daemon.wait_until_serving()
    for step_days in -20, 40, 0:
        work("lxc/web", 1000)
        await_store(daemon)
        work(f"lxc/born{step_days}", 1000)
        daemon.containers()
        rig.control.wall_shift_ns += step_days * 86400 * SECOND
    await_store(daemon)
    snapshots = export(daemon)
    assert all(1000 < row["window_ns"] < 60 * SECOND for s in snapshots for row in s["containers"])
    assert summed(snapshots, "web") == faults(daemon.one("web"))
    assert_windows_join(snapshots)


def test_top_steps_and_jumps_through_the_past(start, cgroups, cleanup, folder):
    cgroups.make("lxc/first")
    daemon = start("--interval", "10ms", "--history-interval", "10ms", match=None)
    await_store(daemon)
    for name in "second", "third":
        daemon.stop()
        cgroups.make(f"lxc/{name}")
        daemon = start("--interval", "1m", match=None)
        wait_for(lambda: stored_ns(daemon))
    born_ns = next(s["time_ns"] for s in export(daemon) if rows_of([s], "second"))

    screen = Top(folder, ["--socket", daemon.socket, "--at", rfc3339(born_ns)], (120, 30), {})
    cleanup.callback(screen.tmux, "kill-server")

    def lists(*names):
        screen.until(lambda text: set(re.findall(r"^\W*(first|second|third) ", text, re.M)) ==
                     set(names))
    lists("first", "second")
    for key, *names in (("Left", "first"), ("Right", "first", "second"),
                        ("]", "first", "second", "third"), ("Left", "first", "second"),
                        ("f", "first", "second", "third"), ("[", "first")):
        screen.press(key)
        lists(*names)
    screen.quit()


@pytest.mark.parametrize("has_store", [False, True], ids=["alone", "systemd"])
@pytest.mark.parametrize("rounds", [10, pytest.param(60, marks=pytest.mark.slow)])
def test_history_and_a_recording_hold_through_random_kills_and_restarts(
        start, cgroups, cleanup, own, folder, work, bpf, rounds, has_store):
    """A kill may lose what it left unsaid. With a store, that is only exits, which are counted."""
    dice = random.Random(int(os.environ.get("CGPERF_SEED", "17")))
    start = own(Manager(start, folder)).start if has_store else start
    daemon = start(*QUICK)
    watching = watcher(cleanup)(daemon, "--json")
    done, unsafe, at_risk, removed = (collections.Counter() for _ in range(4))

    def work_at_random():
        name = dice.choice(["a", "b", f"brief{len(done)}"])
        n = dice.randrange(1, 5) * 1000
        work(name, n)
        done[name] += n
        unsafe[name] += n
        if name not in ("a", "b"):
            cgroups.remove(name)
            removed[name] += 1

    def settle():
        await_store(daemon)
        watching.wait_for_more()
        unsafe.clear()

    settle()
    for _ in range(rounds):
        work_at_random()
        if (how := dice.choice([signal.SIGTERM, signal.SIGKILL, 0])) == 0:
            continue
        if dice.random() < 0.3:
            settle()
        if has_store and how == signal.SIGKILL:
            kill_while_idle(daemon)
        daemon.process.send_signal(how)
        daemon.process.wait()
        if how == signal.SIGKILL:
            at_risk.update({k: n for k, n in unsafe.items() if removed[k] or not has_store})
        if has_store:
            work_at_random()
        daemon = start(*QUICK)
        settle()
    settle()

    stored = ([json.loads(line) for line in daemon.cgperf(
        "watch", "--json", "--since", "1d", "--interval", interval).stdout.splitlines()]
        for interval in ("100ms", "1m"))
    for snapshots in *stored, watching.snapshots():
        n_lost = 0
        for name, n in done.items():
            assert n - at_risk[name] <= summed(snapshots, name) <= n * 1.02, name
            exits = sum(row.get("exited", False) for row in rows_of(snapshots, name))
            assert exits == removed[name] or (exits == 0 and at_risk[name]), name
            n_lost += removed[name] - exits
        assert not has_store or sum(s.get("dropped_exits", 0) for s in snapshots) == n_lost


def test_one_that_hardly_runs_has_its_counts_and_its_last_usage(start, cgroups, workload, bpf):
    cgroups.make_everywhere("web")
    light = workload(*cgroups.join_everywhere("web"), "hold", 8, "say", "in", "wait", "faults", 50,
                     "say", "out", "wait").expect("in")
    daemon = start("--interval", "50ms", "--history-interval", "1s")
    before = daemon.one("*/web", "--at", rfc3339(wait_for(lambda: stored_ns(daemon))))
    light.resume().expect("out")
    after = daemon.one("*/web", "--at", rfc3339(await_store(daemon)))
    assert faults(after) - faults(before) == pytest.approx(50, abs=10)
    assert after["usage"]["cpu_ns"] > before["usage"]["cpu_ns"]
    assert after["usage"]["memory_bytes"] == pytest.approx(8 << 20, rel=0.2)


def is_part_of(part, whole):
    if isinstance(part, dict):
        return all(key in whole and is_part_of(value, whole[key]) for key, value in part.items())
    if isinstance(part, list):
        return len(part) == len(whole) and all(map(is_part_of, part, whole))
    return part == whole


def test_what_version_1_stored_opens_whole(start, folder):
    shutil.copytree(SOURCE / "tests/recordings/history-version1", folder / "state/history")
    daemon = start("--history-age", "3650d")
    with gzip.open(SOURCE / "tests/recordings/history-version1.jsonl.gz") as expected:
        incident, *snapshots = map(json.loads, expected)
    result = daemon.cgperf("watch", "--json", "--interval", "100ms", f"--count={len(snapshots)}",
                           "--since", rfc3339(snapshots[0]["time_ns"] - SECOND))
    assert is_part_of(snapshots, [json.loads(line) for line in result.stdout.splitlines()])
    listed = daemon.cgperf("incidents", "--json", "--since", "3650d").stdout.splitlines()
    assert is_part_of(incident, json.loads(listed[0]))
