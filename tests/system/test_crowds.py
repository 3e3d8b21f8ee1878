# SPDX-License-Identifier: MIT
"""Thousands of bad clients at once. Good ones are served, ticks go on, and memory is bounded."""
import contextlib
import json
import random
import resource

import pytest

from clients import MIB, check_peak, dial, forget_peak, is_closed, peak_mib
from harness import Client, frame, varint, wait_for
from test_push import Subscriber
from web import Web

CROWD = 2000
WAVE = 500
CONTAINERS = 40


@pytest.fixture(autouse=True)
def descriptors(allow_descriptors):
    allow_descriptors(CROWD + 100)


@pytest.fixture
def web(start, cgroups):
    cgroups.make(*(f"{i}-" + "\x01" * 240 for i in range(CONTAINERS)))
    return Web(start, "--interval", "20ms")


def gather(cleanup, address, greeting, check, trickle=False):
    """Returns the crowd, whose members stay open at this end. Calls check() after each wave."""
    crowd = []
    while len(crowd) < CROWD:
        crowd += [dial(cleanup, address, greeting()) for _ in range(WAVE)]
        for _ in range(3 if trickle else 0):
            for member in crowd[-WAVE:]:
                with contextlib.suppress(ConnectionError):
                    member.send(b"x")
        check()
    return crowd


def nonsense(seed):
    generator = random.Random(seed)
    return lambda: generator.randbytes(generator.choice([1, 10, 100, 5000]))


def watch(web, connect, pb):
    """Returns a check that good clients are served, and that a subscriber's windows join."""
    subscriber = Subscriber(connect(web.daemon), fields=["COUNTERS"])

    def check():
        with contextlib.closing(Client(pb, web.daemon.socket)) as good:
            assert len(good.snapshot().snapshot.containers) == CONTAINERS
        assert len(json.loads(web.get("/containers"))) == CONTAINERS
        subscriber.catch_up(web.daemon)
    return check


@pytest.mark.parametrize("kind, allowed_mib", [
    ("idle", 4), ("never-reading", 150), ("trickling", 8), ("nonsense", 16), ("following", 4)])
def test_on_the_socket(web, cleanup, connect, pb, record_property, kind, allowed_mib):
    greeting = {
        "idle": lambda: b"",
        "never-reading": lambda: frame(pb.Request(snapshot={"fields": ["COUNTERS"]})) * 1000,
        "trickling": lambda: varint(MIB),
        "nonsense": nonsense(1),
        "following": lambda: frame(pb.Request(incidents={"follow": True})),
    }[kind]
    check = watch(web, connect, pb)
    before = forget_peak(web.daemon.process)
    crowd = gather(cleanup, web.daemon.socket, greeting, check, trickle=kind == "trickling")

    record_property("peak_mib", (before, peak_mib(web.daemon.process)))
    check_peak(web.daemon.process, before + allowed_mib)
    assert sum(not is_closed(member) for member in crowd) <= 256


def test_requests_that_never_end(web, cleanup, connect, pb, record_property):
    check = watch(web, connect, pb)
    before = forget_peak(web.daemon.process)
    for _ in range(200):
        dial(cleanup, web.daemon.socket).sendall(varint(MIB) + bytes(MIB - 1))
    check()
    record_property("peak_mib", (before, peak_mib(web.daemon.process)))
    check_peak(web.daemon.process, before + 48)


def test_a_client_amid_a_crowd_is_heard(web, cleanup, connect, pb):
    wait_for(lambda: "newest_ns" in web.daemon.status()["history"])
    limit = len(web.daemon.descriptors()) + 256 + 32
    resource.prlimit(web.daemon.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
    with web.daemon.paused():
        early = connect(web.daemon).send(pb.Request(status={}))
        for _ in range(1000):
            dial(cleanup, web.daemon.socket)
    assert early.receive().status.containers == CONTAINERS
    assert connect(web.daemon).status().clients == 256
    assert "cannot accept" not in web.daemon.log()


def test_clients_leave_descriptors_for_cgroups(start, cgroups, cleanup):
    cgroups.make_everywhere("web")
    web = Web(lambda *arguments: start(*arguments, wrapper=["prlimit", "--nofile=256"]))
    alone = web.daemon.one(cgroups.path("web"))["usage"]
    for address in web.daemon.socket, web.address:
        for _ in range(300):
            dial(cleanup, address)
    web.get("/healthz")
    assert web.daemon.one(cgroups.path("web"))["usage"].keys() == alone.keys() >= {"cpu_ns"}
    assert "room for only 32 clients" in web.daemon.log()
    assert "cannot accept" not in web.daemon.log()


def test_a_newcomer_has_time_to_ask_while_all_others_follow(web, connect, pb):
    for _ in range(256):
        connect(web.daemon).send(pb.Request(incidents={"follow": True})).receive()
    new_client, *later = [connect(web.daemon) for _ in range(64)]
    assert later[-1].status().clients == new_client.status().clients == 256
