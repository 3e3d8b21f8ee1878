# SPDX-License-Identifier: MIT
"""What a snapshot costs the daemon."""
import os
import statistics

from figures import take_turns
from harness import faults
from perf_stat import PerfStat, has_bpf_counters
from rig import (Host, Watcher, baseline, check_advance, check_count, events, need_descriptors,
                 totals)
from web import Web, samples

FAULTS = 5
PERF_INTERVAL_MS = max(1000, 100 * os.cpu_count())


def sampler(host, watcher, repeat=1, **request):
    """A side that has every container run, times a snapshot, and checks it."""
    ids = request.get("selectors") or host.ids

    def sample():
        before = watcher.timed(fields=["COUNTERS"], selectors=request.get("selectors"))[1]
        host.crowd.wake(faults=FAULTS)
        spent_ns, snapshot = watcher.timed(**request)
        assert len(snapshot.containers) == len(ids)
        assert all(container.name for container in snapshot.containers)
        check_advance(totals(before), totals(snapshot), ids, FAULTS)
        for event in set(events()) & {"cycles", "instructions", "cpu-clock"}:
            earlier = totals(before, event)
            assert all(total > earlier[id_] for id_, total in totals(snapshot, event).items())
        if "fields" not in request:
            assert all(c.usage.cpu_ns > 0 and c.usage.tasks == 1 for c in snapshot.containers)
        return spent_ns
    return lambda: statistics.median(sample() for _ in range(repeat))


def stat_command(host, watcher):
    """Has every container run, and times what the daemon does for one `cgperf stat`."""
    before = watcher.totals()
    host.crowd.wake(faults=FAULTS)
    before_ns = watcher.cpu_ns()
    containers = watcher.stat("--fields", "counters")["containers"]
    spent_ns = watcher.cpu_ns() - before_ns
    assert all(container["name"] for container in containers)
    check_advance(before, {c["id"]: faults(c) for c in containers}, host.ids, FAULTS)
    return spent_ns


def perf_interval(host, *options):
    """Times one interval, in which the containers run."""
    with PerfStat(host, *options, interval_ms=PERF_INTERVAL_MS) as perf:
        first, before_ns = perf.after_interval()
        host.crowd.wake(faults=FAULTS)
        last, after_ns = perf.after_interval()
        assert last == first + 1
        counted = perf.totals()

    if options:  # With BPF, perf may bill a cgroup for what its neighbour on the CPU did.
        assert 0.99 <= counted.total() / (FAULTS * len(host.ids)) <= 1.5, counted.total()
    else:
        for id_ in host.ids:
            check_count(counted[id_], FAULTS, "perf's page faults")
    return after_ns - before_ns


def counters(report, engine, bound):
    """One side runs at a time, since each would slow the other's switches."""
    work = "`cgperf stat --fields counters` of 1,000"
    with Host(1000) as host:
        def command():
            with Watcher(host, engine) as watcher:
                return statistics.median(stat_command(host, watcher) for _ in range(3))

        def plain_messages():
            with Watcher(host, engine) as watcher:
                return sampler(host, watcher, 3, fields=["COUNTERS"])()

        sides = [command, plain_messages, lambda: perf_interval(host)]
        if has_bpf_counters():
            sides.append(lambda: perf_interval(host, "--bpf-counters"))
        ours, plain, theirs, *with_bpf = take_turns(2 if report.quick else 7, *sides)

    report.less(work, ours, "`perf stat`", theirs, bound(100))
    if with_bpf:
        report.less(work, ours, "`perf stat --bpf-counters`", *with_bpf, bound(10))
    else:
        report.skip(work, "this perf lacks --bpf-counters; name another with PERF=")
    report.less("The same answer in plain messages", plain, "`perf stat`", theirs)


def scale(report, engine, bound):
    need_descriptors(engine, 10_000)
    with Host(1000) as small, Host(10_000) as large:
        with Watcher(small, engine) as one, Watcher(large, engine) as other:
            few, many = take_turns(9, sampler(small, one, fields=["COUNTERS"]),
                                   sampler(large, other, fields=["COUNTERS"]))
        report.ratio("Counters of 10,000", many, "of 1,000", few, bound(12))

        def start():
            with Watcher(large, engine) as watcher:
                return watcher.start_ns
        report.row("From start to first answer, with 10,000", take_turns(5, start)[0].time())


def usage(report, engine, bound):
    with Host(1000, with_usage=True) as host, Watcher(host, engine) as watcher:
        files = watcher.files_read(r"\S+/docker/\w{64}/\S+")

        def bare_loop():
            host.crowd.wake(faults=FAULTS)
            spent_ns, n_read, _ = baseline("files", files)
            assert n_read == len(files) >= len(host.ids)
            return spent_ns
        ours, bare = take_turns(9, sampler(host, watcher), bare_loop)
    report.ratio("Every field of 1,000", ours, f"a bare loop over its {len(files):,} files", bare,
                 bound(1.5))


def one(report, engine, bound):
    with Host(10, with_usage=True) as small, Watcher(small, engine) as of_ten, \
            Host(1000, populated=10, with_usage=True) as large, Watcher(large, engine) as of_many:
        for work, request in ("Counters", {"fields": ["COUNTERS"]}), ("Every field", {}):
            few, many = take_turns(
                21, sampler(small, of_ten, 5, selectors=[small.ids[9]], **request),
                sampler(large, of_many, 5, selectors=[large.ids[9]], **request))
            report.ratio(f"{work} of one out of 1,000", many, "out of 10", few, bound(2))


def scrape(report, engine, bound):
    with Host(1000, with_usage=True) as host:
        web = Web(lambda *arguments: host.enter_context(Watcher(host, engine, *arguments)))

        def sample():
            before = web.daemon.totals()
            host.crowd.wake(faults=FAULTS)
            before_ns = web.daemon.cpu_ns()
            text = web.get("/metrics")
            spent_ns = web.daemon.cpu_ns() - before_ns
            after = {labels["id"]: value for labels, value
                     in samples(text, "cgperf_container_events_total", event="page-faults")}
            check_advance(before, after, host.ids, FAULTS)
            return spent_ns
        report.row("A scrape of `/metrics`, with 1,000", take_turns(5, sample)[0].time())
