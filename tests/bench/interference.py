#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Interference on the running kernel: is the culprit named, and nobody else?

Takes root and an otherwise quiet machine. docs/interference.md has the method.
"""
import argparse
import concurrent.futures
import os
import statistics
import sys
import time
from pathlib import Path

from interference_stage import OFF, Stage

CALM_S = 30
ROUND_S = 12
MAX_ROUNDS = 4
QUIET_S = 600
LONGER_INTERVALS_S = 5, 10
# Of the harm, what may be left under the cap.
MAX_LEFT = 1 / 3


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
    for judge, incidents in ("daemon", stage.incidents()), ("replay", stage.replayed_incidents()):
        check(accused(incidents) == guilty,
              f"the {judge} accused {sorted(accused(incidents)) or 'nobody'}")

    # A run may be too short to name the culprit at these, but not to spare the innocent.
    for step in LONGER_INTERVALS_S:
        innocent = accused(stage.replayed_incidents(step)) - guilty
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


def culprit_is_capped(stage, victim, culprit, pause_us, harm):
    add_bystanders(stage)
    stage.start()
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
    return culprit_is_capped(stage, victim, stage.add("hog", "spin"), 0, "CPU_WAIT")


def quota_accuses_nobody(stage, cause):
    """The victim's load rises into its quota, while a light neighbour runs in step with it."""
    victim, decoy = stage.add("victim", "serve", 4).pace(10000), stage.add("decoy", "spin")
    stage.set_quota(victim.name if cause == "OWN_QUOTA" else victim.pod, 0.4)
    add_bystanders(stage)
    stage.start()
    stage.play(CALM_S // 2)
    for load, busy, calm in (victim, 0, 10000), (decoy, 1000, OFF):
        stage.repeat(load, (6, busy), (6, calm), (60, busy))

    def reported():
        return any((incident["victim_cgroup"], incident["cause"]) == (victim.cgroup, cause)
                   for incident in stage.incidents())

    check(stage.play(72, until=reported), f"no incident has the cause {cause}")
    check_accused(stage)
    return f"nobody accused; reported as {cause} {stage.seconds - CALM_S // 2} s after it began"


def own_quota(stage):
    return quota_accuses_nobody(stage, "OWN_QUOTA")


def parent_quota(stage):
    return quota_accuses_nobody(stage, "ANCESTOR_QUOTA")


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


# Acts follow each other. An act's lanes run side by side, and divide the CPUs among them. The
# thrasher reaches other CPUs through the shared cache, and a quota needs several CPUs to mislead.
ACTS = [[[thrasher]], [[own_quota, parent_quota]], [[quiet], [hog]]]
SCENARIOS = {scenario.__name__.replace("_", "-"): scenario
             for act in ACTS for lane in act for scenario in lane}


def play(name, cpus, keep):
    began = time.monotonic()
    scenario = SCENARIOS[name]
    with Stage(set(cpus[:4] if "quota" in name else cpus[-1:])) as stage:
        try:
            outcome, passed = scenario(stage), True
        except AssertionError as error:
            outcome, passed = f"FAILED: {error}", False
        if keep and stage.recording.exists():
            stage.save(keep / f"{name}.jsonl.gz")
    print(f"| {name} | {outcome} | {time.monotonic() - began:.0f} s |", flush=True)
    return passed


def play_act(act, chosen, keep):
    cpus = sorted(os.sched_getaffinity(0))
    lanes = [[name for name in chosen if SCENARIOS[name] in lane] for lane in act]
    lanes = [lane for lane in lanes if lane]
    if len(lanes) > len(cpus):
        lanes = [sum(lanes, [])]

    def play_lane(i):
        own = cpus[i * len(cpus) // len(lanes):(i + 1) * len(cpus) // len(lanes)]
        return all([play(name, own, keep) for name in lanes[i]])

    with concurrent.futures.ThreadPoolExecutor() as pool:
        return all(list(pool.map(play_lane, range(len(lanes)))))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO",
                        help=f"{', '.join(SCENARIOS)} [all]")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the recordings there")
    options = parser.parse_args(arguments)
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(unknown)}")
    if os.geteuid() != 0:
        sys.exit("making cgroups takes root")
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)

    print("| Scenario | Outcome | Took |\n|---|---|---|", flush=True)
    chosen = options.scenarios or list(SCENARIOS)
    return 0 if all([play_act(act, chosen, options.keep) for act in ACTS]) else 1


if __name__ == "__main__":
    sys.exit(main())
