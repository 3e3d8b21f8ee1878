# SPDX-License-Identifier: MIT
"""How long a small request waits behind large ones."""
import contextlib
import multiprocessing
import statistics
import time

from figures import take_turns
from harness import Client
from rig import Host, Watcher, check_advance, schema, snapshot_request, totals

PULLERS = 4
REQUESTS = 500


def pull(path, stop, pulled):
    client, request, sizes = Client(None, path), snapshot_request(), []
    while not stop.is_set():
        client.socket.sendall(request)
        body = client.receive_bytes()
        pulled.release()
        sizes.append(len(body))

    # Parsing every answer would slow the pulling.
    assert len(totals(schema().Response.FromString(body).snapshot)) == 1000
    assert min(sizes) > 0.9 * max(sizes)


@contextlib.contextmanager
def pullers(watcher):
    stop, pulled = multiprocessing.Event(), multiprocessing.Semaphore(0)
    processes = [multiprocessing.Process(target=pull, args=(watcher.socket, stop, pulled))
                 for _ in range(PULLERS)]
    for process in processes:
        process.start()
    try:
        assert all(pulled.acquire(timeout=30) for _ in processes)
        yield
    finally:
        stop.set()
        for process in processes:
            process.join()
    assert all(process.exitcode == 0 for process in processes)


def latency(report, engine, bound):
    work = "A small request's 99th percentile, while 4 clients pull everything"
    with Host(1000, with_usage=True) as host, Watcher(host, engine, interval="1s") as watcher:
        request = snapshot_request(selectors=host.ids[:1])

        def percentile():
            waits_ns, before = [], watcher.totals(selectors=host.ids[:1])
            for _ in range(REQUESTS):
                host.crowd.wake(1, faults=1)
                began_ns = time.monotonic_ns()
                watcher.client.socket.sendall(request)
                body = watcher.client.receive_bytes()
                waits_ns.append(time.monotonic_ns() - began_ns)
                time.sleep(0.001)
            after = totals(schema().Response.FromString(body).snapshot)
            check_advance(before, after, host.ids[:1], REQUESTS)
            return statistics.quantiles(waits_ns, n=100)[98]

        def under_load():
            with pullers(watcher):
                return percentile()
        busy, idle = take_turns(5, under_load, percentile)
    report.row(work, busy.time(), f"idle: {idle.time()}",
               *report.judge(work, (busy - idle) / 1e6, " ms more", at_most=bound(5)))
