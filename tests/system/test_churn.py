# SPDX-License-Identifier: MIT
"""Cgroups that come and go by the thousand, and a tenant that makes them without end."""
import itertools
import os
import sys
import threading

import pytest

from harness import SOURCE, counter, faults, wait_for

sys.path.append(str(SOURCE / "tests/soak"))
from churn import FAULTS, STRAY_FAULTS, Churn  # noqa: E402


@pytest.mark.plain
def test_5000_cgroups_in_all_shapes_leave_nothing(cleanup, cgroups, start, engine):
    # The detector's first look takes memory, and would come at any point of so short a run.
    churn = Churn(cleanup, cgroups, start, "--engine", engine, "--detect", "off")
    assert churn.run(5000)["cgroups"] == 5000


class Flood(threading.Thread):
    """Replaces a tenant's 200 nested containers as fast as the kernel allows."""

    def __init__(self, cgroups):
        super().__init__()
        self.parent, self.made, self.stopping = cgroups.folder("lxc/tenant/lxc"), 0, False

    def run(self):
        for self.made in itertools.takewhile(lambda _: not self.stopping, itertools.count()):
            os.mkdir(f"{self.parent}/n{self.made}")
            if self.made >= 200:
                os.rmdir(f"{self.parent}/n{self.made - 200}")

    def wait_for_more(self, n):
        goal = self.made + n
        wait_for(lambda: self.made >= goal, seconds=120)

    def stop(self):
        self.stopping = True
        self.join()


def exactly(container, n):
    return 0 <= faults(container) - n <= STRAY_FAULTS and counter(container)["coverage"] == 1


def test_a_flooding_tenant_costs_its_neighbours_nothing(cleanup, start, cgroups, workload, engine):
    def run_in(name, *first):
        workload("faults", 1, *first, "join", cgroups.folder(name), "faults", FAULTS,
                 "join", cgroups.folder("")).finish()

    cgroups.make("lxc/tenant/lxc", "lxc/left", "lxc/other/lxc/left")
    # With room for the counters of about 100 containers.
    daemon = start("--engine", engine, "--events", "page-faults", match=None,
                   wrapper=["prlimit", f"--nofile={352 + 110 * (os.cpu_count() + 1)}"])
    for name in ("lxc/left", "lxc/other/lxc/left"):
        run_in(name)
        cgroups.remove(name)
    cgroups.make(*(f"lxc/tenant/lxc/stays{i}" for i in range(120)))
    daemon.stat("--fields", "counters")

    flood = Flood(cgroups)
    flood.start()
    cleanup.callback(flood.stop)
    wait_for(lambda: "times a second" in daemon.log())

    # More than the kernel's queue of events holds, and than there are spare slots.
    with daemon.paused():
        flood.wait_for_more(10_000)
        run_in("lxc/first", "mkdir", cgroups.folder("lxc/first"))
    assert exactly(daemon.one("first"), FAULTS if engine == "bpf" else 0)

    for name in ("lxc/second", "lxc/other/lxc/third"):
        cgroups.make(name)
        assert faults(daemon.one(cgroups.path(name))) == 0
        run_in(name)
        assert exactly(daemon.one(cgroups.path(name)), FAULTS)
    flood.stop()

    for name in ("lxc/left", "lxc/other/lxc/left"):
        assert exactly(daemon.one(cgroups.path(name), "--exited"), FAULTS)
    lines = daemon.log().splitlines()
    assert "overflowed" not in daemon.log() and len(lines) == len(set(lines)) < 10

    # The tenant itself is followed again, once it has calmed down.
    nested = {cgroups.path(f"lxc/tenant/lxc/{entry.name}")
              for entry in os.scandir(flood.parent) if entry.is_dir()}
    wait_for(lambda: nested == set(daemon.containers(cgroups.path("lxc/tenant/lxc/*"), "--fields",
                                                     "counters")), pause=0.2)


def test_a_tenant_past_its_quotas_costs_its_neighbours_nothing(start, cgroups, workload, bpf):
    cgroups.make("lxc/tenant")
    daemon = start("--engine", bpf, match=None)
    with daemon.paused():
        cgroups.make(*(f"lxc/tenant/lxc/n{i}" for i in range(10_000)), "lxc/neighbour")
        workload("join", cgroups.folder("lxc/tenant/lxc/n9999"), "faults", 20_000,
                 "join", cgroups.folder("lxc/neighbour"), "faults", 30_000).finish()

    assert faults(daemon.one("neighbour")) == pytest.approx(30_000, rel=0.01)
    assert faults(daemon.one("tenant")) == pytest.approx(20_000, rel=0.01)
    wait_for(lambda: daemon.status()["containers"] == 2 + 1024)
    wait_for(lambda: str(daemon.status()["warnings"]).count("the rest count only for") == 2)
    status = daemon.status()
    assert status["watches"] < 2048 + 1024 + 50 and status["map_entries"] < 2 * 1024 + 50
    wait_for(lambda: "not from birth" in str(daemon.status()["warnings"]))
