# SPDX-License-Identifier: MIT
"""A CPU goes offline and returns, whether or not the kernel's announcement reaches the daemon."""

import pytest
from pytest import approx

from vm_guest import LAYOUTS, Boot, totals

pytestmark = pytest.mark.usefixtures("guests")

BOOTS = {layout: Boot(f"hotplug.sh {layout}", smp=2) for layout in LAYOUTS}

# How many rounds of work each snapshot comes after.
ROUNDS = {"offline": 1, "other_cpu": 2, "returned": 3, "bounced": 4, "after_bounce": 5,
          "after_stop": 7}
INSTRUCTIONS = 20_000_000
FAULTS = 2000


@pytest.fixture(params=["announced", "unannounced"])
def case(request, layout, engine):
    found = BOOTS[layout].case(f"{request.param}.{engine}")
    assert f"{engine} engine, cgroup {layout}" in found.text("log")
    return found


def test_all_work_is_counted(case):
    for step, rounds in ROUNDS.items():
        busy = totals(case.containers(step)["/test/busy"])

        assert busy["page-faults"] == approx(rounds * FAULTS, rel=0.01), step
        assert busy["instructions:u"] == approx(rounds * INSTRUCTIONS, rel=0.01), step


def test_totals_never_fall_or_start_over(case):
    hosts = [case.json(step)["host"] for step in ROUNDS]
    containers = [case.containers(step)["/test/busy"] for step in ROUNDS]

    for series in hosts, containers:
        assert len({each["since_ns"] for each in series}) == 1
        for event in "cycles:u", "instructions:u", "page-faults":
            values = [totals(each)[event] for each in series]
            assert values == sorted(values), event


def test_status_follows_the_cpus(case):
    before, offline, after = (case.json(name) for name in ("before", "offline_status", "after"))

    assert [each["counted_cpus"] for each in (before, offline, after)] == ["0-1", "0", "0-1"]
    assert offline["counter_descriptors"] < before["counter_descriptors"]
    assert after["counter_descriptors"] == before["counter_descriptors"]
    assert after["ticks"] == before["ticks"]
    assert "warnings" not in after
