# SPDX-License-Identifier: MIT
"""What a daemon takes up from the one before it."""
import importlib
import json
import os
import signal
import subprocess
import zlib
from pathlib import Path

import pytest

from harness import SOURCE, counter, faults, wait_for
from web import Web, SAMPLE

EVENTS = "--events", "page-faults,task-clock"
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
SAMPLES = SOURCE / "tests/recordings"


@pytest.fixture(scope="session")
def state_pb(pb):
    subprocess.run(["protoc", f"--python_out={Path(pb.__file__).parent}", f"-I{SOURCE}/proto",
                    "state.proto"], check=True)
    importlib.invalidate_caches()
    return importlib.import_module("state_pb2")


class Worker:
    """Takes page faults in a cgroup, as many at each step() as it was told at the start."""

    def __init__(self, workload, join, *amounts):
        steps = [step for n in amounts for step in ("faults", n, "say", "done", "wait")]
        self.workload = workload(*join, "say", "ready", "wait", *steps).expect("ready")

    def step(self):
        self.workload.resume().expect("done")


@pytest.fixture
def worker(workload, cgroups):
    def make(name, *amounts):
        cgroups.make_everywhere(name)
        return Worker(workload, cgroups.join_everywhere(name), *amounts)
    return make


def exits(daemon):
    return {Path(c["cgroup"]).name: c for c in daemon.stat("--exited").get("containers", [])
            if c.get("exited")}


def test_totals_go_on_and_the_gap_is_marked(start, cgroups, worker, engine):
    arguments = "--engine", engine, *EVENTS, "--interval", "10m"
    daemon = start(*arguments)
    a = worker("a", 3000, 500, 2000)
    base = faults(daemon.one(cgroups.path("a")))
    a.step()
    before = daemon.stat()
    assert "gap_ns" not in daemon.status()
    daemon.stop()
    a.step()

    start(*arguments).stop()
    daemon = start(*arguments)
    a.step()
    after = daemon.stat()
    for old, new in (before["host"], after["host"]), (*before["containers"], *after["containers"]):
        assert new["since_ns"] == old["since_ns"] and counter(new)["partial"]
        assert faults(new) >= faults(old) + 2000
        assert new["usage"]["cpu_ns"] >= old["usage"]["cpu_ns"]
    assert faults(new) == base + 5000 and counter(new)["delta"] == 2000

    status = daemon.status()
    assert before["time_ns"] < status["gap_start_ns"] < after["time_ns"] - status["gap_ns"]
    assert "totals go on, but lack" in daemon.cgperf("status").stdout
    assert "partial" not in counter(daemon.one(cgroups.path("a"), "--window", "1ms"))


def test_exits_are_reported_by_the_next_daemon(start, cgroups, worker, engine):
    arguments = "--engine", engine, *EVENTS
    daemon = start(*arguments, "--match", cgroups.path("*/*"))
    workers = {name: worker(name, 1000) for name in ("early", "late", "late/inner", "reborn")}
    daemon.stat()
    for each in workers.values():
        each.step()
        each.workload.finish()
    cgroups.remove("early")
    before = daemon.containers("--exited")
    daemon.stop()
    cgroups.remove("late")
    cgroups.remove("reborn")
    cgroups.make("reborn")

    start(*arguments).stop()
    daemon = start(*arguments)
    assert len(daemon.stat("--exited")["containers"]) == 5
    gone = exits(daemon)
    assert set(gone) == {"early", "late", "inner", "reborn"}
    for name, new in gone.items():
        old = before[new["cgroup"]]
        for key in "id", "cgroup_id", "parent", "job", "tenant", "since_ns":
            assert new.get(key) == old.get(key), key
        assert faults(new) == faults(old) >= 1000
        assert new["usage"]["cpu_ns"] >= old["usage"]["cpu_ns"] > 0
        assert counter(new).get("partial", False) == (name != "early")
    assert daemon.one(cgroups.path("reborn"))["since_ns"] > gone["reborn"]["since_ns"]


