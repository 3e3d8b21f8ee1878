# SPDX-License-Identifier: MIT
"""The compact form on the socket. tests/unit/monitor/test_compact.c holds it to the plain one."""
import pytest

from harness import wait_for

IDENTITY, WINDOW, STARTS, DELTAS = 1, 2, 4, 8
N = 5000


def subscribe(pb, number, **fields):
    return pb.Request(id=number, compact=True, subscribe=pb.SubscribeRequest(**fields))


class Totals:
    """A reader of counters, written from cgperf-protocol(7) alone."""

    def __init__(self, pb):
        self.pb, self.members, self.known = pb, [], {}

    def read(self, compact):
        if not compact.same_members:
            self.members = list(compact.members)
        rows, identities, members = iter(compact.rows), iter(compact.identities), iter(self.members)
        n = len(compact.idle.counters)
        for head in rows:
            number = [next(members) for _ in range((head >> 6) + 1)][-1]
            if head & IDENTITY:
                self.known[number] = self.pb.Container.FromString(next(identities)).id, [0] * n
            totals = self.known[number][1]
            if head & WINDOW:
                next(rows)
            if head & STARTS:
                totals[:] = [next(rows) for _ in range(n)]
            if head & DELTAS:
                totals[:] = [total + next(rows) for total in totals]
        return dict(self.known[number] for number in self.members)


def test_identities_come_once_and_then_only_what_changed(start, cgroups, workload, connect, pb):
    cgroups.make(*(f"c{i}" for i in range(200)))
    daemon = start("--interval", "50ms", "--events", "page-faults")
    client, totals = connect(daemon), Totals(pb)
    first = client.send(subscribe(pb, 1, fields=["COUNTERS"])).receive()
    assert not first.snapshot.containers and len(totals.read(first.compact)) == 200

    workload("join", cgroups.folder("c7"), "faults", N).finish()
    plain = {c.id: [c.counters[0].total] for c in connect(daemon).snapshot().snapshot.containers}
    assert plain[cgroups.path("c7")] == [pytest.approx(N, rel=0.02)]

    def has_caught_up():
        response = client.receive()
        assert not response.compact.identities and response.compact.ByteSize() < 100
        return totals.read(response.compact) == plain
    wait_for(has_caught_up, pause=0)


def test_a_connection_that_polls_gets_identities_once_too(start, cgroups, connect, pb):
    cgroups.make("a", "b")
    client, request = connect(start()), pb.Request(compact=True, snapshot={"fields": ["COUNTERS"]})
    assert len(client.send(request).receive().compact.identities) == 2
    assert len(client.send(request).receive().compact.identities) == 0
    cgroups.make("c")
    assert len(client.send(request).receive().compact.identities) == 1


def test_beside_a_compact_subscription_other_requests_get_the_plain_form(start, cgroups, connect,
                                                                         pb):
    cgroups.make("a")
    client = connect(start("--interval", "10m"))
    assert client.send(subscribe(pb, 1)).receive().HasField("compact")
    second = client.send(subscribe(pb, 2)).receive()
    assert not second.HasField("compact") and len(second.snapshot.containers) == 1
