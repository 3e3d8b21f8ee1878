# SPDX-License-Identifier: MIT
"""What the daemon costs, all told, while every container keeps waking."""
import collections
import contextlib
import json
import math
import subprocess
import time

from figures import Figure, take_turns
from harness import BUILD, counter, wait_for
from perf_stat import PerfStat
from rig import Host, Watcher, check_advance, check_count, cpu_ns, need_descriptors

PERIOD_S = 0.4

# Before anything is timed, the load runs for this long.
SETTLE_S = 2

# A snapshot is on time if it follows the one before by at most this many intervals.
ON_TIME = 1.25

Costs = collections.namedtuple("Costs", "daemon_ns client_ns late_ticks")


@contextlib.contextmanager
def load(host, seconds):
    """Each container takes a page fault in every period. Gives the number of periods."""
    times = math.ceil((SETTLE_S + seconds) / PERIOD_S) + 1
    with host.crowd.working(faults=1, times=times, period_s=PERIOD_S):
        time.sleep(SETTLE_S)
        yield times


class Subscriber(contextlib.AbstractContextManager):
    """`cgperf watch`. It prints to a file, which is read only after the timing."""

    def __init__(self, host, watcher, field):
        self.output = host.folder / "watch.jsonl"
        with open(self.output, "wb") as output:
            self.process = subprocess.Popen([BUILD / "cgperf", "--socket", watcher.socket, "watch",
                                             "--json", "--fields", field], stdout=output)
        self.await_snapshots(1)

    def await_snapshots(self, n):
        with open(self.output, "rb") as output:
            output.seek(0, 2)
            seen = []
            wait_for(lambda: seen.append(output.read().count(b"\n")) or sum(seen) >= n)

    def finish(self):
        """Returns its snapshots, up to one that was read after this call."""
        self.await_snapshots(2)
        self.process.terminate()
        assert self.process.wait() == 0
        return [json.loads(line) for line in self.output.read_text().splitlines()]

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


def check_counters(host, snapshots, times):
    """The first window holds what came before the subscription."""
    sums = collections.Counter()
    for snapshot in snapshots[1:]:
        sums.update({c["id"]: counter(c)["delta"] for c in snapshot["containers"]})
    for id_ in host.ids:
        check_count(sums[id_], times, "a subscriber's page faults")


def check_cpu(host, snapshots, _):
    """The containers are asleep by the last snapshot, so it must agree with the kernel."""
    sent = {c["id"]: c["usage"]["cpu_ns"] for c in snapshots[-1]["containers"]}
    for id_ in host.ids:
        assert abs(sent[id_] - host.cpu_ns(id_)) <= 1000, (sent[id_], host.cpu_ns(id_))


CHECKS = {"counters": check_counters, "cpu": check_cpu}


def daemon_costs(host, engine, interval_s, seconds, field=None):
    """For each interval, with a subscriber to that field or with no client."""
    intervals = round(seconds / interval_s)
    with contextlib.ExitStack() as stack:
        watcher = stack.enter_context(Watcher(host, engine, interval=f"{interval_s * 1000:.0f}ms"))
        watcher.settle()
        client = field and stack.enter_context(Subscriber(host, watcher, field))
        before = watcher.totals()

        def spent_ns():
            return cpu_ns(watcher.process.pid), cpu_ns(client.process.pid) if client else 0

        with load(host, seconds) as times:
            first, began_ns = watcher.client.status(), spent_ns()
            time.sleep(seconds)
            ended_ns, last = spent_ns(), watcher.client.status()

        due = int((last.uptime_ns - first.uptime_ns) / 1e9 / interval_s)
        late = max(due - (last.ticks - first.ticks), 0) + last.failed_ticks
        if client:
            snapshots = client.finish()
            CHECKS[field](host, snapshots, times)
            ends_ns = [snapshot["monotonic_ns"] for snapshot in snapshots]
            late = max(late, sum(end - start > ON_TIME * interval_s * 1e9
                                 for start, end in zip(ends_ns, ends_ns[1:])))
        check_advance(before, watcher.totals(), host.ids, times)
    return Costs(*((end - start) / intervals for start, end in zip(began_ns, ended_ns)), late)


def perf_cost(host, interval_s, seconds):
    with PerfStat(host, interval_ms=round(interval_s * 1000)) as perf:
        with load(host, seconds + 2 * interval_s) as times:
            first, before_ns = perf.after_interval()
            time.sleep(seconds)
            last, after_ns = perf.after_interval()
        perf.after_interval()
        perf.after_interval()
        counted = perf.totals()
    for id_ in host.ids:
        check_count(counted[id_], times, "perf's page faults")
    return (after_ns - before_ns) / (last - first)


def subscriber(report, engine, bound):
    """The daemon is timed for long enough to take in its chores. perf has none."""
    rounds, seconds = (1, 5) if report.quick else (3, 20)
    runs = []
    with Host(1000, with_usage=True) as host:
        def daemon():
            runs.append(daemon_costs(host, engine, 0.5, seconds, "counters"))
            assert runs[-1].late_ticks == 0
            return runs[-1].daemon_ns
        ours, theirs = take_turns(rounds, daemon, lambda: perf_cost(host, 0.5, seconds / 4))
    report.less("All of an interval, with a subscriber to the counters of 1,000 active", ours,
                "`perf stat -I`", theirs, bound(50))
    report.row("That subscriber itself, `cgperf watch --json`",
               Figure(run.client_ns for run in runs).time())


def active(report, engine, bound):
    sizes, seconds = ((400, 4000), 5) if report.quick else ((400, 4000, 10_000), 10)
    clients = {None: "no client", "cpu": "a subscriber to `cpu`"}
    need_descriptors(engine, sizes[-1])
    fewest = {}
    for size in sizes:
        with Host(size, with_usage=True) as host:
            for field, words in clients.items():
                costs = daemon_costs(host, engine, 1, seconds, field)
                each = Figure([costs.daemon_ns / size])
                work = f"Each of {size:,} active containers, for a second, with {words}"
                if fewest.setdefault(field, each) is not each:
                    report.ratio(work, each, f"of {sizes[0]}", fewest[field], bound(1.5))
                if costs.late_ticks:
                    report.miss(work, f"{costs.late_ticks} ticks were late")
