# SPDX-License-Identifier: MIT
"""cgperf doctor, and its self-test on the emulated PMU."""
import re

import pytest
from pytest import approx

from vm_guest import Boot

pytestmark = pytest.mark.usefixtures("guests")

BOOTS = {
    "v2": Boot("doctor.sh v2 alone beside_perf lockdown"),
    # Here an addition takes 8 cycles, as on no real CPU.
    "slow": Boot("doctor.sh v1 alone starved", shift=3),
    "isolated": Boot("doctor.sh v2 isolated", smp=2, append="isolcpus=1"),
}


def verdicts(case):
    rows = re.findall(r"^(\w+) +(\S+?)(?:: .*)?$", case.text("report").split("\n\n")[-1], re.M)
    assert case.text("left") == ""
    return {event: word for word, event in rows}


def measured(case, event, unit):
    return [float(value) for value in re.findall(f" {event}: (\\S+) per {unit},",
                                                 case.text("report"))]


def test_the_emulated_pmu_is_trusted_for_what_it_counts():
    case = BOOTS["v2"].case("alone")
    found = verdicts(case)

    assert case.text("status") == "status 0"
    assert {event for event, word in found.items() if word != "missing"} == {
        event for event, word in found.items() if word == "trusted"} == {
        "cycles", "instructions", "context-switches", "page-faults"}
    assert measured(case, "instructions", "instruction") == [approx(1, abs=0.01),
                                                             approx(1.05, abs=0.05)]
    assert measured(case, "cycles", "ns") == [approx(1, abs=0.01)] * 2 + [approx(1, abs=0.1)]
    # The last loop switches too often for the budget, so its count is an estimate.
    assert re.search(r"per ns.*\(coverage \d\.\d+%\)$", case.text("report"), re.M)
    assert re.search("the budget of 0.5% lasts for .* switches", case.text("report"))
    for fact in "CPU part 0xd07", "armv8_pmuv3", "linux,dummy-virt", "cycles: type=0,config=0x0":
        assert fact in case.text("report")


def test_it_takes_the_daemons_engine_and_events():
    case = BOOTS["v2"].case("beside_perf")

    assert re.search("^Engine +perf", case.text("report"), re.M)
    assert verdicts(case) == {"cycles:u": "trusted", "instructions:u": "trusted"}
    assert measured(case, "cycles:u", "addition") == approx([2 * 64 / 62] * 2, rel=0.01)


def test_cycles_that_no_real_cpu_would_take_are_wrong():
    case = BOOTS["slow"].case("alone")

    assert case.text("status") == "status 1"
    assert (verdicts(case)["cycles"], verdicts(case)["instructions"]) == ("WRONG", "trusted")


def test_events_that_get_no_counter_are_missing():
    case = BOOTS["slow"].case("starved")

    assert verdicts(case)["cycles"] == verdicts(case)["instructions"] == "missing"
    assert "pinned events" in case.text("report") and case.text("status") == "status 0"


def test_lockdown_is_named_where_it_is_the_obstacle():
    case = BOOTS["v2"].case("lockdown")

    assert re.search("^ok +bpf engine", case.text("integrity"), re.M)
    assert "lockdown" not in case.text("integrity")
    for record in "seen", "unseen":
        assert re.search("^missing +bpf engine +kernel lockdown", case.text(record), re.M)
        assert re.search("^ok +cycles", case.text(record), re.M)
    assert case.json("status")["engine"] == "perf"
    assert "lockdown=integrity" in case.json("status")["engine_reason"]


def test_isolated_cpus_are_named():
    assert re.search(r"^note +isolated CPUs +1 \(.* set cpus = 0$",
                     BOOTS["isolated"].case("isolated").text("doctor"), re.M)
    assert "isolated" not in BOOTS["v2"].case("lockdown").text("integrity")
