#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Interference on the running kernel: is the culprit named, and nobody else?

Takes root and an otherwise quiet machine. docs/scheduler.md has the method.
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
    for judge, incidents in ("daemon", stage.incidents()), ("replay", stage.replayed_incidents()):
        named = {incident["suspects"][0]["cgroup"] for incident in accusing(incidents)}
        check(named == {culprit.cgroup for culprit in culprits},
              f"the {judge} accused {sorted(named) or 'nobody'}")


def culprit_is_capped(stage, name, role, harm):
    victim, culprit = stage.add("victim", "serve").pace(1000), stage.add(name, role)
    add_bystanders(stage)
    stage.start()
    quota_file = stage.quota_file(culprit.name)
    unlimited = quota_file.read_text()
    hook = stage.start_hook()
    stage.play(CALM_S)

    def named():
        return [incident for incident in accusing(stage.incidents())
                if (incident["victim_cgroup"], incident["harm"]) == (victim.cgroup, harm)]

    def capped():
        return quota_file.read_text() != unlimited

    harmed = []
    for _ in range(MAX_ROUNDS):
        culprit.pace(0)
        began = stage.seconds
        stage.play(ROUND_S, until=capped)
        harmed.append((began, stage.seconds))
        if capped():
            break
        culprit.pace(OFF)
        stage.play(ROUND_S, until=capped)
    check(capped(), f"no cap after {MAX_ROUNDS} rounds")

    # It wants all the CPU still, so only the cap can help the victim.
    culprit.pace(0)
    capped_at = stage.seconds
    stage.play(ROUND_S)
    hook.terminate()
    check(hook.wait() == 0 and not capped(), "the hook did not restore the limit")
    check_accused(stage, culprit)
    check(named(), f"the victim has no incident of {harm}")

    calm, hurt, after = (
        statistics.median(fared[harm] for second, fared in stage.windows(victim)
                          if any(start + 1 <= second <= end for start, end in spans))
        for spans in ([(0, CALM_S)], harmed, [(capped_at + 1, stage.seconds)]))
    figures = (f"{stage.cost}/{stage.work} {hurt / calm:.2f} times its norm, and "
               f"{after / calm:.2f} under the cap" if harm == "EFFICIENCY" else
               f"waiting {calm:.0%} of the time, then {hurt:.0%}, and {after:.0%} under the cap")
    check(hurt > calm and after - calm <= MAX_LEFT * (hurt - calm), f"no recovery: {figures}")
    return f"capped {capped_at - CALM_S} s after it began; {figures}"


def thrasher(stage):
    return culprit_is_capped(stage, "thrasher", "thrash", "EFFICIENCY")


def hog(stage):
    return culprit_is_capped(stage, "hog", "spin", "CPU_WAIT")


def quota_accuses_nobody(stage, cause):
    """The victim's load rises into its quota, while a light neighbour runs in step with it."""
    victim, decoy = stage.add("victim", "serve", 4).pace(30000), stage.add("decoy", "spin")
    stage.set_quota(victim.name if cause == "OWN_QUOTA" else os.path.dirname(victim.name), 0.4)
    add_bystanders(stage)
    stage.start()
    stage.play(CALM_S // 2)
    for load, busy, calm in (victim, 0, 30000), (decoy, 1000, OFF):
        stage.repeat(load, (6, busy), (6, calm), (60, busy))

    def reported():
        return any((incident["victim_cgroup"], incident["cause"]) == (victim.cgroup, cause)
                   for incident in stage.incidents())

    check(stage.play(72, until=reported), f"no incident has the cause {cause}")
    check_accused(stage)
    return f"nobody accused; reported as {cause}"


def own_quota(stage):
    return quota_accuses_nobody(stage, "OWN_QUOTA")


def parent_quota(stage):
    return quota_accuses_nobody(stage, "ANCESTOR_QUOTA")


def quiet(stage):
    victim = stage.add("victim", "serve").pace(1000)
    add_bystanders(stage)
    stage.start()
    stage.play(QUIET_S)
    check_accused(stage)
    n_windows, looks = len(list(stage.windows(victim))), stage.daemon.status()["detector"]["looks"]
    check(min(n_windows, looks) > 0.9 * QUIET_S, f"only {min(n_windows, looks)} windows were judged")
    return f"nobody accused in {looks} windows"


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
