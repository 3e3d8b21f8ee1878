# SPDX-License-Identifier: MIT
"""How the daemon's work grows with its input, in instructions as callgrind counts them."""
import contextlib
import itertools
import json
import re
import shutil

import pytest

from clients import Clock, dial
from harness import ALL_MOUNTS, Client, wait_for
from web import Web, response_on

pytestmark = [pytest.mark.plain,
              pytest.mark.skipif(not shutil.which("valgrind"), reason="install valgrind")]

CONTAINERS = 20


class Meter:
    """A daemon under callgrind, which writes its count to a new file at each status request."""

    def __init__(self, start, folder, connect, *arguments, **options):
        self.out, self.clock = folder / "count", Clock(folder)
        self.web = Web(
            start, "--engine", "perf", "--events", "page-faults", "--interval", "10m", "--detect",
            "off", *arguments, **options, env=self.clock.env, wrapper=[
                "valgrind", "-q", "--tool=callgrind", "--vgdb=no", "--dump-before=status_fill",
                f"--callgrind-out-file={self.out}"])
        self.client = connect(self.web.daemon)
        # No slice ends early, and no timer fires, however slow the machine is.
        self.clock.stop()

    def count(self):
        self.client.status()
        last = max(self.out.parent.glob("count.*"), key=lambda path: int(path.suffix[1:]))
        return int(re.search(r"^totals: (\d+)", last.read_text(), re.M)[1])

    def cost_of(self, act, size):
        with contextlib.ExitStack() as stack:
            self.count()
            act(size, stack)
            cost = self.count()
        self.count()
        return cost


def test_ten_times_the_input(start, folder, cgroups, connect, pb, record_property):
    cgroups.make(*(f"c{i}" for i in range(CONTAINERS)))
    meter = Meter(start, folder, connect)
    client, web = meter.client, meter.web

    def new_client(stack):
        return stack.enter_context(contextlib.closing(Client(pb, web.daemon.socket)))

    def unmatched(count, **fields):
        assert len(client.snapshot(fields=["TASKS"], **fields).snapshot.unmatched) == count

    def pipelined(n, _):
        client.send(*[pb.Request(snapshot={"selectors": ["none"], "fields": ["COUNTERS"]})] * n)
        assert all(client.receive().HasField("snapshot") for _ in range(n))

    def subscriptions(n, stack):
        subscriber = new_client(stack).send(*(pb.Request(id=i, subscribe={}) for i in range(n)))
        assert all(subscriber.receive().HasField("snapshot") for _ in range(n))

    def unlike_subscriptions(n, stack):
        """Their selectors differ only in the last. A tick makes them all due at once."""
        subscriber = new_client(stack)
        for i in range(n):
            selectors = ["x" * 100] * 200 + [f"y{i}"]
            subscriber.send(pb.Request(id=i, subscribe={"selectors": selectors}))
            assert subscriber.receive().HasField("snapshot")
        meter.clock.advance(600)
        meter.client.snapshot(selectors=["none"])
        assert all(subscriber.receive().HasField("snapshot") for _ in range(n))

    def connections(n, stack):
        for _ in range(n):
            assert new_client(stack).send(b"").receive().error.code == pb.Error.UNKNOWN_REQUEST

    def fetch(stack, request, n=1):
        caller = dial(stack, web.address)
        caller.sendall(request * n)
        with caller.makefile("rb") as stream:
            for _ in range(n):
                assert next(stream).startswith(b"HTTP/1.1 200 ")
                assert b"\r\n" in stream

    def http_connections(n, stack):
        for _ in range(n):
            assert response_on(dial(stack, web.address, b"GET / HTTP/1.1\r\n\r\n")).status == 200

    head = b"HEAD /metrics%s HTTP/1.1\r\n%s\r\n"
    inputs = {
        "selectors": (100, lambda n, _: unmatched(n, selectors=[f"x{i}" for i in range(n)])),
        "prefixes": (100, lambda n, _: unmatched(n, selectors=[f"{i:06x}" for i in range(n)])),
        "labels": (100, lambda n, _: unmatched(n, selectors=[f"a={i}" for i in range(n)])),
        "globs": (100, lambda n, _: unmatched(0, selectors=[cgroups.path("c*")] * n)),
        "stars": (1000, lambda n, _: unmatched(1, selectors=["*" * n + "x"])),
        "backtracking": (2, lambda n, _: unmatched(10, selectors=["*[!x]" * n + "x"] * 10)),
        "brackets": (1000, lambda n, _: unmatched(1, selectors=["*" + "[" * n])),
        "pids": (100, lambda n, _: unmatched(n, pids=range(1 << 23, (1 << 23) + n))),
        "bytes": (1000, lambda n, _: unmatched(100, selectors=["x" * n] * 100)),
        "pipelined": (100, pipelined),
        "subscriptions": (6, subscriptions),
        "unlike subscriptions": (12, unlike_subscriptions),
        "connections": (25, connections),
        "parameters": (400, lambda n, s: fetch(s, head % (b"?" + b"a=1&" * n, b""))),
        "headers": (400, lambda n, s: fetch(s, head % (b"", b"a: 1\r\n" * n))),
        "HTTP pipelined": (50, lambda n, s: fetch(s, head % (b"", b""), n)),
        "HTTP connections": (3, http_connections),
    }

    growth = {}
    for name, (size, act) in inputs.items():
        meter.cost_of(act, size)  # what happens only once, such as the binding of symbols
        growth[name] = round(meter.cost_of(act, 10 * size) / meter.cost_of(act, size), 1)
    record_property("growth", growth)
    assert {name: factor for name, factor in growth.items() if not 1 < factor <= 11} == {}


