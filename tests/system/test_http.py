# SPDX-License-Identifier: MIT
"""What the HTTP server answers."""
import gzip
import itertools
import json
import os
import re
import resource
import socket
import struct

import pytest

import clients
from clients import read_to_end
from harness import run, wait_for
from web import GET, MAX_CONNECTIONS, Web, response_on


@pytest.fixture
def web(start, cgroups):
    cgroups.make("a")
    return Web(start)


@pytest.fixture
def large(start, cgroups):
    """Its metrics are more than the kernel will buffer for a socket."""
    deep = "/".join(["\x01" * 250] * 8)
    cgroups.make(*(f"{deep}/{i}" for i in range(200)))
    return Web(start, match="*/" * 8 + "*")


@pytest.fixture
def dial(cleanup):
    return lambda web, data: clients.dial(cleanup, web.address, data)


def sockets(web):
    return sum(link.startswith("socket:") for link in web.daemon.descriptors())


def timestamp(body):
    return json.loads(body)[0]["statistics"]["timestamp"]


def test_a_bare_port_means_loopback_and_the_index_lists_what_is_served(web):
    assert web.address[0] == "127.0.0.1"
    paths = [line.split()[0] for line in web.get("/").splitlines()]
    assert {"/metrics", "/healthz", "/monitor/statistics", "/containers"} < set(paths)
    for path in paths:
        assert web.get(path)
    assert web.get("/healthz") == "ok\n"


def test_ipv6(start):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("loopback has no IPv6 address")
    assert Web(start, listen="[::1]:0").get("/healthz") == "ok\n"


def test_a_port_that_is_taken_stops_the_start(web, cgroups, folder):
    result = run("cgperfd", "--config", os.devnull, "--socket", folder / "other",
                 "--root", cgroups.root, "--state-dir", folder / "state", "--listen", web.target)
    assert result.returncode == 1
    assert f"cannot listen on {web.target}: Address already in use" in result.stderr


def test_refusals(web, dial):
    assert web.request("/nothing").status == 404
    assert web.request("/metrics?window=10").status == 400
    for method in ("POST", "PUT", "DELETE", "OPTIONS"):
        response = web.request("/metrics", method, body="x")
        assert (response.status, response.headers["Allow"]) == (405, "GET, HEAD")

    assert read_to_end(dial(web, b"nonsense\r\n\r\n")).startswith(b"HTTP/1.1 400 ")
    assert web.get("/healthz")


def test_other_parameters_are_ignored(web):
    for query in "x", "a=1&", "&=&", "windows=1", "x&window=%31s&y":
        assert web.request("/metrics?" + query).status == 200
    for query in "window", "window=", "x&window=10":
        assert web.request("/metrics?" + query).status == 400


def test_the_prefix_of_a_mesos_agent(web):
    for path in "/slave(1)/monitor/statistics", "/slave(12)/containers?show_nested":
        assert len(json.loads(web.get(path))) == 1
    for path in "/slave(1)/metrics", "/slave()/containers", "/slave(1/containers", "/slave(1)":
        assert web.request(path).status == 404


def test_head_has_no_body_and_requests_may_be_pipelined(web, dial):
    heads = b"".join(b"HEAD %s HTTP/1.1\r\n\r\n" % path for path in (b"/metrics", b"/", b"/no"))
    client = dial(web, heads + GET % b"/containers" + b"GET /healthz HTTP/1.0\r\n\r\n")
    parts = read_to_end(client).split(b"\r\n\r\n")
    assert [part.split()[1] for part in parts[:4]] == [b"200", b"200", b"404", b"200"]
    assert b'"statistics"' in parts[4] and parts[-1] == b"ok\n"


