# SPDX-License-Identifier: MIT
"""Cgroups, workloads and daemons of a test's own, on the running kernel."""
import contextlib
import json
import os
import signal
import socket
import subprocess
import time
import uuid
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CGPERF_BUILD", SOURCE / "build")).resolve()
V1_CONTROLLERS = ("perf_event", "cpu", "cpuacct", "memory", "blkio", "pids")


def wait_for(condition, seconds=30, pause=0.02):
    """Returns the first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(pause)
    return result


def find_mounts():
    """Maps "v2", and each mounted v1 controller, to its mount point."""
    mounts = {}
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, point, kind, options = line.split()[:4]
        if kind == "cgroup2":
            mounts.setdefault("v2", point)
        elif kind == "cgroup":
            mounts.update({name: point for name in V1_CONTROLLERS if name in options.split(",")})
    return mounts


MOUNTS = find_mounts()
COUNTING = MOUNTS.get("perf_event") or MOUNTS.get("v2")
ALL_MOUNTS = sorted(set(MOUNTS.values()))


def remove_tree(folder):
    for parent, _, _ in os.walk(folder, topdown=False):
        def removed():
            with contextlib.suppress(OSError):
                os.rmdir(parent)
            return not os.path.exists(parent)
        wait_for(removed)


class Cgroups:
    """A subtree under a unique name, in every hierarchy. Names are relative to it."""

    def __init__(self):
        self.root = f"/cgperf-test-{uuid.uuid4().hex[:12]}"
        for mount in ALL_MOUNTS:
            os.mkdir(mount + self.root)

    def path(self, name):
        return f"{self.root}/{name}"

    def folder(self, name, mount=COUNTING):
        return mount + self.path(name)

    def make(self, *names, mounts=(COUNTING,)):
        for name in names:
            for mount in mounts:
                os.makedirs(self.folder(name, mount))

    def make_everywhere(self, name):
        """With every controller. On v2, those that the machine's root hands down."""
        self.make(name, mounts=ALL_MOUNTS)
        if "v2" in MOUNTS:
            for above in reversed(Path(name).parents):
                folder = Path(self.folder(above, MOUNTS["v2"]))
                for controller in {"cpu", "memory", "io", "pids"} & set(
                        (folder / "cgroup.controllers").read_text().split()):
                    (folder / "cgroup.subtree_control").write_text(f"+{controller}")

    def join_everywhere(self, name):
        """Steps for a workload."""
        return [step for mount in ALL_MOUNTS for step in ("join", self.folder(name, mount))]

    def file(self, name, controller, v1_file, v2_file):
        if controller in MOUNTS:
            return Path(self.folder(name, MOUNTS[controller]), v1_file)
        return Path(self.folder(name, MOUNTS["v2"]), v2_file)

    def remove(self, name=""):
        for mount in ALL_MOUNTS:
            remove_tree(self.folder(name, mount))


class Workload:
    """tests/workload.c. It has done all steps up to a "say" once expect() returns."""

    def __init__(self, *steps):
        self.process = subprocess.Popen([BUILD / "tests/workload", *map(str, steps)], text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def expect(self, word):
        assert self.process.stdout.readline().strip() == word
        return self

    def resume(self):
        print(file=self.process.stdin, flush=True)
        return self

    def finish(self, status=0):
        self.process.communicate(timeout=120)
        assert self.process.returncode == status

    def stop(self):
        if self.process.poll() is None:
            self.process.kill()
            self.process.communicate()


def run(program, *arguments, **options):
    return subprocess.run([BUILD / program, *arguments], capture_output=True, text=True,
                          timeout=120, check=False, **options)


# Leaves the daemon with no subscriber of its own, and so with nothing to do but ticks.
ONLY_TICKS = "--detect", "off", "--history", "off"


class Daemon:
    """cgperfd with a socket and a state folder of its own. `wrapper` is a command to run it."""

    def __init__(self, folder, arguments, wrapper=(), program="cgperfd", **options):
        self.socket = str(folder / "sock")
        self.state = folder / "state"
        self.log_file = folder / f"log-{uuid.uuid4().hex[:8]}"
        if "--config" not in arguments:
            arguments = ["--config", os.devnull, *arguments]
        with open(self.log_file, "wb") as log:
            self.process = subprocess.Popen(
                [*wrapper, BUILD / program, "--socket", self.socket, "--state-dir", self.state,
                 *arguments], stderr=log, **options)

    def wait_until_serving(self):
        def serving():
            assert self.process.poll() is None, self.log()
            with socket.socket(socket.AF_UNIX) as probe:
                return probe.connect_ex(self.socket) == 0
        wait_for(serving)
        self.status()

    def log(self):
        return self.log_file.read_text()

    def cgperf(self, *arguments, **options):
        return run("cgperf", "--socket", self.socket, *arguments, **options)

    def ask(self, *arguments):
        result = self.cgperf(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def status(self):
        return self.ask("status")

    def stat(self, *arguments):
        return self.ask("stat", *arguments)

    def containers(self, *arguments):
        """By cgroup."""
        return {c["cgroup"]: c for c in self.stat(*arguments).get("containers", [])}

    def one(self, selector, *arguments):
        (container,) = self.stat(selector, *arguments)["containers"]
        return container

    def descriptors(self):
        """What each open descriptor is."""
        folder = Path(f"/proc/{self.process.pid}/fd")
        links = []
        for fd in folder.iterdir():
            with contextlib.suppress(FileNotFoundError):
                links.append(os.readlink(fd))
        return links

    def proc_status(self, key):
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(line.split()[1] for line in lines if line.startswith(key + ":"))

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: self.proc_status("State") == "T")
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def reload(self):
        """Returns what the reload logged."""
        before = len(self.log())
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "reloaded" in self.log()[before:])
        return self.log()[before:]

    def stop(self):
        """A sanitizer's report, or a crash, fails the test here."""
        self.process.terminate()
        assert self.process.wait(timeout=60) == 0, self.log()


def counter(container, event="page-faults"):
    return next(c for c in container["counters"] if c["event"] == event)


def faults(container):
    return counter(container)["total"]


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def frame(message):
    body = message if isinstance(message, bytes) else message.SerializeToString()
    return varint(len(body)) + body


class Client:
    """The socket as any other language sees it, through Google's protobuf."""

    def __init__(self, pb, path):
        self.pb = pb
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(path)
        self.socket.settimeout(60)
        self.stream = self.socket.makefile("rb")

    def send(self, *messages):
        self.socket.sendall(b"".join(map(frame, messages)))
        return self

    def receive(self):
        """None once the daemon has closed the connection."""
        body = self.receive_bytes()
        return None if body is None else self.pb.Response.FromString(body)

    def receive_bytes(self):
        size = shift = 0
        with contextlib.suppress(ConnectionResetError):
            while byte := self.stream.read(1):
                size |= (byte[0] & 0x7F) << shift
                shift += 7
                if byte[0] < 0x80:
                    body = self.stream.read(size)
                    return body if len(body) == size else None
        return None

    def snapshot(self, **fields):
        return self.send(self.pb.Request(snapshot=self.pb.SnapshotRequest(**fields))).receive()

    def status(self):
        return self.send(self.pb.Request(status=self.pb.StatusRequest())).receive().status

    def close(self):
        self.stream.close()
        self.socket.close()
