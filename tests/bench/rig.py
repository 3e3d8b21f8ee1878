# SPDX-License-Identifier: MIT
"""Hosts full of containers whose counts are known, and daemons that watch them."""
import contextlib
import functools
import hashlib
import importlib
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import (ALL_MOUNTS, BUILD, COUNTING, MOUNTS, SOURCE, Cgroups, Client, Daemon, frame,
                     run, wait_for)

PERF = os.environ.get("PERF", "perf")


class Skip(Exception):
    """This machine cannot run a row."""


def need(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        raise Skip(f"it needs {', '.join(missing)}; run scripts/install-packages bench")


def why_not(engine, n_containers):
    """Why an engine cannot count so many, if so."""
    needed = n_containers * os.cpu_count() * len(events())
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if engine == "perf" and needed > (limit - 1000) * 15 // 16:
        return f"it needs {needed:,} descriptors, and the limit is {limit:,}"
    return None


def need_descriptors(engine, n_containers):
    if why := why_not(engine, n_containers):
        raise Skip(why)


def cpu_ns(pid):
    """User plus system time of all threads, from the clock of clock_getcpuclockid(3)."""
    return time.clock_gettime_ns(~pid << 3 | 2)


@functools.cache
def schema():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["protoc", f"--python_out={folder}", f"-I{SOURCE}/proto", "cgperf.proto"],
                       check=True)
        sys.path.insert(0, folder)
        return importlib.import_module("cgperf_pb2")


@functools.cache
def events():
    """Four, of which two can always be checked against what a workload knows it did."""
    probe = subprocess.run([PERF, "stat", "-x,", "-e", "cycles,instructions", "true"],
                           capture_output=True, text=True, check=True)
    if not re.search(r"^[1-9]\d*,.*cycles", probe.stderr, re.M):
        return ("cpu-clock", "page-faults", "context-switches", "cpu-migrations")
    return ("cycles", "page-faults", "context-switches", "instructions")


def check_count(counted, known, what):
    """The kernel may add a fault or a switch of its own, but not many."""
    if not known <= counted <= known * 1.01 + 2:
        raise AssertionError(f"wrong count of {what}: {counted}, for {known}")


def container_id(number):
    return hashlib.sha256(str(number).encode()).hexdigest()


class Crowd(contextlib.AbstractContextManager):
    """crowd.c"""

    def __init__(self, size):
        self.process = subprocess.Popen([BUILD / "tests/bench/crowd", str(size)], text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pids = [int(pid) for pid in self.process.stdout.readline().split()]
        assert len(self.pids) == size

    @contextlib.contextmanager
    def working(self, first=None, faults=0, spin_us=0, times=1, period_s=0):
        """The work begins with the block, and is waited for at its end."""
        print(first or len(self.pids), faults, spin_us, times, round(period_s * 1e6),
              file=self.process.stdin, flush=True)
        yield
        assert self.process.stdout.readline() == "done\n"

    def wake(self, first=None, **work):
        with self.working(first, **work):
            pass

    def warm_up(self):
        """Runs all its code once, so that this takes no page faults later."""
        self.wake(faults=1, spin_us=1, period_s=1e-6)

    def __exit__(self, *_):
        self.process.communicate()


class Host(contextlib.ExitStack):
    """Containers as Docker lays them out and names them. The first ones each hold a process."""

    def __init__(self, size, populated=None, with_usage=False):
        super().__init__()
        try:
            self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="cgperf-")))
            self.cgroups = Cgroups()
            self.callback(self.cgroups.remove)
            self.mounts = ALL_MOUNTS if with_usage else [COUNTING]
            self.ids = [container_id(number) for number in range(size)]
            for number, id_ in enumerate(self.ids):
                self.add(id_, f"service-{number}", with_usage)

            self.crowd = self.enter_context(Crowd(populated or size))
            for id_, pid in zip(self.ids, self.crowd.pids):
                self.place(pid, id_)
            self.crowd.warm_up()
        except BaseException:
            self.close()
            raise

    def add(self, id_, name, with_usage):
        (self.cgroups.make_everywhere if with_usage else self.cgroups.make)(f"docker/{id_}")
        file = self.folder / f"var/lib/docker/containers/{id_}/config.v2.json"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps({"Name": f"/{name}", "Config": {"Image": "shop/web:1.4"}}))

    def remove(self, id_):
        self.cgroups.remove(f"docker/{id_}")
        shutil.rmtree(self.folder / f"var/lib/docker/containers/{id_}")

    def place(self, pid, id_):
        for mount in self.mounts:
            Path(self.cgroups.folder(f"docker/{id_}", mount), "cgroup.procs").write_text(str(pid))

    def cpu_ns(self, id_):
        if "v2" in MOUNTS:
            stat = Path(self.cgroups.folder(f"docker/{id_}", MOUNTS["v2"]), "cpu.stat")
            return int(stat.read_text().split()[1]) * 1000
        return int(self.cgroups.file(f"docker/{id_}", "cpuacct", "cpuacct.usage", None).read_text())

    def path(self, id_):
        return self.cgroups.path(f"docker/{id_}")


