# SPDX-License-Identifier: MIT
"""What it costs the daemon that a container comes and goes."""
import itertools
import time

from figures import take_turns
from rig import Crowd, Host, Watcher, check_count, container_id, need_descriptors, totals

FEW, MANY = 10, 4000
BIRTHS = 40
LIFE_S = 0.02
FAULTS = 50


def live(host, id_, name):
    with Crowd(1) as crowd:
        crowd.warm_up()
        host.add(id_, name, with_usage=True)
        host.place(crowd.pids[0], id_)
        crowd.wake(faults=FAULTS)
        time.sleep(LIFE_S)
    host.remove(id_)


def churner(host, watcher):
    """A side that has containers come and go in turn, and checks their names and counts."""
    numbers = itertools.count(len(host.ids))

    def churn():
        names = {container_id(n): f"job-{n}" for n in itertools.islice(numbers, BIRTHS)}
        watcher.settle()
        before_ns = watcher.cpu_ns()
        for id_, name in names.items():
            live(host, id_, name)
        watcher.settle()
        spent_ns = watcher.cpu_ns() - before_ns

        snapshot = watcher.client.snapshot(selectors=names, exited=True).snapshot
        assert {c.id: c.name for c in snapshot.containers if c.exited} == names
        for total in totals(snapshot).values():
            check_count(total, FAULTS, "page faults")
        return spent_ns / BIRTHS
    return churn


def births(report, engine, bound):
    need_descriptors(engine, MANY)
    with Host(FEW, with_usage=True) as small, Host(MANY, populated=FEW, with_usage=True) as large, \
            Watcher(small, engine, interval="1s") as one, \
            Watcher(large, engine, interval="1s") as other:
        few, many = take_turns(2 if report.quick else 5, churner(small, one), churner(large, other))
    report.ratio(f"A birth and exit among {MANY:,}", many, f"among {FEW}", few, bound(2))
