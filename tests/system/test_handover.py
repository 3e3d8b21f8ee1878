# SPDX-License-Identifier: MIT
"""Restarts with a descriptor store, which a stand-in for systemd provides."""
import os
import random
import signal
import socket
import sys
import threading
import time

import pytest

from harness import counter, faults, wait_for
from test_restarts import EVENTS, Worker, exits
from web import Web, samples

EPOLL_WAITS = {"x86_64": ("232", "281", "441"), "aarch64": ("22", "441")}.get(os.uname().machine)

# Moves the descriptors that it is given to where systemd puts them, and runs the command.
PASS_ON = """
import fcntl, os, sys
fds = [int(fd) for fd in sys.argv[1].split()]
copies = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, max(fds) + len(fds)) for fd in fds]
for fd in fds:
    os.close(fd)
for number, fd in enumerate(copies, 3):
    os.dup2(fd, number)
os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS=str(len(fds)))
os.execv(sys.argv[2], sys.argv[2:])
"""


class Manager:
    """Keeps what a daemon stores through its socket for notifications, and passes it on."""

    def __init__(self, start, folder):
        self.start_daemon, self.path, self.store = start, str(folder / "notify"), {}
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(self.path)
        self.is_ready = False
        self.thread = threading.Thread(target=self.run)
        self.thread.start()

    def run(self):
        while (message := socket.recv_fds(self.socket, 4096, 16))[0] != b"END=1":
            fields = dict(line.split("=", 1) for line in message[0].decode().splitlines())
            if "FDSTORE" in fields and fields.get("FDPOLL") == "0":
                self.store[fields["FDNAME"]] = message[1].pop()
            elif "FDSTOREREMOVE" in fields:
                os.close(self.store.pop(fields["FDNAME"]))
            self.is_ready |= "READY" in fields
            for fd in message[1]:
                os.close(fd)

    def start(self, *arguments, **options):
        names = sorted(self.store, reverse=True)
        fds = [self.store[name] for name in names]
        self.is_ready = False
        daemon = self.start_daemon(
            *arguments, **options, pass_fds=fds,
            wrapper=[sys.executable, "-ISc", PASS_ON, " ".join(map(str, fds))] if fds else [],
            env={**os.environ, "NOTIFY_SOCKET": self.path, "FDSTORE": "4096",
                 "LISTEN_FDNAMES": ":".join(names)})
        wait_for(lambda: self.is_ready)
        return daemon

    def stop(self):
        self.socket.sendto(b"END=1", self.path)
        self.thread.join()
        self.socket.close()
        for fd in self.store.values():
            os.close(fd)


@pytest.fixture
def manager(own, start, folder, bpf):
    return own(Manager(start, folder))


def kill_while_idle(daemon):
    """A daemon that is killed in the middle of a change leaves nothing to take up."""
    def has_been_killed():
        with daemon.paused():
            with open(f"/proc/{daemon.process.pid}/syscall") as call:
                number = call.read().split()[0]
            if number in EPOLL_WAITS:
                daemon.process.send_signal(signal.SIGKILL)
        return number in EPOLL_WAITS
    wait_for(has_been_killed)
    daemon.process.wait()


@pytest.mark.parametrize("is_killed", [False, True], ids=["stop", "kill"])
def test_a_restart_leaves_no_gap(manager, cgroups, workload, is_killed):
    def worker(name, *amounts):
        return Worker(workload, ("join", cgroups.folder(name)), *amounts)

    def end(daemon):
        (kill_while_idle if is_killed else type(daemon).stop)(daemon)

    if is_killed and not EPOLL_WAITS:
        pytest.skip("the numbers of this machine's system calls are not known")
    arguments = *EVENTS, "--interval", "10m", "--match", cgroups.path("a/*")
    daemon = manager.start(*arguments)
    cgroups.make("a", "a/inner", "goes")
    inner, goes = worker("a/inner", 3000, 500, 2000), worker("goes", 1000, 700)
    cpu = max(os.sched_getaffinity(0))
    for each in [workload("pin", cpu, "join", cgroups.folder("a"), "spin", 20) for _ in range(2)]:
        each.finish()
    inner.step()
    goes.step()
    before = daemon.stat()
    old = {c["cgroup"]: c for c in before["containers"]}
    end(daemon)

    inner.step()
    goes.step()
    goes.workload.stop()
    cgroups.remove("goes")
    cgroups.make("born", "brief")
    for name in "born", "brief":
        workload("join", cgroups.folder(name), "faults", 4000).finish()
    cgroups.remove("brief")
    daemon = manager.start(*arguments)
    gone = exits(daemon)
    end(daemon)

    web = Web(manager.start, *arguments)
    daemon = web.daemon
    inner.step()
    after = daemon.stat()
    new = {c["cgroup"]: c for c in after["containers"]}
    for path in cgroups.path("a"), cgroups.path("a/inner"):
        assert new[path]["since_ns"] == old[path]["since_ns"]
        assert faults(new[path]) == faults(old[path]) + 2500
        assert "partial" not in counter(new[path])
        assert new[path]["runqueue"]["total_ns"] >= old[path]["runqueue"]["total_ns"]
    assert old[cgroups.path("a")]["runqueue"]["total_ns"] > 0
    assert after["host"]["since_ns"] == before["host"]["since_ns"]
    assert faults(after["host"]) >= faults(before["host"]) + 11200
    assert after["host"]["usage"]["cpu_ns"] > before["host"]["usage"]["cpu_ns"]
    assert 4000 <= faults(new[cgroups.path("born")]) < 4060 > faults(gone["brief"]) >= 4000
    assert daemon.status()["gap_ns"] == 0 and "no gap" in daemon.cgperf("status").stdout
    assert not [n for labels, n in samples(web.get("/metrics"), "cgperf_job_events_total")
                if labels["event"] == "page-faults" and n > 0], "a job's old work counts again"
    if not is_killed:
        assert faults(gone["goes"]) == faults(old[cgroups.path("goes")]) + 700
        assert "partial" not in counter(gone["goes"])


