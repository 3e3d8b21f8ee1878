# SPDX-License-Identifier: MIT
"""Events on an emulated Neoverse N1, whose PMU is as reduced as a small cloud instance's."""

import pytest
from pytest import approx

from vm_guest import Boot, counters, totals

pytestmark = pytest.mark.usefixtures("guests")

MILLION = 1_000_000
BOOTS = {"n1": Boot("events.sh", cpu="neoverse-n1", shift=3)}
case = BOOTS["n1"].case


def test_an_event_that_stays_0_is_filtered_and_unlisted_ones_are_generic(engine):
    defaults = case(f"defaults.{engine}")
    status = defaults.json("status")
    events = {event["event"]: event for event in status["events"]}
    busy = defaults.containers("after")["/test/busy"]

    assert status["cpu_family"] == "Arm Neoverse N1"
    assert events["cache-misses"]["generic"] and "L1D" in events["cache-misses"]["meaning"]
    assert "config=0x24" in events["memory-stalls"]["encoding"]
    for row in busy, defaults.json("after")["host"]:
        assert counters(row)["memory-stalls"] == {
            "event": "memory-stalls", "role": "MEMORY_STALLS", "missing": "FILTERED"}
    assert "memory-stalls: open, but it has never counted" in defaults.warnings("status")
    assert busy["cpi"] == approx(8, rel=0.01)


def test_a_group_of_terms_and_aliases_counts(engine):
    event, clock = case(f"spellings.{engine}").containers("after")["/test/busy"]["counters"]

    assert event["total"] == approx(100 * MILLION, rel=0.01)
    assert (clock["event"], clock["total"]) == ("clock", approx(800 * MILLION, rel=0.01))


def test_nothing_is_counted_while_the_pmu_is_yielded(engine):
    yielded = case(f"yielded.{engine}")
    after = yielded.containers("after")["/test/busy"]

    assert yielded.containers("meanwhile")["/test/busy"]["cpi_missing"] == "YIELDED"
    assert totals(after)["instructions:u"] == approx(30 * MILLION, rel=0.01)
    assert counters(after)["instructions:u"]["partial"] and after["cpi"] == approx(8, rel=0.01)


def test_the_hosts_total_is_right_though_it_takes_turns_with_the_container():
    turns = case("turns")
    host = counters(turns.json("after")["host"])

    assert min(counter["coverage"] for counter in host.values()) < 0.95
    for event, total in totals(turns.containers("after")["/test/busy"]).items():
        assert total == approx(300 * MILLION, rel=0.05)
        assert total <= host[event]["total"] <= 1.1 * total


@pytest.mark.parametrize("model, stalls", [("n1", 0x24), ("v1", 0x4005), ("n2", 0x4005),
                                           ("v2", 0x4005)])
def test_libpfm4_has_the_codes_of_the_table(model, stalls):
    encodings = [dict(term.split("=") for term in event["encoding"].split(","))
                 for event in case(model).json("status")["events"]]
    assert [int(each["config"], 0) for each in encodings] == [0x36, 0x37, stalls]