class Watcher(Daemon, contextlib.AbstractContextManager):
    """A daemon for a Host. Unless an interval is given, no tick falls into what is timed."""

    def __init__(self, host, engine, *arguments, counted=None, interval="10m"):
        need_descriptors(engine, len(host.ids))
        self.folder = tempfile.TemporaryDirectory(prefix="cgperf-")
        began_ns = time.monotonic_ns()
        super().__init__(Path(self.folder.name), [
            "--root", host.cgroups.root, "--host-root", host.folder, "--engine", engine,
            "--events", ",".join(counted or events()), "--interval", interval, *arguments])
        try:
            self.client = wait_for(self.connect, pause=0.001)
            assert self.client.status().containers == len(host.ids)
        except BaseException:
            self.process.kill()
            raise
        self.start_ns = time.monotonic_ns() - began_ns

    def connect(self):
        assert self.process.poll() is None, self.log()
        with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
            return Client(schema(), self.socket)

    def cpu_ns(self):
        """Once it has nothing more to do, such as freeing what it has just sent."""
        wait_for(lambda: self.proc_status("State") == "S", pause=0.0005)
        return cpu_ns(self.process.pid)

    def settle(self):
        """Waits for the work that follows a start to end."""
        def is_idle():
            before_ns = self.cpu_ns()
            time.sleep(0.05)
            return self.cpu_ns() - before_ns < 500_000
        wait_for(is_idle)

    def timed(self, **request):
        """The CPU time of one snapshot, and the snapshot."""
        message = snapshot_request(**request)
        before_ns = self.cpu_ns()
        self.client.socket.sendall(message)
        body = self.client.receive_bytes()
        spent_ns = self.cpu_ns() - before_ns
        response = schema().Response.FromString(body)
        assert response.HasField("snapshot"), response
        return spent_ns, response.snapshot

    def files_read(self, pattern, **request):
        """The files that a snapshot reads and whose paths match, as strace sees them."""
        need("strace")
        trace = Path(self.folder.name, "trace")
        with subprocess.Popen(["strace", "-y", "-s0", "-e", "trace=read,pread64", "-o", trace,
                               "-p", str(self.process.pid)], stderr=subprocess.PIPE) as strace:
            assert b"attached" in strace.stderr.readline()
            self.timed(**request)
            strace.terminate()
        return sorted(set(re.findall(f"<({pattern})>", trace.read_text())))

    def totals(self, event="page-faults", **request):
        return totals(self.client.snapshot(fields=["COUNTERS"], **request).snapshot, event)

    def __exit__(self, *_):
        self.client.close()
        self.stop()
        self.folder.cleanup()


def snapshot_request(**request):
    return frame(schema().Request(snapshot=schema().SnapshotRequest(**request)))


def totals(snapshot, event="page-faults"):
    """By container id. No container may lack an event that the host has."""
    counted = [counter.HasField("total") for counter in snapshot.host.counters]
    assert all(counted[i] for i, counter in enumerate(snapshot.host.counters)
               if counter.event in events())
    assert all([counter.HasField("total") for counter in container.counters] == counted
               for container in snapshot.containers)
    return {container.id: counter.total for container in snapshot.containers
            for counter in container.counters if counter.event == event}


def check_advance(before, after, ids, known, what="page faults"):
    for id_ in ids:
        check_count(after[id_] - before[id_], known, what)


def baseline(kind, items):
    """baseline.c"""
    result = run("tests/bench/baseline", kind, input="\n".join(map(str, items)))
    assert result.returncode == 0, result.stderr
    return [int(word) for word in result.stdout.split()]
