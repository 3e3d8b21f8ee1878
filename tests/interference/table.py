#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Scores the detector on simulated hosts, beside the CPI2 rules. See docs/interference.md."""

import argparse
import concurrent.futures
import os
import sys
from pathlib import Path

import cpi2
from conditions import CONDITIONS, PLAIN, Condition
from scenarios import BASIC, FURTHER
from scoring import Score, analyze
from snapshots import recording

BUILD = Path(os.environ.get("CGPERF_BUILD", Path(__file__).resolve().parents[2] / "build"))

# Nothing was tuned on seeds from here on. Work on the detector with lower ones.
FIRST_UNSEEN_SEED = 2000

GROUPS = {
    "basic": (PLAIN, BASIC),
    "further": (PLAIN, FURTHER),
    **{condition.name: (condition, BASIC) for condition in CONDITIONS},
}

# Enough hosts of each scenario to tell whether the targets are met. 5 s is the daemon's interval.
HELD_TO_TARGETS = {"basic": 20, "every_5s": 10, "uneven": 10}


def score_host(condition: Condition, scenario, seed: int) -> tuple[Score, Score]:
    host = condition.host(scenario, seed)
    return (Score.of(host, analyze(BUILD / "cgperf", recording(host))),
            Score.of(host, cpi2.detect(host)))


def print_row(name: str, n_hosts: int, ours: Score, theirs: Score) -> None:
    print(f"| {name} | {n_hosts} | {len(ours.delays_s)}/{ours.victims} | {ours.false} "
          f"| {ours.figures()} | {theirs.figures()} |", flush=True)


def score_group(pool, name: str, seeds: range, detailed: bool) -> Score:
    condition, scenarios = GROUPS[name]
    pending = {scenario: [pool.submit(score_host, condition, scenario, seed) for seed in seeds]
               for scenario in scenarios}
    all_ours, all_theirs = Score(), Score()
    for scenario, futures in pending.items():
        ours, theirs = (sum(scores, Score()) for scores in zip(*(f.result() for f in futures)))
        if detailed:
            print_row(f"{name}: {scenario.__name__}", len(seeds), ours, theirs)
        all_ours, all_theirs = all_ours + ours, all_theirs + theirs
    print_row(name, len(scenarios) * len(seeds), all_ours, all_theirs)
    return all_ours


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)} [all]")
    parser.add_argument("--hosts", type=int, metavar="N",
                        help="for each scenario [from 2 to 20, by the group]")
    parser.add_argument("--first-seed", type=int, default=FIRST_UNSEEN_SEED, metavar="N")
    parser.add_argument("--scenarios", action="store_true", help="add a row for each scenario")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    if options.hosts is not None and options.hosts < 1:
        parser.error("--hosts must be at least 1")
    if not (BUILD / "cgperf").exists():
        parser.error(f"there is no cgperf in {BUILD}; build it, or set CGPERF_BUILD")

    print("| Hosts | Number | Victims found | False accusations | Precision, recall, delay "
          "| The same of CPI² |\n|---|---|---|---|---|---|", flush=True)
    scores = {}
    with concurrent.futures.ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for name in options.groups or GROUPS:
            n = options.hosts or {**HELD_TO_TARGETS, "further": 10}.get(name, 2)
            seeds = range(options.first_seed, options.first_seed + n)
            scores[name] = score_group(pool, name, seeds, options.scenarios)
    if missed := [name for name in scores
                  if name in HELD_TO_TARGETS and not scores[name].meets_targets()]:
        print(f"FAILED: the targets are missed by {', '.join(missed)}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
