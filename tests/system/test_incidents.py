"""Every way that incidents leave the daemon. Most are scripted, through stage.c."""
import json
import os
import re
import select
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, MOUNTS, run, wait_for
from test_top import Top
from web import Web, samples, value

QUICK = "--interval", "10ms", "--detect-interval", "10ms"
STAGED = "tests/cgperfd-staged"


def incident(name, state="OPEN", time_ns=1_800_000_000 * 10**9, **fields):
    return {"id": name, "time_ns": time_ns, "state": state, "victim": "id-web",
            "victim_name": "web", "victim_cgroup": "/web", "harm": "CPU_WAIT", "cause": "NEIGHBOUR",
            "slowdown": 1.5, "suspects": [{"id": "id-hog", "cgroup": "/hog", "score": 0.9,
                                           "name": "hog"}], **fields}


@pytest.fixture
def staged(start, folder):
    def start_staged(*arguments, env=None, **options):
        return start(*QUICK, *arguments, program=STAGED, **options,
                     env={**os.environ, "STAGE_SCRIPT": str(folder / "script"), **(env or {})})
    return start_staged


@pytest.fixture
def report(folder):
    """Has the detector report these, in one evaluation."""
    def report_now(*incidents):
        (folder / "draft").write_text("".join(json.dumps(i) + "\n" for i in incidents))
        (folder / "draft").rename(folder / "script")
        wait_for(lambda: not (folder / "script").exists())
    return report_now


class Follower:
    """cgperf incidents --follow --json."""

    def __init__(self, daemon):
        self.process = subprocess.Popen(
            [BUILD / "cgperf", "--socket", daemon.socket, "incidents", "--follow", "--json"],
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)

    def next(self):
        assert select.select([self.process.stdout], [], [], 30)[0], "nothing came"
        return json.loads(self.process.stdout.readline())

    def finish(self):
        """Returns what else it printed, and its notices."""
        self.process.terminate()
        rest, notices = self.process.communicate(timeout=30)
        assert self.process.returncode == 0, notices
        return rest.decode(), notices.decode()


@pytest.fixture
def follow(cleanup):
    def start_following(daemon):
        follower = Follower(daemon)
        cleanup.callback(lambda: follower.process.returncode is None and follower.finish())
        return follower
    return start_following


