# SPDX-License-Identifier: MIT
"""What counting adds to the workloads' own time."""
import contextlib
import os
import socket
import statistics
import subprocess
import time

from figures import Figure, take_turns
from harness import wait_for
from perf_stat import PerfStat
from rig import Host, Watcher, cpu_ns, events, need, why_not

ROUND_TRIPS = 400
ROUNDS, BURSTS = 25, 50
REDIS_REQUESTS = 50_000
REDIS_TIMER_HZ = 10  # which also wakes it between the daemon's start and the first request


def switches_of(pid):
    with open(f"/proc/{pid}/status", encoding="utf-8") as status:
        return sum(int(line.split()[1]) for line in status if "ctxt_switches" in line)


def check_switches(counted, made, slack=0):
    if abs(counted - made) > made / 100 + slack:
        raise AssertionError(f"wrong count of switches: {counted}, for {made}")


def yardstick_ns():
    """The CPU time of some system calls that no counter notices."""
    began_ns = time.thread_time_ns()
    for _ in range(500):
        os.stat("/")
    return time.thread_time_ns() - began_ns


@contextlib.contextmanager
def on_cpu(cpu):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class Rally:
    """Two processes on one CPU, in the first two containers of a host, that wake each other."""

    def __init__(self, crowd):
        self.crowd = crowd
        self.pids = [crowd.pids[0], crowd.process.pid]
        self.cpu = max(os.sched_getaffinity(0))
        for pid in self.pids:
            os.sched_setaffinity(pid, {self.cpu})
        with on_cpu(self.cpu):
            self.usual_ns = statistics.median(yardstick_ns() for _ in range(500))

    def enter(self, host):
        for pid, id_ in zip(self.pids, host.ids):
            host.place(pid, id_)

    def burst(self):
        """A virtual CPU's speed drifts by more than is to be measured, so that is taken out."""
        slowness = yardstick_ns() / self.usual_ns
        spent_ns, made = -sum(map(cpu_ns, self.pids)), -sum(map(switches_of, self.pids))
        self.crowd.wake(first=1, times=ROUND_TRIPS)
        spent_ns += sum(map(cpu_ns, self.pids))
        return spent_ns / (made + sum(map(switches_of, self.pids))) / slowness

    def play(self):
        """The CPU time of one switch. Sets `made` to how many each side took."""
        before = list(map(switches_of, self.pids))
        with on_cpu(self.cpu):
            each_ns = statistics.median(self.burst() for _ in range(BURSTS))
        self.made = [switches_of(pid) - n for pid, n in zip(self.pids, before)]
        return each_ns

    def check(self, host, counted):
        for id_, made in zip(host.ids, self.made):
            check_switches(counted[id_], made)

    def bare(self, host):
        self.enter(host)
        return self.play()

    def under_perf(self, host):
        self.enter(host)
        with PerfStat(host) as perf:
            each_ns = self.play()
        self.check(host, perf.totals("context-switches"))
        return each_ns

    def under_daemon(self, host, engine, counted=None, claims=None):
        self.enter(host)
        with Watcher(host, engine, counted=counted) as watcher:
            watcher.settle()
            each_ns = self.play()
            self.check(host, watcher.totals("context-switches", selectors=host.ids[:2]))
            if claims is not None and engine == "bpf":
                claims.append(wait_for(lambda: watcher.client.status().charge_ns))
        return each_ns

    def within_one(self, host, engine):
        for pid in self.pids:
            host.place(pid, host.ids[0])
        with Watcher(host, engine) as watcher:
            watcher.settle()
            each_ns = self.play()
            check_switches(watcher.totals("context-switches")[host.ids[0]], sum(self.made))
        return each_ns


def switch(report, engine, bound):
    work = "Added to a switch between two containers"
    with Host(10_000, populated=1) as large, Host(2, populated=1) as small:
        rally, claims, why = Rally(small.crowd), [], why_not(engine, len(large.ids))
        sides = [lambda: rally.bare(small), lambda: rally.under_perf(small),
                 lambda: rally.under_daemon(small, engine, claims=claims),
                 lambda: rally.under_daemon(small, engine, counted=["context-switches"]),
                 lambda: rally.within_one(small, engine)]
        if not why:
            sides.append(lambda: rally.under_daemon(large, engine))
        bare, kernel, ours, with_one, within, *among_many = take_turns(ROUNDS, *sides)

    report.row("A switch with nothing counting", bare.time())
    report.ratio(work, ours - bare, "the kernel's cgroup events", kernel - bare, bound(0.5))
    if why:
        report.skip("The same, among 10,000", why)
    else:
        report.ratio("The same, among 10,000", among_many[0] - bare, "among 2", ours - bare,
                     bound(1.2))
    report.row("Added to a switch within one container", (within - bare).time())
    report.row("Added for each further event", ((ours - with_one) / (len(events()) - 1)).time())
    if claims:
        report.ratio("What `cgperf status` says a change of containers costs", Figure(claims),
                     "between, less within", ours - within, at_most=1.33, at_least=0.75)


@contextlib.contextmanager
def redis_server(host):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    with subprocess.Popen(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""],
                          cwd=host.folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout)
            host.place(server.pid, host.ids[1])
            yield server.pid, port
        finally:
            server.terminate()


def redis(report, engine, bound):
    """Fifty clients on another CPU; and one on the server's, which makes two switches a request."""
    need("redis-server", "redis-benchmark")
    first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    with Host(2, populated=1) as host, redis_server(host) as (pid, port):
        os.sched_setaffinity(pid, {last})
        for work, cpu, clients in (("50 clients", first, 50), ("one client on its CPU", last, 1)):
            def request_ns():
                printed = subprocess.run(
                    ["taskset", "-c", str(cpu), "redis-benchmark", "-h", "127.0.0.1", "-p", port,
                     "-t", "get", "-c", str(clients), "-n", str(REDIS_REQUESTS), "--csv"],
                    capture_output=True, text=True, check=True).stdout
                return 1e9 / float(printed.splitlines()[-1].split(",")[1].strip('"'))

            def watched():
                with Watcher(host, engine, interval="1s") as watcher:
                    before, each_ns = switches_of(pid), request_ns()
                    made = switches_of(pid) - before
                    counted = watcher.totals("context-switches")[host.ids[1]]
                    check_switches(counted, made, slack=REDIS_TIMER_HZ)
                return each_ns
            ours, bare = take_turns(11, watched, request_ns)
            report.ratio(f"A Redis GET, {work}", ours, "without the daemon", bare)
