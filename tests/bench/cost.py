# SPDX-License-Identifier: MIT
"""What counting costs, beside other ways to count. docs/cost.md has the method."""
import argparse
import os
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from cost_births import births
from cost_busy import active, subscriber
from cost_fairness import fairness
from cost_history import history
from cost_latency import latency
from cost_scrapes import crowded
from cost_snapshots import counters, one, scale, scrape, usage
from cost_standing import standing
from cost_switches import redis, switch
from cost_trees import trees
from figures import Report
from rig import PERF, Skip, events

ROWS = {row.__name__: row for row in (subscriber, counters, active, births, scale, usage, one,
                                      switch, standing, trees, latency, fairness, scrape, crowded,
                                      redis, history)}


def describe_machine():
    models = [line.split(": ")[1] for line in Path("/proc/cpuinfo").read_text().splitlines()
              if line.startswith("model name")] or [platform.machine()]
    perf = subprocess.run([PERF, "version"], capture_output=True, text=True, check=True).stdout
    print(f"{len(models)} CPUs, {models[0]}; Linux {platform.release()}; {perf.strip()}")
    print(f"Events: {', '.join(events())}. Figures are medians, with their quartiles.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)} [all]")
    parser.add_argument("--engine", choices=["bpf", "perf"], help="[both]")
    parser.add_argument("--quick", action="store_true",
                        help="shorten the long rows, for rough figures while tuning")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")

    if os.geteuid() != 0 or not shutil.which(PERF):
        return f"This takes root, and {PERF}; see scripts/install-packages bench."
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: sys.exit("Interrupted."))

    describe_machine()
    missed = []
    for engine in [arguments.engine] if arguments.engine else ["bpf", "perf"]:
        print(f"\nThe {engine} engine:\n")
        report = Report(arguments.quick)
        for name in arguments.rows or ROWS:
            try:
                ROWS[name](report, engine, lambda target: target if engine == "bpf" else None)
            except Skip as why:
                report.skip(name, why)
        missed += report.missed
    return f"Missed: {'; '.join(missed)}" if missed else 0


if __name__ == "__main__":
    sys.exit(main())
