# SPDX-License-Identifier: MIT
"""cgperf probe on real cgroups, with a victim whose slowdown is known."""
import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from harness import (ALL_MOUNTS, BUILD, COUNTING, MOUNTS, SOURCE, Client, frame, remove_tree,
                     wait_for)

pytestmark = pytest.mark.skipif("v2" not in MOUNTS, reason="these use the freezer of cgroup v2")

MEASURE = "--events", "page-faults,context-switches", "--cost", "page-faults", "--work", \
    "context-switches"
# The spells are short, so those who take part in them go before other tests.
URGENT = "nice", "-n", "-20"
V1_FREEZER = next((row[1] for row in map(str.split, Path("/proc/self/mounts").open())
                   if row[2] == "cgroup" and "freezer" in row[3].split(",")), None)

# For each context switch it takes 4 page faults while the first file says "frozen", and otherwise
# 12 for each of the files that does not.
VICTIM = """
import mmap, os, resource, sys, time
states = [os.open(path, os.O_RDONLY) for path in sys.argv[1:]]
page, paid = mmap.mmap(-1, 1, mmap.MAP_PRIVATE), 0
while True:
    switches = sum(resource.getrusage(resource.RUSAGE_SELF)[-2:])
    running = [os.pread(state, 1, 0) not in b"1F" for state in states]
    for _ in range((switches - paid) * (12 * sum(running) if running[0] else 4)):
        page[0] = 1
        page.madvise(mmap.MADV_DONTNEED)
    if not paid:
        print(flush=True)
    paid = switches
    time.sleep(0.001)
"""


class Host:
    """A daemon, the victim "web", and the neighbour "batch", which slows it threefold."""

    def __init__(self, cleanup, cgroups, start):
        self.cleanup, self.cgroups, self.start_daemon = cleanup, cgroups, start

    def start(self, *arguments, culprits=(), **options):
        self.daemon = self.start_daemon(*(arguments or MEASURE), wrapper=URGENT, **options)
        self.add("batch")
        self.victim = self.add("web", *URGENT, sys.executable, "-c", VICTIM,
                               *(culprits or [self.freezer("batch")]), stdout=subprocess.PIPE)
        self.victim.stdout.readline()
        wait_for(lambda: self.daemon.one(self.cgroups.path("web")).get("cpus"))
        return self

    def spawn(self, *command, **options):
        process = self.cleanup.enter_context(subprocess.Popen(command, text=True, **options))
        self.cleanup.callback(process.kill)
        return process

    def add(self, name, *command, mounts=(COUNTING, MOUNTS.get("v2")), **options):
        process = self.spawn(*(command or ("sleep", "600")), **options)
        if not command:  # Its start must not make it look busy.
            wait_for(lambda: ") S " in Path(f"/proc/{process.pid}/stat").read_text(), pause=0.001)
        self.move(process.pid, name, mounts)
        return process

    def move(self, pid, name, mounts=(COUNTING, MOUNTS.get("v2"))):
        for mount in mounts:
            os.makedirs(self.cgroups.folder(name, mount), exist_ok=True)
            Path(self.cgroups.folder(name, mount), "cgroup.procs").write_text(str(pid))

    def add_busy(self, name, pulse="100,2000", **options):
        self.add(name, BUILD / "tests/workload", "pulse", pulse, **options)

    def freezer(self, name):
        return Path(self.cgroups.folder(name, MOUNTS["v2"]), "cgroup.freeze")

    def is_frozen(self, name):
        return self.freezer(name).read_text() == "1\n"

    def await_spell(self, name):
        wait_for(lambda: self.is_frozen(name), pause=0.002)

    def probe(self, *names, options=("--json", "--seconds", "600"), wrapper=(), path=None):
        return self.spawn(*wrapper, *URGENT, BUILD / "cgperf", "probe", *options, "--socket",
                          path or self.daemon.socket, *map(self.cgroups.path, names),
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)

    def shorten(self, text):
        return text.replace(self.cgroups.root + "/", "")

    def finish(self, probe, status):
        output, errors = map(self.shorten, probe.communicate(timeout=120))
        assert probe.returncode == status, output + errors
        return output, errors

    def reasons(self, probe):
        """For a probe that judges nobody."""
        result = json.loads(self.finish(probe, 1)[0])
        assert result["suspects"] == []
        return {each["id"]: each["reason"] for each in result["skipped"]}

    def plan(self, *names, **options):
        """What the probe says before it begins."""
        probe, text = self.probe(*names, **options), ""
        while "Ctrl-C" not in text:
            assert (line := probe.stderr.readline()), text
            text += self.shorten(line)
        probe.kill()
        wait_for(lambda: probe.poll() and not self.holders())
        return (re.findall(r"^  (.*)", text, re.M),
                dict(re.findall(r"^Leaving (.*) alone: (.*)\.$", text, re.M)), text)

    def holders(self):
        return list(map(int, Path(MOUNTS["v2"] + self.cgroups.root, "cgroup.procs").open()))


