# SPDX-License-Identifier: MIT
"""cgperf profile beside the perf pipeline. docs/profiling.md has the method."""
import argparse
import collections
import contextlib
import functools
import gzip
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cost import describe_machine
from figures import Figure, Report
from harness import BUILD, Cgroups
from profiling import Program, compile_program, copy_into, in_container
from rig import PERF, events
from runtimes import Runc, remove_everywhere

HZ = 99
FAST_HZ = 1999
SHORT_S = 1
FOREVER_MS = 3_600_000

Run = collections.namedtuple("Run", "cpu_ns peak_mib wait_ns whole deep samples")


def cgperf(cgroup, seconds, hz, stack_kib):
    how = f"--stack-kib {stack_kib}" if stack_kib else "--unwind fp"
    return (f"{shlex.quote(str(BUILD / 'cgperf'))} profile {cgroup} --seconds {seconds} "
            f"--frequency {hz} {how} -o out.gz")


def perf(cgroup, seconds, hz, stack_kib):
    """Spared what cgperf does not do either: inlined functions, and a cache of binaries."""
    how = f"dwarf,{stack_kib << 10}" if stack_kib else "fp"
    return (f"{PERF} record --no-buildid-cache -k mono -a -e {events()[0]} -G {cgroup[1:]} -F {hz} "
            f"--call-graph {how} sleep {seconds}; "
            f"{PERF} script --header --no-inline | c++filt | gzip >out.gz")


def check(condition, message):
    if not condition:
        raise AssertionError(message)


