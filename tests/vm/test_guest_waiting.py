# SPDX-License-Identifier: MIT
"""Waiting on cgroup v1 and v2, under a kernel that throttles whole run queues."""

import collections

import pytest
from pytest import approx

from vm_guest import LAYOUTS, Boot

pytestmark = pytest.mark.usefixtures("guests")

BOOTS = {layout: Boot(f"waiting.sh {layout} neighbours own_quota pod_quota idle_quota", shift=3)
         for layout in LAYOUTS}
BOOTS["two CPUs"] = Boot("waiting.sh v2 migrating", shift=3, smp=2)


class Run:
    """The victim's shares, whose sum it checks, and how long each container ran and waited."""

    def __init__(self, boot, name):
        case = BOOTS[boot].case(name)
        self.ran, self.waited = collections.Counter(), collections.Counter()
        for sign, record in (-1, "before"), (1, "after"):
            for container, ran, waited, _ in map(str.split, case.text(record).splitlines()):
                self.ran[container] += sign * int(ran)
                self.waited[container] += sign * int(waited)

        assert "runqueue_reason" not in case.json("status")
        self.victim = case.containers("waited")["/test/pod/victim"]
        self.shares = collections.Counter({
            share.get("id", share["cause"]).rsplit("/", 1)[-1]: share["delta_ns"]
            for share in self.victim["runqueue"]["shares"]})
        print(self.ran, self.waited, self.shares)
        assert self.shares.total() == approx(self.waited["victim"], rel=0.02)
        assert self.shares["UNKNOWN"] < 0.05 * self.shares.total()


def test_a_victim_waits_behind_each_neighbour_for_that_ones_cpu_time(layout):
    run = Run(layout, "neighbours")
    for neighbour in "hog", "brief":
        assert run.shares[neighbour] == approx(run.ran[neighbour], abs=0.02 * run.shares.total())


@pytest.mark.parametrize("name, cause, other_cause, threads", [
    ("own_quota", "OWN_QUOTA", "ANCESTOR_QUOTA", 4),
    ("pod_quota", "ANCESTOR_QUOTA", "OWN_QUOTA", 3),
])
def test_throttled_time_goes_to_no_neighbour(layout, name, cause, other_cause, threads):
    """While the victim is not throttled, the hog gets about as much, and each thread waits."""
    run = Run(layout, name)
    assert run.shares["hog"] < 2 * threads * run.ran["victim"]
    assert run.shares[cause] > run.shares.total() / 2 and not run.shares[other_cause]


def test_a_quota_on_an_idle_cpu_is_charged_what_the_kernel_says(layout):
    run = Run(layout, "idle_quota")
    assert run.shares["OWN_QUOTA"] == approx(run.victim["usage"]["cpu_throttled_ns"], rel=0.02)
    assert run.shares["IDLE_CPU"] < 0.01 * run.shares.total()


def test_many_threads_that_migrate():
    run = Run("two CPUs", "migrating")
    assert run.shares["OWN_LOAD"] > 0 and run.shares["hog"] > 0
