# SPDX-License-Identifier: MIT
"""Boots the guests, and reads what their scripts recorded."""

import functools
import json
import os
import pathlib
import subprocess

import pytest

HERE = pathlib.Path(__file__).resolve().parent
SOURCE = HERE.parent.parent
WORK = pathlib.Path(os.environ.get("VM_WORK") or SOURCE / "build-vm").resolve()

ENGINES = ["bpf", "perf"]
LAYOUTS = ["v2", "v1"]
MIB = 1 << 20
MS = 1_000_000

CAP_DAC_READ_SEARCH = 1 << 2
CAP_SYS_ADMIN = 1 << 21
CAP_PERFMON = 1 << 38


def run(script, *arguments, **settings):
    """Runs a script of this folder, with the settings in its environment, in upper case."""
    environment = {name: value for name, value in os.environ.items()
                   if name not in ("CPU", "SMP", "SHIFT", "APPEND")}
    environment.update({name.upper(): str(value) for name, value in settings.items()})
    return subprocess.run([HERE / script, *arguments], env=environment, check=False,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors="replace")


class Case:
    """What one run_case of a guest script recorded. It must have run to its end."""

    def __init__(self, console, name):
        self.records = {}
        other_lines = []
        lines = []
        for line in console.splitlines():
            if line.startswith("@@ "):
                lines = self.records[line[3:]] = []
            elif line.startswith("@| "):
                lines.append(line[3:])
            else:
                other_lines.append(line)
        self.name = name

        # pytest shows this if the test fails.
        print(*other_lines, *self.records.get(f"{name}.log", []), sep="\n")
        if f"case {name} ended with 0" not in other_lines:
            pytest.fail(f"{name} did not run to its end in the guest", pytrace=False)

    def text(self, record):
        return "\n".join(self.records[f"{self.name}.{record}"])

    def json(self, record):
        return json.loads(self.text(record))

    def pairs(self, record, separator):
        lines = (line.partition(separator) for line in self.text(record).splitlines())
        return {key: value.strip() for key, _, value in lines}

    def containers(self, record):
        return {each["cgroup"]: each for each in self.json(record).get("containers", [])}

    def warnings(self, record):
        return "\n".join(self.json(record).get("warnings", []))


class Boot:
    """One run of a guest script, shared by all the tests that ask for a case of it."""

    def __init__(self, command, systemd_on=None, **settings):
        self.systemd_on = systemd_on
        runner = ["run-systemd", systemd_on] if systemd_on else ["run-busybox"]
        self._run = functools.cache(
            lambda: run(*runner, HERE / "guest", f"sh {command}", **settings))
        self._future = None

    def start(self, pool):
        """Boots the guest ahead of its tests. Otherwise the first call of case() boots it."""
        self._future = self._future or pool.submit(self._run)

    def case(self, name):
        result = self._future.result() if self._future else self._run()
        return Case(f"{result.stdout}\nthe guest ended with {result.returncode}", name)


def counters(container):
    return {counter["event"]: counter for counter in container["counters"]}


def totals(container):
    return {counter["event"]: counter.get("total") for counter in container["counters"]}
