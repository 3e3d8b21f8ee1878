# SPDX-License-Identifier: MIT
"""Builds profiled.cc, runs it in a container, and takes and reads its profiles."""
import collections
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, SOURCE, Workload


def compile_program(path, *flags):
    subprocess.run(["g++", "-O2", "-Wall", "-Werror", "-fomit-frame-pointer",
                    "-fno-optimize-sibling-calls", "-Wl,--build-id,-rpath,$ORIGIN", *flags,
                    "-o", path, SOURCE / "tests/system/profiled.cc"], check=True)
    return path


def copy_into(root, program):
    """With its libraries."""
    for library in re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", program], text=True)):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    (root / "tmp").mkdir(exist_ok=True)
    return Path(shutil.copy(program, root))


class Program(Workload):
    """A command that ends up running profiled.cc."""

    def __init__(self, *words, **options):
        self.process = subprocess.Popen(list(map(str, words)), text=True, stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, **options)
        self.pid = self.process.pid

    def stop(self):
        """With its input closed it runs to its end, and waits for its children."""
        if self.process.returncode is None:
            self.process.communicate(timeout=120)


def in_container(runc, cgroup, *words):
    """The command that runs a program in the sandbox's root, and removes the container after it."""
    bundle = runc.rootfs.parent / "bundle"
    bundle.mkdir()
    runc.command("runc", "spec", "--bundle", bundle)
    config = json.loads((bundle / "config.json").read_text())
    config["root"]["path"] = str(runc.rootfs)
    config["process"].update(terminal=False, args=list(map(str, words)), rlimits=[])
    config["mounts"].append({"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"})
    config["linux"]["cgroupsPath"] = cgroup
    (bundle / "config.json").write_text(json.dumps(config))
    return [*runc.enter, "runc", "run", "--bundle", bundle, "profiled"]


Sample = collections.namedtuple("Sample", "thread pid tid frames")
Frame = collections.namedtuple("Frame", "address name binary")


class Profile:
    """Text in the format `stacks`, and what cgperf said."""

    def __init__(self, text, log=""):
        self.text, self.log = text, log
        self.samples = []
        for block in re.sub(r"(?m)^#.*\n", "", text).split("\n\n")[:-1]:
            head, *lines = block.splitlines()
            thread, pid, tid = re.match(r"(\S+) +(\d+)/(\d+)", head).groups()
            frames = [re.fullmatch(r"\s*(\w+) (.*?)(?:\+0x\w+)? \((\S*)\)", line) for line in lines]
            self.samples.append(Sample(thread, int(pid), int(tid),
                                       [Frame(int(f[1], 16), f[2], f[3]) for f in frames]))

    def under(self, *names):
        """The samples whose stacks have all these functions, given without their parameters."""
        return [sample for sample in self.samples
                if set(names) <= {frame.name.partition("(")[0] for frame in sample.frames}]

    def share(self, *names):
        return len(self.under(*names)) / len(self.samples)

    def closing(self):
        """Samples taken, lost and truncated, and the remedies."""
        *numbers, remedies = re.fullmatch(
            r"cgperf: (\d+) samples of \S+ in \S+, (\d+) lost, (\d+) truncated(.*)",
            self.log.splitlines()[-1]).groups()
        return *map(int, numbers), remedies


class Profiler:
    """cgperf profile. `wrapper` is a command to run it with."""

    def __init__(self, path, *arguments, wrapper=(), program=BUILD / "cgperf"):
        self.path, self.log = path, ""
        self.process = subprocess.Popen(
            [*wrapper, program, "profile", "-o", path, *map(str, arguments)], text=True,
            stderr=subprocess.PIPE)

    def expect(self, word):
        line = self.process.stderr.readline()
        self.log += line
        assert line.startswith("cgperf: " + word), line
        return self

    def usage(self):
        """Waits for its end, and returns the resources that it used."""
        _, status, usage = os.wait4(self.process.pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        return usage

    def finish(self, signal=None):
        if signal:
            self.process.send_signal(signal)
        self.process.wait(timeout=120)
        self.log += self.process.stderr.read()
        assert self.process.returncode == 0, self.log
        return Profile(self.path.read_text(), self.log)

    def stop(self):
        self.process.kill()
        self.process.communicate()
