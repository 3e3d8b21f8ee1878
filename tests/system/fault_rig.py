# SPDX-License-Identifier: MIT
"""Runs tests/cgperfd-faulty, and checks what it must report and keep in spite of any fault."""
import contextlib
import ctypes
import http.client
import json
import mmap
import os
import re
import time
import uuid
import zlib
from pathlib import Path

from harness import MOUNTS, Client, Daemon, Workload, wait_for

SECOND = 10**9
FAULTS = 1000  # in each piece of work
OWN_FAULTS = 30  # at most, that a workload takes to start and end
MEMORY_LIMIT = 1 << 30
TRACED = {"ASAN_OPTIONS": "detect_leaks=0"}  # LeakSanitizer does not work under a tracer


class Control(ctypes.Structure):
    """As in tests/faults/control.h."""
    _fields_ = [(name, ctypes.c_int64) for name in (
        "wall_shift_ns", "monotonic_shift_ns", "allocations", "fatal_allocation")]


def norms_text(n_jobs):
    lines = ["cgperfd-norms 1", "measure cycles/instructions",
             *(f"job 182321 31000 64000000 10400 10000 64000000 shop/web-{i}"
               for i in range(n_jobs))]
    return "\n".join([*lines, f"end {zlib.crc32(''.join(lines).encode())}\n"])


def stored_jobs(text):
    *lines, last = text.splitlines()
    assert last == f"end {zlib.crc32(''.join(lines).encode())}"
    return [line for line in lines if line.startswith("job") and "shop/web-" in line]


