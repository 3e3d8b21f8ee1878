# SPDX-License-Identifier: MIT
"""Each limit of HTTP, at it and past it, with the daemon's memory and CPU time capped."""
import contextlib
import gzip
import http.client
import json
import random
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from clients import (MIB, Clock, cap, check_peak, dial, forget_peak, is_closed, is_readable,
                     peak_mib, read_to_end, send_and_wait)
from harness import ONLY_TICKS, wait_for
from test_crowds import CONTAINERS, CROWD, WAVE, nonsense, watch
from test_profile_service import Service
from web import GET, MAX_CONNECTIONS, Web, response_on, samples, unread, unsent, value

pytestmark = pytest.mark.plain

PROFILER_CONNECTIONS = 32


@pytest.fixture
def clock(folder):
    return Clock(folder)


@pytest.fixture
def capped(start, clock, connect):
    def start_capped(mib=16, **options):
        web = Web(start, *ONLY_TICKS, env=clock.env, **options)
        cap(web.daemon.process, mib, 3 * mib // 16)
        client = connect(web.daemon)

        def settle(seconds=0):
            """Lets the daemon do all that is due, both before the time passes and after."""
            for step in 0, seconds:
                clock.advance(step)
                client.status()
                wait_for(lambda: web.daemon.proc_status("State") == "S", pause=0.001)

        web.settle = settle
        return web
    return start_capped


@pytest.fixture
def web(capped, cgroups):
    cgroups.make("a")
    return capped()


def start_large(capped, cgroups, n=100, **options):
    """Its metrics are more than the kernel will buffer for a socket."""
    deep = "/".join(["\x01" * 250] * 8)
    cgroups.make(*(f"{deep}/{i}" for i in range(n)))
    return capped(match="*/" * 8 + "*", **options)


@pytest.fixture
def large(capped, cgroups):
    return start_large(capped, cgroups)


def status_for(cleanup, web, request):
    client = dial(cleanup, web.address)
    client.sendall(request)
    return response_on(client).status


def test_headers(web, cleanup):
    def request_of(size):
        return b"GET / HTTP/1.1\r\nLong: " + b"x" * (size - len("GET / HTTP/1.1Long: ")) + \
            b"\r\n\r\n"

    assert status_for(cleanup, web, request_of(16384)) == 200
    assert status_for(cleanup, web, request_of(16385)) == 400
    assert status_for(cleanup, web, b"GET /?" + b"x" * 16384) == 400


def test_the_body(web, cleanup):
    sized, chunked = b"Content-Length: %d\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n%x\r\n"
    for header, end in (sized, b""), (chunked, b"\r\n0\r\n\r\n"):
        head = b"GET / HTTP/1.1\r\n" + header
        assert status_for(cleanup, web, head % 4096 + b"x" * 4096 + end) == 200
        assert status_for(cleanup, web, head % 4097) == 413


def test_input_that_libevent_does_not_bound(web, clock, cleanup):
    clock.stop()
    client = dial(cleanup, web.address, b"GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
    send_and_wait(client, b"0" * (64 << 10))
    web.settle()
    assert not is_closed(client)
    client.sendall(b"0")
    wait_for(lambda: is_closed(client))


def test_pipelined_requests_are_read_only_as_they_are_answered(web, cleanup):
    client = dial(cleanup, web.address)

    def send_without_end():
        with contextlib.suppress(OSError):
            while True:
                client.sendall(GET % b"/healthz" * 10_000)

    threading.Thread(target=send_without_end, daemon=True).start()
    with client.makefile("rb") as stream:
        answers = (line for line in stream if line == b"ok\n")
        assert len(list(zip(range(10_000), answers))) == 10_000
    client.shutdown(socket.SHUT_RDWR)


def test_connections(web, cleanup):
    clients = []
    for _ in range(MAX_CONNECTIONS):
        clients.append(dial(cleanup, web.address, GET % b"/healthz"))
        response_on(clients[-1]).read()
    clients[0].sendall(GET % b"/healthz")
    response_on(clients[0]).read()
    assert not any(map(is_closed, clients))

    assert web.get("/healthz")
    assert [i for i, client in enumerate(clients) if is_closed(client)] == [1]


def test_the_request_and_keep_alive_timeouts(web, clock, cleanup):
    clock.stop()
    resting, trickling = (dial(cleanup, web.address, GET % b"/") for _ in range(2))
    assert response_on(resting).read() == response_on(trickling).read()
    silent, punctual = dial(cleanup, web.address), dial(cleanup, web.address)
    for piece, seconds in (b"GET / ", 2.5), (b"HTTP/1.1\r\n", 2.499):
        trickling.sendall(piece)
        punctual.sendall(piece)
        web.settle(seconds)
    assert not is_closed(trickling) and not is_closed(silent)
    punctual.sendall(b"\r\n")
    assert response_on(punctual).status == 200

    web.settle(0.002)
    assert is_closed(trickling) and is_closed(silent)
    web.settle(294.998)
    assert not is_closed(resting)
    web.settle(0.002)
    assert is_closed(resting)


def test_the_time_to_receive_and_what_is_queued(large, clock, cleanup):
    clock.stop()
    client = dial(cleanup, large.address, b"GET /metrics HTTP/1.0\r\n\r\n")
    assert client.recv(1)
    large.settle(59.999)
    assert 0 < unsent(large) <= 256 << 10
    assert not is_closed(client)

    # Nothing else tells a client of HTTP/1.0 that it has only a part.
    large.settle(0.002)
    assert unsent(large) == 0
    with pytest.raises(ConnectionResetError):
        while client.recv(1 << 20):
            pass


def test_the_gap_between_snapshots(web, clock, cleanup):
    clock.stop()
    client = dial(cleanup, web.address, GET % b"/containers")
    assert response_on(client).read()
    client.sendall(GET % b"/containers")
    web.settle(0.099)
    assert not is_readable(client)

    web.settle(0.002)
    assert response_on(client).read()


def test_the_gap_grows_with_the_cost(capped, cgroups, clock, cleanup):
    large = start_large(capped, cgroups, n=1000, mib=32)

    def cpu_seconds():
        with open(f"/proc/{large.daemon.process.pid}/schedstat", encoding="ascii") as file:
            return int(file.read().split()[0]) / 1e9

    clock.stop()
    before = cpu_seconds()
    assert large.request("/metrics", headers={"Accept-Encoding": "gzip"}).status == 200
    cost = cpu_seconds() - before
    client = dial(cleanup, large.address, GET % b"/containers")
    large.settle(min(1.2 * cost, 4.9))
    assert cost > 0.1 and not is_readable(client)
    large.settle(min(cost, 5))
    assert response_on(client).status == 200


def test_clients_that_do_not_read_hold_up_nobody(capped, cgroups, clock, cleanup):
    large = start_large(capped, cgroups, mib=96)

    def is_cut_off(response):
        try:
            return len(samples(response.read().decode(), "cgperf_container_info")) != 100
        except (ConnectionResetError, http.client.IncompleteRead):
            return True

    def scrape(headers=b""):
        client = dial(cleanup, large.address, b"GET /metrics HTTP/1.1\r\n%s\r\n" % headers)
        began_ns = clock.now_ns.value
        wait_for(lambda: is_readable(client) or large.settle(0.01), pause=0)
        assert clock.now_ns.value - began_ns < 0.5e9
        large.settle()
        return response_on(client)

    # Little is rendered for these, so they keep little.
    clock.stop()
    stalled = [scrape() for _ in range(8)]
    assert not is_cut_off(scrape())
    assert not any(map(is_cut_off, stalled))

    # Each of these shares its text with a client that reads, and so keeps all of it.
    stalled = []
    while not stalled or not is_closed(stalled[0]):
        stalled.append(dial(cleanup, large.address, GET % b"/metrics"))
        size = len(scrape().read())
        assert len(stalled) <= 64 * MIB // size + 3
    assert len(stalled) >= 64 * MIB // size - 1 and not is_cut_off(response_on(stalled[-1]))

    text = gzip.decompress(scrape(b"Accept-Encoding: gzip\r\n").read()).decode()
    assert len(text) > 4 << 20 and value(text, "cgperf_daemon_containers") == 100


def test_scrapes_that_wait_together_share_one_rendering(large, clock, cleanup):
    """The daemon has memory for only a few copies of the text."""
    clock.stop()
    large.get("/containers")
    clients = [dial(cleanup, large.address, GET % b"/metrics") for _ in range(MAX_CONNECTIONS)]
    wait_for(lambda: not unread(large))
    large.settle(5)

    # The others do not read while the first does.
    first = response_on(clients[0]).read()
    assert len(samples(first.decode(), "cgperf_container_info")) == 100
    for client in clients[1], clients[-1]:
        assert response_on(client).read() == first


def test_every_format_at_once(large, clock, cleanup):
    clock.stop()
    large.get("/containers")
    clients = [dial(cleanup, large.address,
                    b"GET %s HTTP/1.1\r\nAccept-Encoding: %s\r\n\r\n" % (path, coding))
               for path in (b"/metrics", b"/containers") for coding in (b"identity", b"gzip")]
    wait_for(lambda: not unread(large))
    large.settle(5)

    metrics, packed_metrics, mesos, packed_mesos = (response_on(each).read() for each in clients)
    for text in metrics, gzip.decompress(packed_metrics):
        assert len(samples(text.decode(), "cgperf_container_info")) == 100
    assert len(json.loads(mesos)) == 100 and gzip.decompress(packed_mesos) == mesos


def test_every_scrape_of_a_burst_succeeds(start, cgroups):
    def scrape(_):
        text = web.get("/metrics")
        assert text.count("\ncgperf_container_info{") == 1000
        return re.search(r"\ncgperf_daemon_uptime_seconds (\S+)", text)[1]

    cgroups.make(*map(str, range(1000)))
    web = Web(start, "--events", "page-faults")
    # A client may connect again before the daemon has seen its last connection close.
    concurrent = min(MAX_CONNECTIONS // 2, 128)
    with ThreadPoolExecutor(concurrent) as pool:
        renderings = list(pool.map(scrape, range(3 * concurrent)))
    assert len(set(renderings)) <= len(renderings) // 4


def test_a_new_client_has_time_to_send_while_all_others_wait(web, clock, cleanup):
    clock.stop()
    web.get("/containers")
    waiting = [dial(cleanup, web.address, GET % b"/containers") for _ in range(MAX_CONNECTIONS)]
    new_client, *later = [dial(cleanup, web.address) for _ in range(8)]
    wait_for(lambda: sum(map(is_closed, [*waiting, new_client, *later])) == 8)
    new_client.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
    assert read_to_end(new_client).endswith(b"ok\n")


def test_a_client_that_awaits_a_response_outlasts_any_idle_one(web, clock, cleanup):
    clock.stop()
    web.get("/containers")
    waiting = [dial(cleanup, web.address, GET % b"/containers") for _ in range(MAX_CONNECTIONS - 1)]
    for _ in range(3):
        idle = dial(cleanup, web.address, GET % b"/healthz")
        assert response_on(idle).read() == b"ok\n"
    assert not any(map(is_closed, waiting))


def test_connections_that_never_sent_a_request_and_are_over_evict_nobody(web, clock, cleanup):
    clock.stop()
    resting = dial(cleanup, web.address, GET % b"/healthz")
    assert response_on(resting).read() == b"ok\n"
    for _ in range(MAX_CONNECTIONS + 1):
        with dial(cleanup, web.address) as probe:
            probe.shutdown(socket.SHUT_WR)
            assert read_to_end(probe) == b""
    assert not is_closed(resting)


@pytest.fixture
def gather(cleanup, allow_descriptors):
    """Connects a crowd, whose members stay open at this end. Calls check() after each wave."""
    allow_descriptors(CROWD + 100)

    def connect_crowd(address, greeting, check, trickle):
        crowd = []
        while len(crowd) < CROWD:
            crowd += [dial(cleanup, address, greeting()) for _ in range(WAVE)]
            for member in crowd[-WAVE:] * (3 if trickle else 0):
                with contextlib.suppress(ConnectionError):
                    member.send(b"x")
            check()
        return crowd
    return connect_crowd


@pytest.mark.parametrize("kind", ["idle", "never-reading", "trickling", "nonsense"])
def test_a_crowd_of_bad_clients(start, cgroups, gather, connect, pb, record_property, kind):
    greeting = {
        "idle": lambda: b"",
        "never-reading": lambda: GET % b"/metrics" * 100,
        "trickling": lambda: b"GET / HTTP/1.1\r\nLong: ",
        "nonsense": nonsense(2),
    }[kind]
    cgroups.make(*(f"{i}-" + "\x01" * 240 for i in range(CONTAINERS)))
    web = Web(start, "--interval", "20ms")
    check = watch(web, connect, pb)
    before = forget_peak(web.daemon.process)
    gather(web.address, greeting, check, trickle=kind == "trickling")

    record_property("peak_mib", (before, peak_mib(web.daemon.process)))
    check_peak(web.daemon.process, before + 16)
    assert unsent(web) < MAX_CONNECTIONS * (256 << 10)
    sockets = sum(link.startswith("socket:") for link in web.daemon.descriptors())
    assert sockets < MAX_CONNECTIONS + 10


def test_a_crowd_on_the_profilers_socket(gather, cleanup, folder, record_property):
    service = Service(folder)
    cleanup.callback(service.stop)
    before, at_rest = forget_peak(service.process), service.descriptors()
    generator, noise = random.Random(3), nonsense(4)

    def greeting():
        return generator.choice([b"", GET % b"/" * 100, b"GET / HTTP/1.1\r\nLong: ", noise()])

    def check():
        good = dial(cleanup, service.socket, GET % b"/debug/pprof/profile")
        good.shutdown(socket.SHUT_WR)
        assert b"name a container" in read_to_end(good)

    crowd = gather(service.socket, greeting, check, trickle=True)
    record_property("peak_mib", (before, peak_mib(service.process)))
    check_peak(service.process, before + 4)
    wait_for(lambda: service.descriptors() <= at_rest + PROFILER_CONNECTIONS)
    assert sum(not is_closed(member) for member in crowd) <= PROFILER_CONNECTIONS