def listed(daemon):
    result = daemon.cgperf("incidents", "--json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def await_evaluations(daemon, n):
    goal = daemon.status()["detector"]["looks"] + n
    wait_for(lambda: daemon.status()["detector"]["looks"] >= goal)


def follow_request(pb, request_id):
    return pb.Request(id=request_id, incidents=pb.IncidentsRequest(follow=True))


def test_the_command_lists_open_and_recent_incidents(staged, report):
    daemon = staged()
    assert listed(daemon) == []
    assert daemon.cgperf("incidents").stdout == "No open or recent incidents.\n"

    report(incident("a"), incident("b"), incident("a", "CLOSED"))
    assert listed(daemon) == [incident("b"), incident("a", "CLOSED")]
    first, second = daemon.cgperf("incidents", env={"TZ": "UTC"}).stdout.splitlines()
    assert first.startswith("2027-01-15 08:00:00  OPEN     web is 50% slower")
    assert "because of hog" in first and "CLOSED   web was" in second
    assert "1 open incident\n" in daemon.cgperf("status").stdout


def test_a_detector_that_is_off_says_so_and_stores_no_norms(start):
    web = Web(start, "--detect", "off")
    for arguments in [], ["--follow"]:
        result = web.daemon.cgperf("incidents", *arguments)
        assert result.returncode == 1 and "set detect = on" in result.stderr
    assert "detector" not in web.daemon.status()
    assert "incident" not in web.get("/metrics")
    web.daemon.stop()
    assert not (web.daemon.state / "norms").exists()


def test_following_on_the_socket(staged, report, connect, pb):
    daemon = staged()
    report(incident("a"))
    client = connect(daemon).send(follow_request(pb, 5))
    assert client.receive().incident.id == "a"
    assert client.receive() == pb.Response(id=5)

    for wrong in follow_request(pb, 6), pb.Request(id=5, subscribe=pb.SubscribeRequest()):
        assert client.send(wrong).receive().error.code == pb.Error.BAD_REQUEST
    client.send(pb.Request(id=7, incidents=pb.IncidentsRequest()))
    assert client.receive().incident.id == "a"
    assert client.receive() == pb.Response(id=7, done=True)

    report(incident("a", "UPDATED"))
    pushed = client.receive()
    assert (pushed.id, pushed.done, pushed.incident.state) == (5, False, pb.Incident.UPDATED)

    client.send(pb.Request(id=8, cancel=pb.CancelRequest(id=5)))
    assert [client.receive(), client.receive()] == [pb.Response(id=i, done=True) for i in (5, 8)]
    report(incident("a", "CLOSED"))
    assert client.status().detector.looks > 0


def test_a_follower_that_stops_reading_is_told_what_it_missed(staged, report, connect, pb):
    daemon = staged("--log-level", "error")
    slow, slower = (connect(daemon).send(follow_request(pb, 1)) for _ in range(2))
    assert slow.receive() == slower.receive() == pb.Response(id=1)
    slow.socket.shutdown(socket.SHUT_WR)

    report(incident("large", victim_job="x" * 4_000_000))
    for client in slow, slower:
        assert select.select([client.socket], [], [], 30)[0]
    for state in "OPEN", "UPDATED", "CLOSED":
        report(incident("a", state))
    assert slow.receive().incident.id == "large"
    last = slow.receive().incident
    assert (last.id, last.state, last.dropped) == ("a", pb.Incident.CLOSED, 2)

    report(*(incident(str(i), "CLOSED") for i in range(1000)))
    assert [slow.receive().incident.id for _ in range(1000)] == [str(i) for i in range(1000)]
    assert slower.receive().incident.id == "large"
    assert [slower.receive().incident.id for _ in range(1000)] == [str(i) for i in range(1000)]
    refusal = slower.receive()
    assert (refusal.id, refusal.done, refusal.error.code) == (1, True, pb.Error.LIMIT_EXCEEDED)
    assert len(listed(daemon)) == 1001


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_open_incidents_outlast_the_daemon_however_it_ends(staged, report, follow, ending):
    daemon = staged()
    report(incident("a"), incident("b", "CLOSED"))
    follower = follow(daemon)
    assert [follower.next()["id"], follower.next()["id"]] == ["a", "b"]
    report(incident("a", "UPDATED", slowdown=2.0, victim_job="latest"))
    last = follower.next()
    wait_for(lambda: (daemon.state / "open-incidents").exists()
             and b"latest" in (daemon.state / "open-incidents").read_bytes())

    getattr(daemon.process, ending)()
    daemon.process.wait()
    daemon = staged("--detect-interval", "1m")
    assert listed(daemon) == [last]
    daemon.stop()

    # Its victim is not there, so the harm has ended.
    staged()
    closed = follower.next()
    assert closed == {**last, "state": "CLOSED", "time_ns": closed["time_ns"]}
    report(incident("c"))
    assert follower.next()["id"] == "c"
    rest, notices = follower.finish()
    assert rest == "" and "lost cgperfd" in notices


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_open_incidents_close_if_they_cannot_be_saved(staged, report, follow, folder, ending):
    (folder / "state/open-incidents").mkdir(parents=True)
    daemon = staged()
    report(incident("a"))
    follower = follow(daemon)
    assert follower.next() == incident("a")

    getattr(daemon.process, ending)()
    daemon.process.wait()
    if ending == "kill":
        staged()
    last = follower.next()
    assert last == incident("a", "CLOSED", last["time_ns"], interrupted=True)


def test_open_incidents_close_after_a_reboot(staged, report):
    daemon = staged()
    report(incident("a"))
    daemon.stop()
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    saved = daemon.state / "open-incidents"
    saved.write_bytes(saved.read_bytes().replace(boot_id, b"0" * len(boot_id)))
    (last,) = listed(staged())
    assert last == incident("a", "CLOSED", last["time_ns"], interrupted=True)


def test_a_follower_that_loses_its_connection_repeats_nothing(staged, report, follow):
    daemon = staged("--log-level", "error")
    report(incident("stays"), incident("goes"))
    follower = follow(daemon)
    assert [follower.next()["id"], follower.next()["id"]] == ["stays", "goes"]
    report(incident("stays", "UPDATED"))
    assert follower.next()["state"] == "UPDATED"

    report(incident("goes", "CLOSED"), *(incident(str(i), "CLOSED") for i in range(1000)))
    assert [follower.next()["id"] for _ in range(1001)] == [*map(str, range(1000)), "goes"]
    rest, notices = follower.finish()
    assert rest == "" and "fell behind" in notices


def test_metrics(staged, report):
    web = Web(staged)
    report(incident("a", victim='say "hi"'), incident("b", "OPEN"), incident("b", "CLOSED"))
    text = web.get("/metrics")
    kind = {"harm": "CPU_WAIT", "cause": "NEIGHBOUR"}
    assert value(text, "cgperf_incidents_open", **kind) == 1
    assert value(text, "cgperf_incidents_total", **kind) == 2
    assert samples(text, "cgperf_incident_slowdown_ratio") == [({"id": 'say "hi"', **kind}, 1.5)]
    assert value(text, "cgperf_incident_suspect_score", suspect="id-hog", suspect_name="hog") == 0.9
    assert value(text, "cgperf_daemon_detector_looks_total") > 0
    if shutil.which("promtool"):
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


@pytest.mark.parametrize("suspect, name", [
    ({"name": "ci/run-7/make", "job": "ci/run/make"}, "ci/run-7/make"),
    ({"name": "ci/run-7/make", "job": "ci/run/make", "whole_job": True}, "ci/run/make"),
    ({}, "gone")])
def test_metrics_name_a_suspect_that_has_exited(staged, report, suspect, name):
    web = Web(staged)
    report(incident("a", suspects=[{"id": "gone", "score": 1, **suspect}]))
    assert value(web.get("/metrics"), "cgperf_incident_suspect_score", suspect_name=name) == 1


def test_each_change_is_in_the_journal_once_with_its_fields(staged, report, folder):
    (folder / "state/open-incidents").mkdir(parents=True)  # So that none can be saved.
    as_under_systemd = 'JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2) exec "$@"'
    daemon = staged(wrapper=["sh", "-c", as_under_systemd, "sh"])
    report(incident("a"), incident("a", "UPDATED", cause="OWN_QUOTA", suspects=[]))
    daemon.stop()

    entries = [dict(line.split("=", 1) for line in entry.splitlines())
               for entry in daemon.log().strip().split("\n\n")]
    opened, updated, closed = (entry for entry in entries if entry["CGPERF_TOPIC"] == "incident")
    assert "web is 50% slower" in opened.pop("MESSAGE")
    assert opened.items() >= {
        "PRIORITY": "4", "MESSAGE_ID": "6d1f0c3be5a14e7c9b0a52c7d84e93f1", "CGPERF_INCIDENT": "a",
        "CGPERF_STATE": "OPEN", "CGPERF_HARM": "CPU_WAIT", "CGPERF_CAUSE": "NEIGHBOUR",
        "CGPERF_VICTIM": "id-web", "CGPERF_CGROUP": "/web", "CGPERF_SLOWDOWN": "1.500",
        "CGPERF_SUSPECT": "id-hog", "CGPERF_SUSPECT_CGROUP": "/hog",
        "CGPERF_SUSPECT_SCORE": "0.900"}.items()
    assert updated["PRIORITY"] == "6" and "CGPERF_SUSPECT" not in updated
    assert (closed["CGPERF_STATE"], closed["CGPERF_INTERRUPTED"]) == ("CLOSED", "1")


@pytest.fixture
def top(cleanup, folder):
    def start_top(*arguments):
        started = Top(folder, arguments, (120, 30), {})
        cleanup.callback(started.tmux, "kill-server")
        return started
    return start_top


def test_top_shows_incidents_as_they_come_and_go(staged, report, cgroups, top):
    cgroups.make("web", "hog")
    daemon = staged()
    parties = {"victim": cgroups.path("web"), "suspects": [{"id": cgroups.path("hog")}]}
    screen = top("--socket", daemon.socket, "--interval", "50ms")
    screen.shows(r"/web ")

    report(incident("a", **parties))
    screen.shows(r"/web \(slowed\)", r"/hog \(suspect\)", r"^\* web is 50% slower")
    report(incident("a", "CLOSED", **parties))
    screen.until(lambda text: "i incidents" in text and "slow" not in text)
    screen.press("i").shows(r"^01-15 08:00:00 +web was up to 50% slower")
    screen.press("x").shows("CONTAINER")
    screen.quit()


def test_a_chosen_event_that_is_not_counted_stops_the_start(start, folder, cgroups):
    def refusal(*arguments):
        result = run("cgperfd", "--config", os.devnull, "--socket", folder / "other", "--root",
                     cgroups.root, "--state-dir", folder / "state", *arguments)
        assert result.returncode == 2
        return result.stderr

    assert "cost = cpu-clock is not counted" in refusal("--cost", "cpu-clock")
    if start().status()["events"][0].get("missing") == "NOT_SUPPORTED":
        assert "cost = cycles cannot be counted on this host" in refusal("--cost", "cycles")


def warnings_of(daemon, part):
    return [text for text in daemon.status().get("warnings", []) if part in text]


def test_damaged_norms_are_set_aside_and_new_ones_saved_while_it_runs(start, folder):
    (folder / "state").mkdir()
    (folder / "state/norms").write_text("cgperfd-norms 1\njob")
    daemon = start(*QUICK)
    wait_for(lambda: "norms_saved_ns" in daemon.status()["detector"])
    assert len(warnings_of(daemon, "set aside as norms.damaged")) == 1
    assert daemon.log().count("set aside") == 1
    assert (daemon.state / "norms.damaged").read_text() == "cgperfd-norms 1\njob"

    daemon.process.kill()
    daemon.process.wait()
    daemon = start(*QUICK)
    wait_for(lambda: daemon.status()["detector"]["looks"])
    assert not warnings_of(daemon, "norms")


def test_norms_of_the_chosen_events_are_learned_and_outlive_restarts(start, cgroups, workload):
    cgroups.make_everywhere("web")  # Only --match makes it a container, so its path is its job.
    arguments = ("--interval", "50ms", "--detect-interval", "50ms", "--events",
                 "task-clock,cpu-clock", "--cost", "task-clock", "--work", "cpu-clock")
    busy = workload(*cgroups.join_everywhere("web"), "say", "in", "spin", 120_000)
    busy.expect("in")
    daemon = start(*arguments)
    norms = daemon.state / "norms"
    wait_for(lambda: norms.exists() and re.search(rf"\njob \S+ [1-9].* {cgroups.path('web')}\n",
                                                  norms.read_text()))
    busy.process.kill()
    busy.process.wait()
    daemon.stop()
    learned = norms.read_text()
    assert "\nmeasure task-clock/cpu-clock\n" in learned

    daemon = start(*QUICK, *arguments[4:])
    wait_for(lambda: "norms_saved_ns" in daemon.status()["detector"])
    norms.unlink()
    daemon.stop()
    assert norms.read_text() == learned


@pytest.mark.parametrize("spoil, warning", [
    ("! head -c 1M /dev/zero >state/filler 2>&-", "No space left on device; make room there"),
    ("mount -o remount,ro state", "Read-only file system; make it a folder that the daemon can"),
], ids=["full", "read-only"])
def test_a_full_or_read_only_folder_keeps_the_old_norms(start, folder, spoil, warning):
    start().stop()
    old = (folder / "state/norms").read_text()
    on_a_small_disk = (f'cd {folder}; cp state/norms old; mount -t tmpfs -o size=64k none state; '
                       f'cp old state/norms; {spoil}; exec "$@"')
    daemon = start(*QUICK, "--events", "task-clock,cpu-clock", "--cost", "task-clock", "--work",
                   "cpu-clock", wrapper=["unshare", "--mount", "sh", "-ec", on_a_small_disk, "sh"])
    wait_for(lambda: warnings_of(daemon, warning))
    await_evaluations(daemon, 1)
    state = Path(f"/proc/{daemon.process.pid}/root{daemon.state}")
    assert (state / "norms").read_text() == old
    daemon.stop()
    assert daemon.log().count(warning) == 1


def test_user_only_events_have_norms_of_their_own(start, folder):
    norms = folder / "fleet.csv"
    norms.write_text("job,cpu_model,mean,deviation,measure\nweb,Any,1,0,cycles:u/instructions:u\n")
    daemon = start(*QUICK, "--events", "cpu-cycles:u,instructions:u,task-clock",
                   "--fleet-norms", norms)
    wait_for(lambda: "fleet_norms_read_ns" in daemon.status()["detector"])
    daemon.stop()
    assert "\nmeasure cpu-cycles:u/instructions:u\n" in (daemon.state / "norms").read_text()


def test_fleet_norms_follow_the_file_and_the_setting(start, folder):
    config, norms = folder / "conf", folder / "fleet.csv"
    config.write_text(f"fleet-norms = {norms}\n")
    os.mkfifo(norms)
    daemon = start(*QUICK, "--config", config)

    def read_ns():
        return daemon.status()["detector"].get("fleet_norms_read_ns")

    def put(text):
        (folder / "draft").write_text(text)
        (folder / "draft").rename(norms)

    wait_for(lambda: warnings_of(daemon, "not a regular file; there are none"))
    put("job,cpu_model,mean,deviation\nweb,Any,1.2,0.1\n")
    (warning,) = wait_for(lambda: warnings_of(daemon, "no norm for this host"))
    model = daemon.stat().get("cpu_model", "")
    assert f'"{model}"' in warning and read_ns()

    put(f'job,cpu_model,mean,deviation\nweb,"{model}",1.2,0.1\n')
    wait_for(lambda: not warnings_of(daemon, "fleet"))

    put("job,cpu_model,mean,deviation\nweb,Any,much,0.1\n")
    (warning,) = wait_for(lambda: warnings_of(daemon, "fleet"))
    assert "line 2" in warning and "the last good norms stand" in warning and read_ns()

    config.write_text("")
    assert "restart" not in daemon.reload()
    wait_for(lambda: not read_ns())
    assert not warnings_of(daemon, "fleet")
    assert daemon.log().count("read the fleet's norms") == 2


def analyze(recording):
    result = run("cgperf", "analyze", "--json", recording)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.skipif("v2" not in MOUNTS, reason="pressure needs cgroup v2")
def test_a_real_hog_is_named_alike_by_the_daemon_analyze_and_top(start, cgroups, workload, folder,
                                                                 follow, top, engine):
    for name in "victim", "hog", "idle":
        cgroups.make_everywhere(f"lxc/{name}")
    cpu = max(os.sched_getaffinity(0))

    def spin(name):
        return workload(*cgroups.join_everywhere(f"lxc/{name}"), "pin", cpu, "say", "in",
                        "spin", 120_000)

    # With twenty times the usual weight, the two have their CPU even on a busy machine.
    cgroups.file("", "cpu", "cpu.shares", "cpu.weight").write_text(
        "20480" if "cpu" in MOUNTS else "2000")
    spin("victim").expect("in")
    daemon = start("--interval", "100ms", "--detect-interval", "100ms", "--engine", engine,
                   program=STAGED, match=None,
                   env={**os.environ, "STAGE_RECORDING": str(folder / "snapshots")})
    if "cpu_wait_ns" not in daemon.one("victim")["usage"]:
        pytest.skip("this kernel does not measure pressure")
    follower = follow(daemon)
    await_evaluations(daemon, 30)

    # Other load that happens to begin with the hog rightly leaves it in doubt, so it comes again.
    for _ in range(15):
        hog = spin("hog")
        await_evaluations(daemon, 15)
        if any(i["cause"] == "NEIGHBOUR" and i["state"] != "CLOSED" for i in listed(daemon)):
            break
        hog.process.kill()
        await_evaluations(daemon, 10)
    heard = [follower.next()]
    while heard[-1]["cause"] != "NEIGHBOUR":
        heard.append(follower.next())

    figures = {}

    def is_refreshed():
        return any(figures.setdefault((i["id"], i["time_ns"]), i["evidence"]) != i["evidence"]
                   for i in listed(daemon))

    wait_for(is_refreshed)
    daemon.stop()
    assert (heard[-1]["victim_name"], heard[-1]["harm"]) == ("victim", "CPU_WAIT")
    assert [suspect["cgroup"] for suspect in heard[-1]["suspects"]] == [cgroups.path("lxc/hog")]
    assert "because of hog" in daemon.log()
    if engine == "bpf":
        assert 0 < heard[-1]["suspects"][0]["wait_ns"] <= heard[-1]["evidence"]["wait_ns"]
    else:
        assert " victim\n" in (daemon.state / "norms").read_text()

    assert analyze(folder / "snapshots")[:len(heard)] == heard
    assert (folder / "snapshots").read_text().count(f'"cgroup":"{cgroups.path("lxc/idle")}"') == 1

    screen = top("--replay", folder / "snapshots")
    screen.press("]").shows(r"victim \(slowed\)", r"hog \(suspect\)")
    screen.press("[").until(lambda text: "paused 1/" in text and "slow" not in text)
    screen.quit()