def test_waiting_goes_on_in_metrics(start, cgroups, workload, bpf):
    def totals(web):
        found = map(SAMPLE.fullmatch, web.get("/metrics").splitlines())
        return {m.group(1, 2): float(m[3]) for m in found
                if m and "container_runqueue" in m[1] and cgroups.root in (m[2] or "")}

    web = Web(start, "--engine", bpf, *EVENTS)
    cgroups.make("a", "b")
    cpu = max(os.sched_getaffinity(0))
    for each in [workload("pin", cpu, "join", cgroups.folder(name), "spin", 50) for name in "ab"]:
        each.finish()
    wait_for(lambda: totals(web) == totals(web))
    before, waited = totals(web), web.daemon.one(cgroups.path("a"))["runqueue"]["total_ns"]
    web.daemon.stop()

    web = Web(start, "--engine", bpf, *EVENTS)
    assert any("NEIGHBOUR" in labels and n > 0 for (_, labels), n in before.items())
    assert totals(web) == before
    after = web.daemon.one(cgroups.path("a"))["runqueue"]
    assert (after["total_ns"], after["delta_ns"]) == (waited, 0)


def damage(daemon, _):
    content = bytearray((daemon.state / "totals").read_bytes())
    content[-1] ^= 1
    (daemon.state / "totals").write_bytes(content)


def rewrite(**fields):
    def change(daemon, state_pb):
        file = state_pb.File.FromString((daemon.state / "totals").read_bytes())
        file.MergeFrom(state_pb.File(**fields))
        (daemon.state / "totals").write_bytes(file.SerializeToString())
    return change


@pytest.mark.parametrize("change, logged", [
    (damage, "it is damaged"), (rewrite(version=2), "a later version"), (rewrite(boot_id="x"), ""),
], ids=["damage", "version", "reboot"])
def test_a_file_that_cannot_be_used_costs_only_itself(start, cgroups, state_pb, change, logged):
    cgroups.make("a")
    daemon = start("--engine", "perf")
    since_ns = daemon.one(cgroups.path("a"))["since_ns"]
    daemon.stop()
    change(daemon, state_pb)
    daemon = start("--engine", "perf")
    assert daemon.one(cgroups.path("a"))["since_ns"] > since_ns and logged in daemon.log()


def test_totals_start_over_after_a_kill(start, cgroups):
    cgroups.make("a")
    start("--engine", "perf").stop()
    daemon = start("--engine", "perf")
    since_ns = daemon.one(cgroups.path("a"))["since_ns"]
    daemon.process.send_signal(signal.SIGKILL)
    daemon.process.wait()
    assert start("--engine", "perf").one(cgroups.path("a"))["since_ns"] > since_ns


def test_changed_settings(start, cgroups):
    cgroups.make("kept", "killed", "unmatched")
    daemon = start("--engine", "perf", *EVENTS)
    before = daemon.stat()
    daemon.stop()
    cgroups.remove("killed")

    daemon = start("--engine", "perf", "--events", "task-clock", match="k*")
    after = daemon.stat()
    assert min(after["host"]["since_ns"], after["containers"][0]["since_ns"]) > before["time_ns"]
    ((name, gone),) = exits(daemon).items()
    assert (name, counter(gone, "task-clock")["missing"]) == ("killed", "NOT_COUNTED")


def test_the_samples_of_every_version_are_taken_up(start, cgroups, folder, state_pb):
    """Each is moved to this boot, and its cgroups to those of the test."""
    def install(name, sample, kind, adapt=lambda _: None):
        file = state_pb.File.FromString((SAMPLES / sample).read_bytes())
        assert zlib.crc32(file.content) == file.crc32
        adapt(content := kind.FromString(file.content))
        file.content, file.boot_id = content.SerializeToString(), BOOT_ID.read_text().strip()
        file.crc32 = zlib.crc32(file.content)
        (folder / "state" / name).write_bytes(file.SerializeToString())

    def move(totals):
        for container in totals.containers:
            container.cgroup = cgroups.root + container.cgroup

    (folder / "state").mkdir()
    install("totals", "totals-version1.pb", state_pb.Totals, move)
    install("open-incidents", "open-incidents-version1.pb", state_pb.Incidents)
    daemon = start("--engine", "perf", *EVENTS, "--detect-interval", "1m")

    web = exits(daemon)["web"]
    assert (web["id"], web["runtime"], web["name"], web["job"]) == ("w", "docker", "100%25", "shop")
    assert (web["since_ns"], faults(web), web["usage"]["io_read_bytes"]) == (10**18, 3000, 4096)
    assert daemon.stat()["host"]["since_ns"] == 10**18
    incident = json.loads(daemon.cgperf("incidents", "--json").stdout)
    assert (incident["id"], incident["state"], incident["suspects"][0]["id"]) == ("i", "OPEN", "h")
    daemon.stop()
    saved = state_pb.File.FromString((daemon.state / "totals").read_bytes())
    assert (SAMPLES / f"totals-version{saved.version}.pb").exists()