@pytest.fixture
def host(cleanup, cgroups, start):
    return Host(cleanup, cgroups, start)


@pytest.fixture
def v1_freezer(cleanup, cgroups):
    """Returns the file that freezes "old" on v1. Name this fixture before `host`."""
    if not V1_FREEZER:
        pytest.skip("the freezer of cgroup v1 is not mounted")
    os.makedirs(cgroups.folder("old", V1_FREEZER))
    cleanup.callback(remove_tree, V1_FREEZER + cgroups.root)
    return Path(cgroups.folder("old", V1_FREEZER), "freezer.state")


def test_the_culprit_is_confirmed_and_a_busier_neighbour_is_not(host):
    host.start().add_busy("busy")
    began = time.monotonic()
    output, plan = host.finish(
        host.probe("web", "busy", "batch", options=["--json", "--seconds", "4"]), 0)
    result = json.loads(output)
    busy, batch = result.pop("suspects")

    assert plan.splitlines()[:4] == [
        "Measuring the page-faults/context-switches of web for 4 s. Suspects, as given:",
        "  busy", "  batch",
        "Each will be frozen 8 times for 60 ms, which is 12% of the time. Ctrl-C stops."]
    assert time.monotonic() - began > 8 * 8 * 0.060
    assert result == {"victim": "web", "measure": "page-faults/context-switches", "skipped": []}
    assert set(batch) == {"id", "confirmed", "slowdown", "low", "high", "rounds"}
    for suspect, name, slowdown in (batch, "batch", 3), (busy, "busy", 1):
        assert (suspect["id"], suspect["confirmed"]) == (name, name == "batch")
        assert suspect["low"] <= suspect["slowdown"] <= suspect["high"]
        assert suspect["slowdown"] == pytest.approx(slowdown, rel=0.15)
        assert not host.is_frozen(name)
    wait_for(lambda: not host.holders())


@pytest.mark.slow
def test_one_who_only_adds_to_anothers_harm_is_not_confirmed(host):
    host.add("hog")
    host.start(culprits=[host.freezer("batch"), host.freezer("hog")])
    output, plan = host.finish(host.probe("web", "batch", "hog", options=["--json"]), 0)
    batch, hog = json.loads(output)["suspects"]

    assert "2 suspects slow it" in plan
    assert (batch["confirmed"], batch["slowdown"]) == (True, pytest.approx(6, rel=0.15))
    assert (hog["confirmed"], hog["slowdown"]) == (False, pytest.approx(1, rel=0.15))
    assert not host.is_frozen("batch") and not host.is_frozen("hog")


@pytest.mark.slow
def test_the_table_and_the_freezer_of_v1(v1_freezer, host):
    if "cpuacct" not in MOUNTS:
        pytest.skip("a container in no hierarchy but the freezer's is not found")
    host.start(culprits=[v1_freezer]).add("old", mounts=(V1_FREEZER, MOUNTS["cpuacct"]))
    leaving = host.add("50% é*")
    probe = host.probe("web", "old", "batch", "50%25 é*", options=["--seconds", "8"])
    host.await_spell("50% é*")
    leaving.kill()

    assert re.fullmatch(
        r"VERDICT        SLOWDOWN  99% INTERVAL  SUSPECT\n"
        r"confirmed         [23]\.\d\dx  \d\.\d\d to \d\.\d\d  old\n"
        r"(cleared      |not confirmed)     [01]\.\d\dx  \d\.\d\d to \d\.\d\d  batch\n"
        r"no verdict            -             -  50%25 é\* \(it has exited.*\)\n",
        host.finish(probe, 0)[0])
    assert v1_freezer.read_text() == "THAWED\n" and not host.is_frozen("50% é*")


