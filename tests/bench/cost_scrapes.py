# SPDX-License-Identifier: MIT
"""How long a scrape takes while a crowd scrapes too."""
import contextlib
import multiprocessing
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from figures import take_turns
from rig import Host, Watcher
from web import Web

CONTAINERS = 1000
CONNECTIONS_PER_SECOND = 100
SCRAPES = 8
PERIOD_S = 0.6
REQUEST = b"GET /metrics HTTP/1.1\r\nConnection: close\r\n\r\n"


def drain(address):
    """Reads a response without parsing it, which would cost more than serving it does."""
    buffer, tail = bytearray(1 << 18), b""
    with socket.create_connection(address, timeout=60) as client:
        client.sendall(REQUEST)
        while size := client.recv_into(buffer):
            tail = (tail + buffer[max(size - 7, 0):size])[-7:]
    assert tail == b"\r\n0\r\n\r\n"


def connect_steadily(address, stop):
    began, futures = time.monotonic(), []
    with ThreadPoolExecutor(5 * CONNECTIONS_PER_SECOND) as pool:
        while not stop.wait(began + len(futures) / CONNECTIONS_PER_SECOND - time.monotonic()):
            futures.append(pool.submit(drain, address))
    for future in futures:
        future.result()


@contextlib.contextmanager
def crowd(web):
    stop = multiprocessing.Event()
    process = multiprocessing.Process(target=connect_steadily, args=(web.address, stop))
    process.start()
    try:
        yield
    finally:
        stop.set()
        process.join()
    assert process.exitcode == 0


def crowded(report, engine, bound):
    work = f"The slowest of {SCRAPES} scrapes, while 100 others a second get `/metrics`"
    with Host(CONTAINERS, with_usage=True) as host:
        web = Web(lambda *arguments: host.enter_context(
            Watcher(host, engine, *arguments, interval="1s")))

        def durations_ns():
            for _ in range(SCRAPES):
                time.sleep(PERIOD_S)
                began_ns = time.monotonic_ns()
                response = web.request("/metrics")
                yield time.monotonic_ns() - began_ns
                assert response.data.count(b"\ncgperf_container_info{") == CONTAINERS

        def under_load():
            with crowd(web):
                return max(durations_ns())
        busy, usual = take_turns(3, under_load, lambda: statistics.median(durations_ns()))
    report.ratio(work, busy, "usually", usual, bound(5))