def test_an_exit_that_a_kill_hides_is_counted(manager, cgroups, connect, pb):
    def exit_serial(daemon):
        request = pb.Request(id=1, subscribe=pb.SubscribeRequest())
        return connect(daemon).send(request).receive().snapshot.exits

    if not EPOLL_WAITS:
        pytest.skip("the numbers of this machine's system calls are not known")
    cgroups.make("early", "hidden", "stays")
    daemon = manager.start(*EVENTS)
    cgroups.remove("early")
    assert exit_serial(daemon) == 1
    kill_while_idle(daemon)
    cgroups.remove("hidden")
    assert exit_serial(manager.start(*EVENTS)) == 2


@pytest.mark.parametrize("arguments, lost, reason, keeps_totals", [
    (("--events", "page-faults"), None, "other events or settings", False),
    ((*EVENTS, "--engine", "perf"), None, "it needs the bpf engine", False),
    (EVENTS, "kept-slots", "raise FileDescriptorStoreMax=", True),
], ids=["events", "engine", "descriptor"])
def test_what_cannot_be_used_is_dropped(manager, cgroups, arguments, lost, reason, keeps_totals):
    cgroups.make("a")
    daemon = manager.start(*EVENTS)
    since_ns = daemon.one(cgroups.path("a"))["since_ns"]
    daemon.stop()
    if lost:
        os.close(manager.store.pop(lost))
    memory = os.fstat(manager.store["kept-memory"]).st_ino

    daemon = manager.start(*arguments)
    assert reason in daemon.log()
    assert (daemon.one(cgroups.path("a"))["since_ns"] == since_ns) == keeps_totals
    assert (daemon.status().get("gap_ns", 0) > 0) == keeps_totals
    if "perf" in arguments:
        assert not manager.store
    else:
        assert os.fstat(manager.store["kept-memory"]).st_ino != memory


@pytest.mark.slow
def test_no_total_falls_whenever_the_daemon_is_killed(manager, cgroups, workload):
    def rows(daemon):
        snapshot = daemon.stat()
        return snapshot["host"], *sorted(snapshot["containers"], key=lambda row: row["id"])

    arguments = *EVENTS, "--interval", "10ms", "--detect-interval", "50ms"
    daemon = manager.start(*arguments)
    cgroups.make("a", "b")
    workload("join", cgroups.folder("b"), "pulse", "200,2000")
    napper = workload("join", cgroups.folder("a"), "say", "ready", "wait", "naps", 20000,
                      "say", "done", "wait").expect("ready")
    first = last = rows(daemon)
    napper.resume()
    pauses = random.Random(1)
    for _ in range(25):
        time.sleep(pauses.uniform(0, 0.05))
        daemon.process.kill()
        daemon.process.wait()
        daemon = manager.start(*arguments)
        for old, new in zip(last, last := rows(daemon)):
            if new["since_ns"] != old["since_ns"]:
                assert "in the middle of a change" in daemon.log()
                continue
            assert faults(new) >= faults(old)
            assert new["usage"]["cpu_ns"] >= old["usage"]["cpu_ns"]
            assert new["runqueue"]["total_ns"] >= old["runqueue"]["total_ns"]
    napper.expect("done")
    end = daemon.one(cgroups.path("a"))
    assert end["since_ns"] != first[1]["since_ns"] or faults(end) == faults(first[1]) + 200000