def put(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".new").write_text(json.dumps(document))
    path.with_suffix(".new").rename(path)


def name_in_docker(root, ids, new):
    for id_ in new:
        put(root / f"var/lib/docker/containers/{id_}/config.v2.json", {"Name": "/n" + id_})


def name_in_podman(root, ids, new):
    """Its entries are about this long."""
    put(root / "var/lib/containers/storage/overlay-containers/containers.json",
        [{"id": id_, "names": ["n" + id_], "layer": "x" * 600} for id_ in ids])


def name_in_containerd(root, ids, new):
    for id_ in new:
        put(root / f"run/containerd/io.containerd.runtime.v2.task/default/{id_}/config.json",
            {"annotations": {"nerdctl/namespace": "default", "nerdctl/name": "n" + id_}})


@pytest.mark.parametrize("layout, write_names", [
    ("docker/{}", name_in_docker), ("libpod-{}", name_in_podman),
    ("nerdctl-{}.scope", name_in_containerd)], ids=["docker", "podman", "containerd"])
def test_a_birth_and_exit_cost_no_more_among_many(start, folder, cgroups, connect, layout,
                                                  write_names, record_property):
    """Half of the others have no file, and are still being looked for."""
    root, named, serial = folder / "host", [], itertools.count()
    root.mkdir()
    meter = Meter(start, folder, connect, "--host-root", root, "--log-level", "debug",
                  match=None)
    daemon = meter.web.daemon

    def add(n, with_names=True, mounts=ALL_MOUNTS[-1:]):
        ids = [f"{next(serial):064x}" for _ in range(n)]
        if with_names:
            named.extend(ids)
            write_names(root, named, ids)
        cgroups.make(*map(layout.format, ids), mounts=mounts)
        return ids[-1]

    def await_name(id_):
        """Without a request, whose repeats would be counted."""
        wait_for(lambda: f"{id_} is called" in daemon.log(), seconds=120)

    def come_and_go(n, _):
        """The pauses make the daemon hear of all hierarchies at once, and not by chance."""
        for _ in range(n):
            with daemon.paused():
                id_ = add(1, mounts=ALL_MOUNTS)
            await_name(id_)
            with daemon.paused():
                cgroups.remove(layout.format(named.pop()))
            wait_for(lambda: f"exited: {id_}" in daemon.log())

    def cost_among(n_more):
        with daemon.paused():
            add(n_more // 2, with_names=False)
            last = add(n_more // 2)
        await_name(last)
        meter.cost_of(come_and_go, 2)
        return meter.cost_of(come_and_go, 10) - meter.cost_of(come_and_go, 0)

    few, many = cost_among(40), cost_among(1000)
    record_property("instructions", (few, many))
    assert many < 1.25 * few