class FaultRig:
    """Containers whose counts are known, norms that are stored, and one daemon after another."""

    # Enough for the text to outgrow its first buffer.
    NORMS = norms_text(300)

    def __init__(self, folder, cgroups, cleanup, pb):
        self.folder, self.cgroups, self.cleanup, self.pb = folder, cgroups, cleanup, pb
        self.daemon = None
        self.work = []  # the cgroup, and the daemon's wall clock before and after
        self.cpu_ns = {}  # by cgroup, after its last work
        self.names = {}  # by cgroup, of all live containers

        self.norms = folder / "state/norms"
        self.norms.parent.mkdir()
        self.restore_norms()
        (folder / "host").mkdir()
        (folder / "control").write_bytes(bytes(Control()))
        with open(folder / "control", "r+b") as file:
            self.control = Control.from_buffer(mmap.mmap(file.fileno(), 0))

        self.steady = self.add_docker()
        cgroups.file(self.steady, "memory", "memory.limit_in_bytes", "memory.max").write_text(
            str(MEMORY_LIMIT))
        cleanup.callback(self.end)

    def restore_norms(self):
        """A daemon adds its CPU's model, and so has something to save."""
        (self.folder / "draft").write_text(self.NORMS)
        (self.folder / "draft").rename(self.norms)

    def add(self, cgroup, name=None):
        self.cgroups.make_everywhere(cgroup)
        self.names[cgroup] = name
        return cgroup

    def put(self, file, document):
        path = self.folder / "host" / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document))

    def add_docker(self):
        name = uuid.uuid4().hex
        self.put(f"var/lib/docker/containers/{name * 2}/config.v2.json",
                 {"Name": "/web-" + name, "Config": {"Image": "nginx"}})
        return self.add(f"docker-{name * 2}.scope", "web-" + name)

    def remove(self, cgroup):
        self.cgroups.remove(cgroup)
        self.names = {key: name for key, name in self.names.items() if not within(key, cgroup)}

    def launch(self, *arguments, env=(), **options):
        self.control.allocations = self.control.wall_shift_ns = self.control.monotonic_shift_ns = 0
        self.work.clear()
        self.daemon = Daemon(
            self.folder, ["--root", self.cgroups.root, "--host-root", self.folder / "host",
                          "--interval", "10ms", "--detect-interval", "10ms", *arguments],
            program="tests/cgperfd-faulty", **options,
            env={**os.environ, "FAULT_CONTROL": str(self.folder / "control"), **dict(env)})
        return self.daemon

    def has_started(self):
        """Whether it does. If not, it has said why, and has a status that gets it restarted."""
        process = self.daemon.process
        wait_for(lambda: process.poll() is not None or "serving on" in self.daemon.log(),
                 pause=0.003)
        if process.returncode is None:
            return True
        log = self.daemon.log()
        assert process.returncode == 1 and "Sanitizer" not in log and "runtime error" not in log
        assert re.search("^cgperfd-faulty: ", log, re.M)
        return False

    def start(self, *arguments, **options):
        self.launch(*arguments, **options)
        assert self.has_started()
        return self.daemon

    def stop(self):
        self.daemon.process.terminate()
        assert self.daemon.process.wait(timeout=60) == 0, "it has crashed, or leaked"
        self.check_norms()

    def end(self):
        """pytest shows the log if the test has failed."""
        if self.daemon:
            self.daemon.process.kill()
            self.daemon.process.wait()
            print(self.daemon.log()[-20000:])

    def connect(self):
        return contextlib.closing(Client(self.pb, self.daemon.socket))

    def snapshot(self, **fields):
        with self.connect() as client:
            snapshot = client.snapshot(**fields).snapshot
        self.check(snapshot)
        return snapshot

    def status(self):
        with self.connect() as client:
            return client.status()

    def http(self):
        port = int(re.search(r"serving HTTP on \S+:(\d+)", self.daemon.log())[1])
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60))

    def wall_ns(self):
        return time.time_ns() + self.control.wall_shift_ns

    def advance_clocks(self, seconds):
        """For the daemon's clocks only."""
        self.control.wall_shift_ns += seconds * SECOND
        self.control.monotonic_shift_ns += seconds * SECOND

    def kernels_cpu_ns(self, cgroup):
        """By each hierarchy that measures it. A task joins one after the other."""
        def read(hierarchy, file):
            return Path(self.cgroups.folder(cgroup, MOUNTS[hierarchy]), file).read_text().split()

        return ([int(read("cpuacct", "cpuacct.usage")[0])] if "cpuacct" in MOUNTS else []) + (
            [1000 * int(read("v2", "cpu.stat")[1])] if "v2" in MOUNTS else [])

    def work_in(self, *cgroups):
        before_ns = self.wall_ns()
        Workload(*(step for cgroup in cgroups
                   for step in (*self.cgroups.join_everywhere(cgroup), "faults", FAULTS))).finish()
        for cgroup in cgroups:
            self.work.append((cgroup, before_ns, self.wall_ns()))
            self.cpu_ns[cgroup] = min(self.kernels_cpu_ns(cgroup))

    def relative(self, path):
        return path.removeprefix(self.cgroups.root + "/")

    def check_faults(self, cgroup, since_ns, counter):
        """Work that was under way at since_ns may count in part."""
        times = [each[1:] for each in self.work if within(each[0], cgroup)]
        whole = sum(before_ns >= since_ns for before_ns, _ in times)
        touched = sum(after_ns >= since_ns for _, after_ns in times)
        assert counter.total <= touched * (FAULTS + OWN_FAULTS), cgroup
        assert counter.total >= whole * FAULTS or counter.partial, cgroup

    def check_cpu_ns(self, cgroup, value, slack_ns=0):
        assert value >= self.cpu_ns.get(cgroup, 0) - slack_ns
        if cgroup in self.names:
            assert value <= max(self.kernels_cpu_ns(cgroup)) + slack_ns

    def check(self, snapshot):
        """Each figure is right, or absent with a reason."""
        for container in snapshot.containers:
            cgroup, usage = self.relative(container.cgroup), container.usage
            for counter in container.counters:
                assert counter.HasField("delta") != counter.HasField("missing")
                assert counter.delta <= counter.total
            if page_faults(container).HasField("total"):
                self.check_faults(cgroup, container.since_ns, page_faults(container))
            if usage.HasField("cpu_ns"):
                self.check_cpu_ns(cgroup, usage.cpu_ns)
            if usage.HasField("memory_limit_bytes"):
                assert (cgroup, usage.memory_limit_bytes) == (self.steady, MEMORY_LIMIT)
            if container.HasField("name") and cgroup in self.names:
                assert container.name == self.names[cgroup]
            assert container.cpus < 1.5, "there is one task at a time"

    def check_norms(self):
        assert stored_jobs(self.norms.read_text()) == stored_jobs(self.NORMS)
        assert not self.norms.with_suffix(".damaged").exists()

    def problems(self):
        """Lists whatever differs from a healthy daemon."""
        snapshot, status = self.snapshot(), self.status()
        found = {self.relative(each.cgroup): each for each in snapshot.containers}
        steady = found.get(self.steady, self.pb.Container())
        checks = {
            "containers": {key: each.name or None for key, each in found.items()} == self.names,
            "counters": all(page_faults(each).HasField("total") and not page_faults(each).partial
                            for each in found.values()),
            "usage": all(each.HasField("cpus") for each in found.values())
            and steady.usage.HasField("memory_limit_bytes"),
            "labels": [(each.key, each.value) for each in steady.labels] == [("image", "nginx")],
            "cpu_model": snapshot.cpu_model or "model name" not in CPUINFO,
            "detector": status.detector.looks and status.detector.norms_saved_ns,
        }
        return [name for name, good in checks.items() if not good] + [
            text for text in status.warnings if not (HOSTS_OWN.search(text) or GAP in text)]

    def await_health(self):
        """Lets minutes pass until all is well."""
        deadline = time.monotonic() + 30
        while problems := self.problems():
            assert time.monotonic() < deadline, problems
            self.advance_clocks(301)
            time.sleep(0.005)

    def recover(self):
        self.await_health()
        self.work_in(self.steady)
        (steady,) = self.snapshot(selectors=[self.cgroups.path(self.steady)]).containers
        assert page_faults(steady).total >= FAULTS


def new_rig(folder, cgroups, cleanup, pb):
    """For pytest.fixture()."""
    return FaultRig(folder, cgroups, cleanup, pb)


CPUINFO = Path("/proc/cpuinfo").read_text()
HOSTS_OWN = re.compile("no hardware counters|not offered by this CPU|fits nothing|no norm for")
# Each of await_health()'s leaps is a true gap, and so renews this before it can expire.
GAP = "the time between two snapshots was far longer than before"


def within(cgroup, top):
    return f"{cgroup}/".startswith(f"{top}/")


def page_faults(container):
    """Blank if there is none."""
    for counter in container.counters:
        if counter.event == "page-faults":
            return counter
    return type(container)().counters.add()
