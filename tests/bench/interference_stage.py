# SPDX-License-Identifier: MIT
"""A small host on the running kernel: cgroups, loads in them, a daemon and its recording."""
import contextlib
import gzip
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
from harness import (ALL_MOUNTS, BUILD, MOUNTS, SOURCE, Cgroups, Daemon, counter,  # noqa: E402
                     run, wait_for)

OFF = -1
PERIOD_US = 100_000


def lines_of(path):
    """The whole lines of JSON that a file has so far."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


class Load:
    """interference_load.c, in a container of its own."""

    def __init__(self, stage, name, role, threads):
        self.pod = f"{name}-pod"
        self.name = f"{self.pod}/{name}"
        self.cgroup = stage.cgroups.path(self.name)
        stage.cgroups.make_everywhere(self.name)
        self.process = stage.spawn(BUILD / "tests/bench/interference_load", role, threads,
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout.readline() == "ready\n"
        for thread in os.listdir(f"/proc/{self.process.pid}/task"):
            os.sched_setaffinity(int(thread), stage.cpus)
        for mount in ALL_MOUNTS:
            Path(stage.cgroups.folder(self.name, mount), "cgroup.procs").write_text(
                str(self.process.pid))

    def pace(self, pause_us):
        print(pause_us, file=self.process.stdin, flush=True)
        return self


class Stage(contextlib.ExitStack):
    """Every load runs on `cpus`. Leaving the stage removes all that was made on it."""

    def __init__(self, cpus):
        super().__init__()
        self.cpus = cpus
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="cgperf-")))
        self.cgroups = Cgroups()
        self.callback(self.cgroups.remove)
        self.recording, self.incident_file = self.folder / "recording", self.folder / "incidents"
        self.hook_log = self.folder / "hook"
        self.rhythms = []
        self.seconds = 0

    def spawn(self, *command, **options):
        process = self.enter_context(subprocess.Popen(list(map(str, command)), **options))
        self.callback(process.terminate)
        return process

    def add(self, name, role, threads=1):
        return Load(self, name, role, threads)

    def repeat(self, load, *steps):
        """Takes a load through steps of (seconds, pause in microseconds), again and again."""
        self.rhythms.append((load, itertools.cycle(
            [pause_us for seconds, pause_us in steps for _ in range(seconds)])))

    def quota_file(self, name):
        return self.cgroups.file(name, "cpu", "cpu.cfs_quota_us", "cpu.max")

    def set_quota(self, name, cpus):
        quota_us = round(cpus * PERIOD_US)
        self.quota_file(name).write_text(
            str(quota_us) if "cpu" in MOUNTS else f"{quota_us} {PERIOD_US}")

    def set_lowest_priority(self, name):
        """Any neighbour that wakes takes the CPU from it at once."""
        idle = self.cgroups.file(name, "cpu", "cpu.idle", "cpu.idle")
        weight = self.cgroups.file(name, "cpu", "cpu.shares", "cpu.weight")
        (idle if idle.exists() else weight).write_text("1")

    def start_daemon(self, *arguments):
        daemon = Daemon(self.folder, ["--root", self.cgroups.root,
                                      "--match", self.cgroups.path("*/*"), *arguments])
        self.callback(daemon.stop)
        daemon.wait_until_serving()
        return daemon

    def choose_events(self):
        with contextlib.closing(Stage(self.cpus)) as probe:
            counted = {event["event"] for event in probe.start_daemon().status()["events"]
                       if "missing" not in event}
        if {"cycles", "instructions"} <= counted:
            return "cycles", "instructions", "cache-misses"
        return "cpu-clock", "page-faults"

    def start(self):
        events = self.choose_events()
        self.cost, self.work = events[:2]
        self.measure = ["--cost", self.cost, "--work", self.work]
        self.daemon = self.start_daemon("--events", ",".join(events), *self.measure,
                                        "--interval", "1s", "--detect-interval", "1s")
        cgperf = [BUILD / "cgperf", "--socket", self.daemon.socket]
        self.spawn(*cgperf, "watch", "--fields", "counters,cpu,pressure", "-o", self.recording)
        with open(self.incident_file, "wb") as out:
            self.spawn(*cgperf, "incidents", "--follow", "--json", stdout=out)
        wait_for(self.recording.exists)
        self.began = time.monotonic()

    def start_hook(self):
        with open(self.hook_log, "wb") as log:
            return self.spawn(sys.executable, SOURCE / "contrib/cap-suspect.py", "--apply",
                              "--cgperf", BUILD / "cgperf", "--socket", self.daemon.socket,
                              "--state", self.folder / "caps", stderr=log)

    def play(self, seconds, until=lambda: False):
        """Lets time pass. Returns whether the condition came true."""
        for _ in range(seconds):
            if until():
                return True
            for load, pauses in self.rhythms:
                load.pace(next(pauses))
            self.seconds += 1
            time.sleep(max(0, self.began + self.seconds - time.monotonic()))
        return bool(until())

    def incidents(self):
        return lines_of(self.incident_file)

    def replayed_incidents(self, step=1):
        """What cgperf analyze finds in every so manyth snapshot of the recording."""
        text = "\n".join(map(json.dumps, lines_of(self.recording)[1::step]))
        result = run("cgperf", "analyze", "--json", *self.measure, "-", input=text)
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def windows(self, load):
        """For each window of the recording: its second on the stage, and how the load fared."""
        rows = [(snapshot["monotonic_ns"], container) for snapshot in lines_of(self.recording)[1:]
                for container in snapshot["containers"] if container["cgroup"] == load.cgroup]
        for (before_ns, before), (now_ns, now) in zip(rows, rows[1:]):
            cost, work = (counter(now, event)["total"] - counter(before, event)["total"]
                          for event in (self.cost, self.work))
            wait_ns = now["usage"]["cpu_wait_ns"] - before["usage"]["cpu_wait_ns"]
            yield now_ns / 1e9 - self.began, {
                "EFFICIENCY": cost / max(work, 1), "CPU_WAIT": wait_ns / (now_ns - before_ns),
                "rate": work / (now_ns - before_ns)}

    def save(self, path):
        """The recording, without the names of this machine."""
        with gzip.GzipFile("", "wb", fileobj=self.enter_context(open(path, "wb")), mtime=0) as out:
            for line in lines_of(self.recording):
                line.pop("cpu_model", None)
                text = json.dumps(line, separators=(",", ":"))
                out.write(text.replace(self.cgroups.root, "/bench").encode() + b"\n")