class Shop(contextlib.ExitStack):
    """profiled.cc in a runc container, with and without frame pointers."""

    def __init__(self):
        super().__init__()
        try:
            self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="cgperf-")))
            self.cgroups = Cgroups()
            self.callback(remove_everywhere, self.cgroups)
            self.runc = Runc(self.folder, self)
            for name, *flags in ["plain"], ["framed", "-fno-omit-frame-pointer"]:
                copy_into(self.runc.rootfs, compile_program(self.folder / name, *flags))
        except BaseException:
            self.close()
            raise

    def measure(self, command):
        """A process that Python starts inherits its peak of memory, hence time(1)."""
        with open(self.folder / "log", "w") as log:
            process = subprocess.Popen(
                ["time", "-f", "%M", "-o", "peak", "bash", "-eo", "pipefail", "-c", command],
                cwd=self.folder, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        end_s = time.monotonic()
        check(process.returncode == 0, (self.folder / "log").read_text())

        text = gzip.decompress((self.folder / "out.gz").read_bytes()).decode(errors="replace")
        stacks = [block for block in re.sub(r"(?m)^#.*\n", "", text).split("\n\n") if block.strip()]
        last_s = max(float(re.search(r" (\d+\.\d+): ", stack)[1]) for stack in stacks)
        whole, deep = (sum(name in stack for stack in stacks) / len(stacks)
                       for name in (" main+", "shop::descend"))
        return Run((usage.ru_utime + usage.ru_stime) * 1e9,
                   int((self.folder / "peak").read_text()) / 1024, (end_s - last_s) * 1e9,
                   100 * whole, deep, len(stacks))

    def profile(self, tool, program, seconds, stack_kib, hz=HZ, step="split", exits=False):
        """One that exits does so halfway through the recording."""
        cgroup = self.cgroups.path("shop")
        shutil.rmtree(self.folder / "bundle", ignore_errors=True)
        running = Program(*in_container(self.runc, cgroup, f"/{program}", "say", "ready", step,
                                        int(500 * seconds) if exits else FOREVER_MS))
        try:
            running.expect("ready")
            run = self.measure(tool(cgroup, seconds, hz, stack_kib))
        finally:
            if running.process.poll() is None:
                self.runc.command("runc", "kill", "profiled", "KILL")
            running.stop()

        what = f"{tool.__name__} on {program}"
        due = hz * seconds / (2 if exits else 1)
        check((0.3 if exits else 0.85) * due <= run.samples <= 1.15 * due,
              f"{what} took {run.samples} samples, for {due:.0f}")
        if step == "split" and not exits and (stack_kib or program == "framed"):
            check(abs(run.deep - 0.25) <= 5 * math.sqrt(0.25 * 0.75 / run.samples),
                  f"{what} put {run.deep:.0%} under the deep stack, for 25%")
        return run


def runs_in_turn(rounds, *sides):
    """For each side, a Run whose fields are Figures."""
    runs = [[] for _ in sides]
    for number in range(rounds):
        for i in range(number, number + len(sides)):
            runs[i % len(sides)].append(sides[i % len(sides)]())
    return [Run(*map(Figure, zip(*each))) for each in runs]


def both(shop, rounds, *arguments, **options):
    return runs_in_turn(rounds, *(functools.partial(shop.profile, tool, *arguments, **options)
                                  for tool in (cgperf, perf)))


def report_whole(report, how, ours, theirs, at_least=None):
    work = f"Stacks that reach `main`: {how}"
    measured, target = report.judge(work, ours.whole, "%", at_least=at_least)
    report.row(work, measured, f"perf: {theirs.whole.show('%')}", "", target)


def report_cost(report, how, ours, theirs, at_least=None):
    report.less(f"CPU time: {how}", ours.cpu_ns, "perf", theirs.cpu_ns, at_least=at_least)
    work = f"Last sample to finished file: {how}"
    measured, target = report.judge(work, ours.wait_ns / 1e9, " s", at_most=1)
    report.row(work, measured, f"perf: {(theirs.wait_ns / 1e9).show(' s')}", "", target)
    report.row(f"Peak memory: {how}", ours.peak_mib.show(" MiB"),
               f"perf: {theirs.peak_mib.show(' MiB')}")


def dwarf(report, shop, rounds, seconds):
    ours, theirs = both(shop, rounds, "plain", seconds, 60)
    report_whole(report, "DWARF", ours, theirs, at_least=99)
    report_cost(report, "DWARF", ours, theirs, at_least=5)


def fp(report, shop, rounds, seconds):
    ours, theirs = both(shop, rounds, "framed", seconds, 0)
    report_whole(report, "frame pointers", ours, theirs)
    report_cost(report, "frame pointers", ours, theirs)


def broken(report, shop, rounds, _):
    rounds = min(rounds, 3)
    report_whole(report, "DWARF, with perf's default of 8 KiB",
                 *both(shop, rounds, "plain", SHORT_S, 8, hz=5 * HZ))
    report_whole(report, "DWARF, and the container exits",
                 *both(shop, rounds, "plain", 2 * SHORT_S, 60, exits=True), at_least=99)
    report_whole(report, "frame pointers, built without them",
                 *both(shop, rounds, "plain", SHORT_S, 0, hz=5 * HZ))


def memory(report, shop, rounds, _):
    """The stack is larger than either copy."""
    large, small = runs_in_turn(min(rounds, 3), *(
        functools.partial(shop.profile, cgperf, "plain", 2 * SHORT_S, kib, hz=FAST_HZ, step="huge")
        for kib in (60, 8)))
    work = f"Peak memory with {large.samples.median * 60 / 1024:.0f} MiB of stacks copied"
    report.row(work, large.peak_mib.show(" MiB"),
               f"with {small.samples.median * 8 / 1024:.0f} MiB: {small.peak_mib.show(' MiB')}",
               *report.judge(work, large.peak_mib / small.peak_mib, " times", at_most=1.1))


ROWS = {row.__name__: row for row in (dwarf, fp, broken, memory)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)} [all]")
    parser.add_argument("--rounds", type=int, default=5, help="[5]")
    parser.add_argument("--seconds", type=int, default=4, help="of each recording [4]")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")
    if min(arguments.rounds, arguments.seconds) < 1:
        parser.error("--rounds and --seconds take a number above zero")
    if missing := [name for name in ("runc", "g++", "time", PERF) if not shutil.which(name)]:
        return f"This needs {', '.join(missing)}"

    describe_machine()
    report = Report()
    with Shop() as shop:
        for name in arguments.rows or ROWS:
            ROWS[name](report, shop, arguments.rounds, arguments.seconds)
    return f"Missed: {'; '.join(report.missed)}" if report.missed else 0


if __name__ == "__main__":
    sys.exit(main())
