#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Does cgperf probe confirm a thrasher, and clear harmless neighbours? Takes root."""
import concurrent.futures
import json
import os
import statistics
import sys
import time

from interference_inferred import LoadStage, check
from interference_stage import parse_arguments

THRASHER_PROBES = 5
MAX_PROBE_S = 30
HARMLESS_PROBES = 100
MAX_FALSE_CONFIRMATIONS = 1
AT_A_TIME = 10


def probe(stage, *loads):
    """Returns the result for each suspect, by cgroup."""
    result = stage.daemon.cgperf("probe", "--json", *(load.cgroup for load in loads))
    check(result.returncode == 0, result.stdout + result.stderr)
    return {suspect["id"]: {**suspect, "late": "delayed a thaw" in result.stderr}
            for suspect in json.loads(result.stdout)["suspects"]}


def summarise(results):
    slowdowns = [result["slowdown"] for result in results]
    width = statistics.median(result["high"] - result["low"] for result in results)
    return (f"confirmed in {sum(result['confirmed'] for result in results)} of {len(results)}, "
            f"slowdown {min(slowdowns):.2f} to {max(slowdowns):.2f}, median interval {width:.2f} "
            "wide")


def thrasher(stage):
    """All three share a CPU from the start, and the probe has to find the suspects itself."""
    victim = stage.add("victim", "serve").pace(200)
    culprit = stage.add("thrasher", "thrash").pace(1000)
    busier = stage.add("spinner", "spin").pace(0)
    stage.start()
    stage.play(3)
    cpus = {cgroup: each["cpus"] for cgroup, each in stage.daemon.containers().items()}

    began = time.monotonic()
    probes = [probe(stage, victim) for _ in range(THRASHER_PROBES)]
    each_s = (time.monotonic() - began) / THRASHER_PROBES
    check(all(len(suspects) == 2 for suspects in probes), f"a suspect is missing: {probes}")
    guilty, harmless = ([each[load.cgroup] for each in probes] for load in (culprit, busier))
    figures = (f"{each_s:.0f} s a probe; thrasher at {cpus[culprit.cgroup]:.2f} CPUs "
               f"{summarise(guilty)}; spinner at {cpus[busier.cgroup]:.2f} CPUs "
               f"{summarise(harmless)}")
    check(each_s <= MAX_PROBE_S and cpus[busier.cgroup] > cpus[culprit.cgroup]
          and all(result["confirmed"] for result in guilty)
          and not any(result["confirmed"] for result in harmless), figures)
    return figures


def harmless(stage):
    """Each victim shares a CPU with its spinner, and with other pairs that are being probed."""
    cpus = sorted(os.sched_getaffinity(0))
    pairs = []
    for i in range(AT_A_TIME):
        stage.cpu = cpus[i % len(cpus)]
        pairs.append((stage.add(f"victim{i}", "serve").pace(3000),
                      stage.add(f"spinner{i}", "spin").pace(1000)))
    stage.start()
    stage.play(3)

    def repeat(pair):
        return [probe(stage, *pair)[pair[1].cgroup] for _ in range(HARMLESS_PROBES // AT_A_TIME)]

    with concurrent.futures.ThreadPoolExecutor(AT_A_TIME) as pool:
        results = sum(pool.map(repeat, pairs), [])
    figures = (f"{summarise(results)}; intervals wholly above 1: "
               f"{sum(result['low'] > 1 for result in results)}; probes with a spell of over "
               f"100 ms: {sum(result['late'] for result in results)}")
    check(sum(result["confirmed"] for result in results) <= MAX_FALSE_CONFIRMATIONS, figures)
    return figures


EPISODES = {"thrasher": thrasher, "harmless": harmless}


def main():
    chosen, keep = parse_arguments(__doc__, EPISODES)
    failed = False
    print("| Episode | Outcome |\n|---|---|", flush=True)
    for name in chosen:
        with LoadStage(max(os.sched_getaffinity(0))) as stage:
            try:
                outcome = EPISODES[name](stage)
            except AssertionError as error:
                outcome, failed = f"FAILED: {error}", True
            if keep and stage.recording.exists():
                stage.save(keep / f"probe-{name}.jsonl.gz")
        print(f"| {name} | {outcome} |", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