def kill_by_command_line(host, probe):
    for pid in probe.pid, *host.holders():
        if b"cgperf" in b"".join(Path(f"/proc/{pid}/{name}").read_bytes()
                                 for name in ("comm", "cmdline")):
            os.kill(pid, signal.SIGKILL)


def kill_cgroup(host, probe):
    for pid in Path(host.cgroups.folder("shell", MOUNTS["v2"]), "cgroup.procs").open():
        os.kill(int(pid), signal.SIGKILL)


def in_cgroup(host, name):
    """A wrapper that starts the probe there."""
    host.add(name)
    return "sh", "-c", 'echo 0 >"$0" && exec "$@"', host.freezer(name).with_name("cgroup.procs")


def ending(name, action, status, message="", slow=True):
    return pytest.param(action, status, message, id=name, marks=[pytest.mark.slow] * slow)


@pytest.mark.parametrize("action, status, message", [
    ending("group killed", lambda _, probe: os.killpg(probe.pid, signal.SIGKILL), -9, slow=False),
    ending("group stopped", lambda _, probe: os.killpg(probe.pid, signal.SIGSTOP), None,
           slow=False),
    ending("holder killed", lambda host, _: os.kill(*host.holders(), signal.SIGKILL), 1,
           "has ended or stopped", slow=False),
    ending("interrupted", lambda _, probe: probe.send_signal(signal.SIGINT), 1, "interrupted"),
    ending("killed", lambda _, probe: probe.kill(), -9),
    ending("killed by name", kill_by_command_line, -9),
    ending("cgroup killed", kill_cgroup, -9),
    ending("daemon ends", lambda host, _: host.daemon.stop(), 1, "the request to"),
])
def test_every_ending_thaws_the_suspect(host, action, status, message):
    probe = host.start().probe("web", "batch", wrapper=in_cgroup(host, "shell"))
    host.await_spell("batch")
    action(host, probe)
    if status is not None:
        assert message in host.finish(probe, status)[1]
        wait_for(lambda: not host.holders())
    wait_for(lambda: not host.is_frozen("batch"))


@pytest.mark.slow
def test_the_command_thaws_for_a_holder_that_is_stopped(host):
    probe = host.start().probe("web", "batch")
    host.await_spell("batch")
    (holder,) = host.holders()
    os.kill(holder, signal.SIGSTOP)
    try:
        assert "has ended or stopped" in host.finish(probe, 1)[1]
        assert not host.is_frozen("batch")
    finally:
        os.kill(holder, signal.SIGCONT)
    wait_for(lambda: not host.holders())
    assert not host.is_frozen("batch")


@pytest.mark.slow
def test_a_daemon_that_hangs_keeps_nobody_frozen(host):
    host.start().probe("web", "batch")
    host.await_spell("batch")
    with host.daemon.paused():
        wait_for(lambda: not host.is_frozen("batch"))


def test_what_somebody_else_freezes_or_limits_stays_so(host, cgroups):
    host.start()
    for name in "before", "during", "between":
        host.add(name)
    cgroups.make_everywhere("limited")
    host.add("limited", mounts=ALL_MOUNTS)
    quota = cgroups.file("limited", "cpu", "cpu.cfs_quota_us", "cpu.max")
    if not quota.exists():
        pytest.skip("there is no cpu controller")

    host.freezer("before").write_text("1")
    probe = host.probe("web", "before", "during", "between", "limited")
    host.await_spell("during")
    for file, text in ((host.freezer("during"), "1"), (host.freezer("between"), "1"),
                       (quota, "30000")):
        file.write_text(text)

    assert host.reasons(probe) == {"before": "somebody else has frozen it",
                                   "during": "somebody else has frozen or thawed it",
                                   "between": "somebody else has frozen or thawed it",
                                   "limited": "somebody else has changed its CPU limit"}
    assert all(map(host.is_frozen, ("before", "during", "between")))
    assert not host.is_frozen("limited") and quota.read_text().split()[0] == "30000"


