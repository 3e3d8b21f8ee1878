# SPDX-License-Identifier: MIT
"""Builds profiled.cc, runs it in a container, and takes and reads its profiles."""
import collections
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, SOURCE, Workload
from runtimes import Runc, remove_everywhere

READY = ["say", "ready", "wait", "-"]
DONE = ["say", "done", "wait", "-"]
CLOCK = ["--event", "cpu-clock", "--frequency", 1999]
SOME = 10  # of the 60 samples that are due in 30 ms
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def need(program, package):
    return shutil.which(program) or pytest.skip(f"needs {program}, from the package {package}")


def conda(tmp_path_factory, package):
    """Returns the prefix of a package that Debian lacks. Each run installs it once."""
    prefix = tmp_path_factory.getbasetemp() / package.replace("=", "-")
    if not shutil.which("micromamba"):
        pytest.skip(f"needs micromamba, for {package} from conda-forge")
    if not prefix.exists():
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package],
                       check=True)
    return prefix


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


def in_container(runc, cgroup, *words, folders=()):
    """The command that runs a program in the sandbox's root, and removes the container after it.

    It can read the host's `folders`.
    """
    bundle = runc.rootfs.parent / "bundle"
    bundle.mkdir()
    runc.command("runc", "spec", "--bundle", bundle)
    config = json.loads((bundle / "config.json").read_text())
    config["root"]["path"] = str(runc.rootfs)
    config["process"].update(terminal=False, args=list(map(str, words)), rlimits=[])
    config["mounts"].append({"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"})
    config["mounts"] += [{"destination": str(path), "source": str(path), "options": ["rbind", "ro"]}
                         for path in folders]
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

    def finish(self, number=None):
        if number:
            self.process.send_signal(number)
        self.process.wait(timeout=120)
        self.log += self.process.stderr.read()
        assert self.process.returncode == 0, self.log
        return Profile(self.path.read_text(), self.log)

    def stop(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    if os.geteuid() != 0:
        pytest.skip("sampling takes root")
    out = tmp_path_factory.mktemp("profiled")
    compile_program(out / "libplugin.so", "-shared", "-fPIC")
    compile_program(out / "framed", "-fno-omit-frame-pointer", "-no-pie", "-Wl,--build-id=none")
    compile_program(out / "shop")
    return out


@pytest.fixture
def launch(own, cgroups):
    return lambda *words, **options: own(Program(*words, **options)).expect("ready")


@pytest.fixture
def profiler(own, folder):
    def start_profiler(*arguments, first="sampling", **options):
        return own(Profiler(folder / "out.stacks", *arguments, **options)).expect(first)
    return start_profiler


@pytest.fixture
def profile_of(launch, profiler):
    """Records a program's steps by its pid, until it exits."""
    def record(path, *steps, options=()):
        program = launch(path, *READY, *steps)
        recording = profiler("--pid", program.pid, *CLOCK, *options)
        program.finish()
        return recording.finish()
    return record


@pytest.fixture
def runc(folder, cleanup, cgroups, built):
    cleanup.callback(remove_everywhere, cgroups)
    sandbox = Runc(folder, cleanup)
    copy_into(sandbox.rootfs, built / "shop")
    return sandbox


@pytest.fixture
def contained(runc, cgroups, launch, profiler):
    """Records steps in a container, which is still there when the recording ends."""
    def record(path, *steps):
        program = launch(*in_container(runc, cgroups.path("shop"), path, *READY, *steps, *DONE))
        recording = profiler(cgroups.path("shop"), *CLOCK)
        program.resume().expect("done")
        return recording.finish(signal.SIGINT)
    return record
