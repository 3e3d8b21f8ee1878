# SPDX-License-Identifier: MIT
"""What many subscribers to everything do to other clients, and to their own figures."""
import contextlib
import multiprocessing
import selectors
import statistics
import time

from figures import Figure, take_turns
from harness import Client, Workload, wait_for
from rig import Host, Watcher, schema

CONTAINERS = 1000
RUNS = 12


def read_subscriptions(path, n, stop):
    """Reads as fast as it can. No subscriber may be dropped."""
    with selectors.DefaultSelector() as waiting:
        clients = [Client(schema(), path).send(schema().Request(subscribe={})) for _ in range(n)]
        for client in clients:
            waiting.register(client.socket, selectors.EVENT_READ)
        while not stop.is_set():
            for key, _ in waiting.select(0.1):
                assert key.fileobj.recv(1 << 20)


@contextlib.contextmanager
def subscribers(watcher, n):
    stop = multiprocessing.Event()
    reader = multiprocessing.Process(target=read_subscriptions, args=(watcher.socket, n, stop))
    reader.start()
    try:
        wait_for(lambda: watcher.client.status().subscriptions == n)
        time.sleep(2)
        yield
    finally:
        stop.set()
        reader.join()
    assert reader.exitcode == 0
    wait_for(lambda: watcher.client.status().subscriptions == 0)


def mean_wait(watcher, *arguments):
    """The runs are spread over the phases of a tick. A median would hide those that meet one."""
    waits_ns = []
    for _ in range(RUNS):
        began_ns = time.monotonic_ns()
        result = watcher.cgperf(*arguments)
        waits_ns.append(time.monotonic_ns() - began_ns)
        assert result.returncode == 0, result.stderr
        time.sleep(0.083)
    return statistics.mean(waits_ns)


def rate_errors(watcher, id_):
    """How far the rate from a subscriber's totals and times lies from `cpus`, in each window."""
    with contextlib.closing(Client(schema(), watcher.socket)) as client:
        client.send(schema().Request(subscribe={}))
        ends = [(snapshot.monotonic_ns, container)
                for snapshot in (client.receive().snapshot for _ in range(RUNS))
                for container in snapshot.containers if container.id == id_]
    assert all(container.cpus > 0.1 for _, container in ends[1:])
    return [abs((after.usage.cpu_ns - before.usage.cpu_ns) / (end_ns - start_ns) - after.cpus)
            for (start_ns, before), (end_ns, after) in zip(ends, ends[1:])]


def fairness(report, engine, bound):
    with Host(CONTAINERS, with_usage=True) as host, Watcher(host, engine, interval="1s") as watcher:
        for work, arguments in (("`cgperf stat` of 1,000", ["stat"]),
                                ("`cgperf watch` of one", ["watch", "--count", "1", host.ids[0]])):
            def crowded():
                with subscribers(watcher, 64):
                    return mean_wait(watcher, *arguments)
            busy, idle = take_turns(3, crowded, lambda: mean_wait(watcher, *arguments))
            report.ratio(f"{work}, while 64 clients subscribe to everything", busy, "idle", idle,
                         at_most=bound(5))

        spinner = Workload(*host.cgroups.join_everywhere(f"docker/{host.ids[-1]}"),
                           "say", "ready", "spin", 600_000)
        host.callback(spinner.stop)
        spinner.expect("ready")
        work = "The largest gap between `cpus` and the rate from totals, among 16 subscribers"
        with subscribers(watcher, 15):
            error = Figure([max(rate_errors(watcher, host.ids[-1]))])
        report.row(work, "", "", *report.judge(work, error, " CPUs", at_most=bound(0.05)))