def test_an_old_client_that_has_finished_sending(web, dial, cgroups):
    # So many that the answer takes several turns of the loop.
    cgroups.make(*(f"more{i}" for i in range(500)))
    client = dial(web, b"GET /containers HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
    client.shutdown(socket.SHUT_WR)
    assert len(json.loads(response_on(client).read())) == 501


def test_prometheus_gets_its_text_format_whatever_it_prefers(web):
    preferred = ("application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;q=0.6,"
                 "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.2")
    response = web.request("/metrics", headers={"Accept": preferred})
    assert response.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
    assert response.data.startswith(b"# HELP ") and response.data.endswith(b"\n")

    # The format wants each metric's lines in one group.
    names = re.findall(rb"^(?:# \w+ )?(\w+)", response.data, re.M)
    assert len(list(itertools.groupby(names))) == len(set(names))


@pytest.mark.parametrize("accepted, compressed", [
    ("gzip", True), ("br, GZIP;q=0.5", True), ("gzip;q=0, br", False), ("gzipped", False)])
def test_gzip(web, accepted, compressed):
    response = web.request("/containers", headers={"Accept-Encoding": accepted})
    assert response.headers["Content-Encoding"] == ("gzip" if compressed else None)
    assert len(json.loads(gzip.decompress(response.data) if compressed else response.data)) == 1


def test_a_snapshot_is_never_from_a_cache(web, cgroups):
    with web.connect() as connection:
        for i in range(3):
            cgroups.make(f"new{i}")
            connection.request("GET", "/containers")
            assert len(json.load(connection.getresponse())) == i + 2


def test_requests_that_wait_together_share_a_batch(web, dial):
    scrapers = [dial(web, GET % b"/healthz") for _ in range(8)]
    for client in scrapers:
        assert response_on(client).read() == b"ok\n"
    with web.daemon.paused():
        for client in scrapers:
            client.sendall(GET % b"/containers")
    assert len({timestamp(response_on(client).read()) for client in scrapers}) == 1


def test_other_windows_do_not_keep_the_default_one_waiting(web, dial):
    paths = [b"/containers?window=%ds" % (i + 1) for i in range(7)] + [b"/containers"]
    scrapers = [dial(web, GET % b"/healthz") for _ in paths]
    for client in scrapers:
        assert response_on(client).read() == b"ok\n"
    with web.daemon.paused():
        for client, path in zip(scrapers, paths):
            client.sendall(GET % path)
    times = [timestamp(response_on(client).read()) for client in scrapers]
    assert times[-1] in sorted(times)[:2]


def test_the_longest_idle_connection_is_evicted(web, dial):
    before = sockets(web)
    with web.daemon.paused():
        idle = [dial(web, GET % b"/healthz") for _ in range(MAX_CONNECTIONS + 100)]
    assert web.get("/healthz")
    assert sockets(web) <= before + MAX_CONNECTIONS
    assert read_to_end(idle[0]).endswith(b"ok\n")

    assert response_on(idle[-1]).read() == b"ok\n"
    idle[-1].sendall(GET % b"/healthz")
    assert response_on(idle[-1]).read() == b"ok\n"


def test_clients_that_leave_at_any_point_leave_nothing_behind(large, dial):
    before = sockets(large)
    for wait_for_answer in (True, False, True, False):
        client = dial(large, GET % b"/metrics")
        if wait_for_answer:
            client.recv(1)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
    assert len(json.loads(large.get("/containers"))) == 200
    wait_for(lambda: sockets(large) <= before)

    assert dial(large, GET % b"/metrics").recv(1)
    dial(large, GET % b"/metrics")
    large.daemon.stop()


def test_running_out_of_descriptors_neither_spins_nor_stops_the_serving(web, dial):
    pid = web.daemon.process.pid

    def sleeps():
        return int(web.daemon.proc_status("voluntary_ctxt_switches"))

    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    client = dial(web, GET % b"/healthz")
    wait_for(lambda: "cannot accept an HTTP client" in web.daemon.log())
    before = sleeps()
    wait_for(lambda: sleeps() > before + 5)

    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert response_on(client).read() == b"ok\n"
    assert web.daemon.log().count("cannot accept an HTTP client") == 1