@pytest.mark.slow
def test_a_freeze_on_v1_of_a_hybrid_host_stays(v1_freezer, host, cleanup):
    host.start().add("old", mounts=(COUNTING, MOUNTS["v2"], V1_FREEZER))
    cleanup.callback(v1_freezer.write_text, "THAWED")
    probe = host.probe("web", "old")
    host.await_spell("old")
    v1_freezer.write_text("FROZEN")

    assert list(host.reasons(probe)) == ["old"]
    assert not host.is_frozen("old") and v1_freezer.read_text() != "THAWED\n"


def test_some_are_never_held_even_if_named(host, cgroups):
    host.start(*MEASURE, "--match", cgroups.path("*/*"), "--match", cgroups.path("web/app/*"))
    host.move(host.victim.pid, "web/app")
    host.add("web/app/part")
    host.move(host.daemon.process.pid, "monitoring/a/b")
    cgroups.make("empty")
    wait_for(lambda: host.daemon.one(cgroups.path("web/app")).get("cpus"))
    wrapper = in_cgroup(host, "shell")

    assert host.reasons(host.probe("web/app", "web/app", "web", "web/app/part", "monitoring",
                                   "shell", "empty", wrapper=wrapper)) == {
        "web/app": "it is the victim",
        "web": "it contains the victim, or is a part of it",
        "web/app/part": "it contains the victim, or is a part of it",
        "monitoring": "cgperfd runs in it",
        "shell": "this command runs in it",
        "empty": "it has no process in a cgroup that can be frozen"}


def test_two_probes_never_share_a_suspect(host, cgroups):
    host.start(*MEASURE, "--match", cgroups.path("*/*"))
    for name in "pod/a/inner", "pod/b", "batch/inner":
        host.add(name)
    host.probe("web", "pod/a", "batch")
    host.await_spell("batch")

    reasons = host.reasons(host.probe("web", "pod/a", "pod", "batch/inner"))
    assert list(reasons) == ["pod/a", "pod", "batch/inner"]
    assert set(reasons.values()) == {"it, or a cgroup above or below it, is being probed"}
    host.probe("web", "pod/b")
    host.await_spell("pod/b")


@pytest.mark.parametrize("match, services", [
    ("[!s]*", ["sshd.service"]),
    pytest.param("*", ["system.slice", "system.slice/sshd.service"], marks=pytest.mark.slow)])
def test_the_busiest_are_taken_but_for_services_and_the_throttled(host, cgroups, match, services):
    service = "system.slice/sshd.service"
    cgroups.make_everywhere("capped")
    quota = cgroups.file("capped", "cpu", "cpu.cfs_quota_us", "cpu.max")
    if not quota.exists():
        pytest.skip("there is no cpu controller")
    quota.write_text("3000")
    # With this weight it reaches its quota however busy the machine is.
    cgroups.file("", "cpu", "cpu.shares", "cpu.weight").write_text("10000")
    host.start(match=match)
    for name in "busy", service:
        host.add(name, *URGENT, BUILD / "tests/workload", "pulse", "200,2000")
    host.add_busy("capped", "5000,100", mounts=ALL_MOUNTS)
    wait_for(lambda: sum(each.get("cpus", 0) > 0.02 for cgroup, each in
                         host.daemon.containers("--window", "10s").items()
                         if cgroup.endswith(("busy", "capped", "service"))) == 3)

    held, spared, text = host.plan("web")
    assert held == ["busy"] and "its busiest neighbours" in text
    assert {name: reason.split(";")[0] for name, reason in spared.items()} == {
        **dict.fromkeys(services, "it is one of the host's services"),
        "capped": "its CPU limit is holding it back already"}
    assert host.plan("web", service, "capped")[0] == [services[-1], "capped"]


def relay(pb, listener, daemon, incidents):
    """Stands between one client and the daemon, and answers for incidents itself."""
    client = Client.__new__(Client)
    client.socket = listener.accept()[0]
    client.stream = client.socket.makefile("rb")
    with contextlib.closing(client), contextlib.suppress(OSError):
        while body := client.receive_bytes():
            request = pb.Request.FromString(body)
            if request.HasField("incidents"):
                client.send(*(pb.Response(id=request.id, incident=each) for each in incidents),
                            pb.Response(id=request.id, done=True))
            else:
                client.socket.sendall(frame(daemon.send(body).receive_bytes()))


