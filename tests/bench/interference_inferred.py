#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Interference that must be inferred: is the culprit named, and does a cap on it help?

Takes root and an otherwise quiet machine. docs/interference.md has the method.
"""
import concurrent.futures
import itertools
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import ALL_MOUNTS, BUILD, SOURCE, counter
from interference_stage import Stage, lines_of, parse_arguments

OFF = -1
CALM_S = 30
ROUND_S = 12
MAX_ROUNDS = 4
QUIET_S = 600
LONGER_INTERVALS_S = 5, 10
# Of the harm, what may be left under the cap.
MAX_LEFT = 1 / 3


class Load:
    """interference_load.c, in a container of its own."""

    def __init__(self, stage, name, role):
        self.pod = f"{name}-pod"
        self.name = f"{self.pod}/{name}"
        self.cgroup = stage.cgroups.path(self.name)
        stage.cgroups.make_everywhere(self.name)
        self.process = stage.spawn(BUILD / "tests/bench/interference_load", role,
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout.readline() == "ready\n"
        for thread in os.listdir(f"/proc/{self.process.pid}/task"):
            os.sched_setaffinity(int(thread), [stage.cpu])
        for mount in ALL_MOUNTS:
            Path(stage.cgroups.folder(self.name, mount), "cgroup.procs").write_text(
                str(self.process.pid))

    def pace(self, pause_us):
        print(pause_us, file=self.process.stdin, flush=True)
        return self


class LoadStage(Stage):
    """Every load runs on `cpu`, and the detector looks every second."""

    def __init__(self, cpu):
        super().__init__()
        self.cpu, self.hook_log = cpu, self.folder / "hook"
        self.rhythms = []
        self.seconds = 0

    def add(self, name, role):
        return Load(self, name, role)

    def repeat(self, load, *steps):
        """Takes a load through steps of (seconds, pause in microseconds), again and again."""
        self.rhythms.append((load, itertools.cycle(
            [pause_us for seconds, pause_us in steps for _ in range(seconds)])))

    def set_lowest_priority(self, name):
        """Any neighbour that wakes takes the CPU from it at once."""
        idle = self.cgroups.file(name, "cpu", "cpu.idle", "cpu.idle")
        self.set_lowest_weight(name)
        if idle.exists():
            idle.write_text("1")

    def start(self, *arguments):
        events = choose_events()
        self.cost, self.work = events[:2]
        self.measure = ["--cost", self.cost, "--work", self.work]
        self.start_daemon("--match", self.cgroups.path("*/*"), "--events", ",".join(events),
                          "--interval", "1s", "--detect-interval", "1s", *self.measure, *arguments)
        self.record()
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


def choose_events():
    with Stage() as probe:
        probe.start_daemon()
        counted = {event["event"] for event in probe.daemon.status()["events"]
                   if "missing" not in event}
    if {"cycles", "instructions"} <= counted:
        return "cycles", "instructions", "cache-misses"
    return "cpu-clock", "page-faults"


def check(condition, message):
    if not condition:
        raise AssertionError(message)


def add_bystanders(stage):
    stage.add("steady", "spin").pace(5000)
    stage.add("idle", "spin")
    stage.repeat(stage.add("bursty", "spin"), (7, 2000), (16, OFF))


def accusing(incidents):
    return [incident for incident in incidents if incident.get("suspects")]


def check_accused(stage, *culprits):
    """By the daemon, and by cgperf analyze in the recording."""
    def accused(incidents):
        return {incident["suspects"][0]["cgroup"] for incident in accusing(incidents)}

    guilty = {culprit.cgroup for culprit in culprits}
    for judge, incidents in (("daemon", stage.incidents()),
                             ("replay", stage.replayed_incidents(*stage.measure))):
        check(accused(incidents) == guilty,
              f"the {judge} accused {sorted(accused(incidents)) or 'nobody'}")

    # A run may be too short to name the culprit at these, but not to spare the innocent.
    for step in LONGER_INTERVALS_S:
        innocent = accused(stage.replayed_incidents(*stage.measure, step=step)) - guilty
        check(not innocent, f"the replay at {step} s accused {sorted(innocent)}")


def harm_until_named(stage, victim, culprit, pause_us, harm):
    """Returns the spans of seconds in which the culprit ran."""
    def named():
        return any((incident["victim_cgroup"], incident["harm"]) == (victim.cgroup, harm)
                   for incident in accusing(stage.incidents()))

    spans = []
    while len(spans) < MAX_ROUNDS and not named():
        culprit.pace(pause_us)
        began = stage.seconds
        stage.play(ROUND_S, until=named)
        spans.append((began, stage.seconds))
        if not named():
            culprit.pace(OFF)
            stage.play(ROUND_S, until=named)
    check(named(), f"nobody was named for the victim's {harm} in {MAX_ROUNDS} rounds")
    check(spans, "a suspect was named before the culprit ran")
    return spans


def check_recovery(stage, victim, harm, *phases):
    """Each phase is a list of spans: calm, harmed, and under the cap. Returns the figures."""
    windows = list(stage.windows(victim))

    def medians(key):
        return [statistics.median(fared[key] for second, fared in windows
                                  if any(start + 1 <= second <= end for start, end in spans))
                for spans in phases]

    (calm, hurt, after), rates = medians(harm), medians("rate")
    figures = (f"{stage.cost}/{stage.work} {hurt / calm:.2f} times its norm, and "
               f"{after / calm:.2f} under the cap" if harm == "EFFICIENCY" else
               f"waiting {calm:.0%} of the time, then {hurt:.0%}, and {after:.0%} under the cap")
    figures += f"; work done {rates[1] / rates[0]:.0%} of the usual, then {rates[2] / rates[0]:.0%}"
    check(hurt > calm and after - calm <= MAX_LEFT * (hurt - calm), f"no recovery: {figures}")
    return figures


def culprit_is_capped(stage, victim, culprit, pause_us, harm, *arguments):
    add_bystanders(stage)
    stage.start(*arguments)
    quota_file = stage.quota_file(culprit.name)
    unlimited = quota_file.read_text()

    def capped():
        return quota_file.read_text() != unlimited

    stage.play(CALM_S)
    harmed = harm_until_named(stage, victim, culprit, pause_us, harm)
    delay_s = stage.seconds - CALM_S

    # The hook starts only now, lest a cap for another kind of harm end this kind unjudged. The
    # culprit wants as much CPU as before, so only the cap can help the victim.
    culprit.pace(pause_us)
    hook = stage.start_hook()
    check(stage.play(ROUND_S, until=capped), f"no cap: {stage.hook_log.read_text()!r}")
    capped_at = stage.seconds
    stage.play(ROUND_S)
    culprit.pace(OFF)
    hook.terminate()
    check(hook.wait() == 0 and not capped(), f"not restored: {stage.hook_log.read_text()!r}")

    check_accused(stage, culprit)
    figures = check_recovery(stage, victim, harm, [(0, CALM_S)], harmed,
                             [(capped_at, stage.seconds)])
    return f"named {delay_s} s after it began; {figures}"


def thrasher(stage):
    # A victim that sleeps loses its caches anyway, to a sleep state or to another machine's guest,
    # and a thrasher then adds nothing. So this one never does, and the thrasher keeps cutting in.
    victim = stage.add("victim", "serve").pace(0)
    stage.set_lowest_priority(victim.pod)
    return culprit_is_capped(stage, victim, stage.add("thrasher", "thrash"), 80, "EFFICIENCY")


def hog(stage):
    # One that mostly sleeps gets the CPU whenever it wakes, and is hardly hurt.
    victim = stage.add("victim", "serve").pace(0)
    return culprit_is_capped(stage, victim, stage.add("hog", "spin"), 0, "CPU_WAIT",
                             "--engine", "perf")


def quiet(stage):
    victim = stage.add("victim", "serve").pace(200)
    add_bystanders(stage)
    stage.start()
    stage.play(QUIET_S)
    check_accused(stage)
    n_windows, looks = len(list(stage.windows(victim))), stage.daemon.status()["detector"]["looks"]
    judged = min(n_windows, looks)
    check(judged > 0.9 * QUIET_S, f"only {judged} windows were judged")
    n_incidents = len({incident["id"] for incident in stage.incidents()})
    return f"nobody accused in {judged} windows; incidents without a suspect: {n_incidents}"


EPISODES = {"thrasher": thrasher, "hog": hog, "quiet": quiet}


def play(name, cpu, keep):
    began = time.monotonic()
    with LoadStage(cpu) as stage:
        try:
            outcome, passed = EPISODES[name](stage), True
        except AssertionError as error:
            outcome, passed = f"FAILED: {error}", False
        if keep and stage.recording.exists():
            stage.save(keep / f"{name}.jsonl.gz")
    print(f"| {name} | {outcome} | {time.monotonic() - began:.0f} s |", flush=True)
    return passed


def main():
    chosen, keep = parse_arguments(__doc__, EPISODES)
    cpus = sorted(os.sched_getaffinity(0))
    print("| Episode | Outcome | Took |\n|---|---|---|", flush=True)

    # The thrasher reaches other CPUs through the shared cache. The rest can run side by side.
    passed = "thrasher" not in chosen or play("thrasher", cpus[-1], keep)
    with concurrent.futures.ThreadPoolExecutor(len(cpus)) as pool:
        rest = [pool.submit(play, name, cpu, keep)
                for name, cpu in (("quiet", cpus[0]), ("hog", cpus[-1])) if name in chosen]
    return not all([passed, *(future.result() for future in rest)])


if __name__ == "__main__":
    sys.exit(main())