@pytest.mark.parametrize("harm, expected", [("EFFICIENCY", ["batch"]),
                                            ("CPU_WAIT", ["batch", "busy"])])
def test_the_suspects_of_open_incidents_go_first(host, cgroups, folder, connect, pb, harm,
                                                 expected):
    host.start().add("busy", *URGENT, BUILD / "tests/workload", "pulse", "200,2000")
    wait_for(lambda: host.daemon.one(cgroups.path("busy"), "--window", "10s").get("cpus", 0) > 0.02)
    incidents = [pb.Incident(id=state + victim, state=state, victim=cgroups.path(victim), harm=harm,
                             suspects=[{"id": cgroups.path(name)} for name in suspects])
                 for state, victim, suspects in [("CLOSED", "web", ["busy"]),
                                                 ("OPEN", "batch", ["busy"]),
                                                 ("OPEN", "web", ["gone", "batch"])]]
    with socket.create_server(str(folder / "relay"), family=socket.AF_UNIX) as listener:
        threading.Thread(target=relay, args=(pb, listener, connect(host.daemon), incidents),
                         daemon=True).start()
        held, _, text = host.plan("web", path=folder / "relay")
    assert held == expected and "from its open incidents" in text


def test_it_says_why_there_is_nothing_to_measure(host, cgroups):
    host.start()
    cgroups.make("idle")
    for names, status, message in [
            ((), 2, "name the container that may be slowed"),
            (("nobody",), 1, 'no container matches "nobody"'),
            (("web", "nobody"), 1, 'no container matches "nobody"'),
            (("*",), 1, 'the victim: "*" matches 3 containers; choose one: '),
            (("idle", "batch"), 1, "idle has had no page-faults lately"),
            (("web",), 1, "web has no accused or busy neighbour")]:
        assert message in host.finish(host.probe(*names), status)[1]


def test_without_cycles_it_asks_for_another_measure(host):
    host.start("--events", "page-faults")
    assert "cannot count cycles for web: it is not among cgperfd's events" in host.finish(
        host.probe("web", "batch"), 1)[1]


@pytest.mark.slow
def test_a_victim_that_stops_working_gives_no_verdict(host):
    probe = host.start().probe("web", "batch", options=["--json", "--seconds", "10"])
    probe.stderr.readline()
    host.victim.send_signal(signal.SIGSTOP)
    assert "no work of the victim was counted" in host.reasons(probe)["batch"]


@pytest.mark.slow
def test_the_example_hook_caps_only_whom_a_probe_confirms(host, cgroups, folder):
    quotas = {}
    for name in "batch", "quiet":
        cgroups.make_everywhere(name)
        quotas[name] = cgroups.file(name, "cpu", "cpu.cfs_quota_us", "cpu.max")
    if not quotas["batch"].exists():
        pytest.skip("there is no cpu controller")
    host.start().add("quiet")
    cgperf = folder / "cgperf"
    cgperf.write_text('#!/bin/sh\n[ "$1" = incidents ] && exec cat\n'
                      f'exec {" ".join(URGENT)} {BUILD}/cgperf --socket {host.daemon.socket} "$@"')
    cgperf.chmod(0o755)
    hook = host.spawn(sys.executable, SOURCE / "contrib/cap-suspect.py", "--apply", "--confirm",
                      "--cgperf", cgperf, "--state", folder / "caps",
                      stdin=subprocess.PIPE, stderr=subprocess.PIPE)

    for name in quotas:
        found = host.daemon.one(cgroups.path(name))
        print(json.dumps({"victim": "web", "victim_cgroup": cgroups.path("web"),
                          "harm": "EFFICIENCY", "suspects": [found]}), file=hook.stdin, flush=True)
    log = (host.shorten(line) for line in hook.stderr if line.startswith("cap-suspect"))
    capped, spared = sorted([next(log), next(log)])
    assert "capped 'batch'" in capped and "'quiet': the probe did not confirm it" in spared
    assert [quota.read_text().split()[0] == "5000" for quota in quotas.values()] == [True, False]
