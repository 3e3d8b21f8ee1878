# SPDX-License-Identifier: MIT
"""Hardware events on the emulated PMU, where an instruction takes exactly 2^shift cycles."""

import pytest
from pytest import approx

from vm_guest import LAYOUTS, Boot, counters, totals

pytestmark = pytest.mark.usefixtures("guests")

LOOP = 100_000_000
CASES_AT_SHIFT = {1: "loop defaults native brief", 3: "loop defaults multiplexed starved"}
BOOTS = {(layout, shift): Boot(f"counting.sh {layout} {cases}", shift=shift)
         for layout in LAYOUTS for shift, cases in CASES_AT_SHIFT.items()}
# The standard cipher for pointer authentication would make this guest three times as slow.
BOOTS["unknown"] = Boot("counting.sh v2 loop native profile", cpu="max,pauth-impdef=on")


@pytest.fixture
def case(layout, engine):
    def get(name, shift):
        found = BOOTS[layout, shift].case(f"{name}.{engine}")
        assert f"{engine} engine, cgroup {layout}" in found.text("log")
        return found
    return get


@pytest.mark.parametrize("shift", CASES_AT_SHIFT)
def test_each_container_gets_its_own_instructions(case, shift):
    containers = case("loop", shift).containers("after")

    assert totals(containers["/test/busy"])["instructions:u"] == approx(LOOP, rel=0.01)
    assert totals(containers["/test/busy"])["cycles:u"] == approx(LOOP * 2**shift, rel=0.01)
    assert totals(containers["/test/other"])["instructions:u"] == approx(LOOP / 2, rel=0.01)
    assert totals(containers["/test/idle"]) == {"cycles:u": 0, "instructions:u": 0}
    assert containers["/test/idle"]["cpi_missing"] == "IDLE"


@pytest.mark.parametrize("shift", CASES_AT_SHIFT)
@pytest.mark.parametrize("name", ["loop", "defaults"], ids=["user", "with-kernel"])
def test_cpi_is_the_true_one(case, name, shift):
    assert case(name, shift).containers("after")["/test/busy"]["cpi"] == approx(2**shift, rel=0.01)


@pytest.mark.parametrize("shift", [1])
@pytest.mark.parametrize("engine", ["bpf"])
def test_containers_that_the_daemon_never_saw_have_their_counts(case, shift):
    exited = [c for c in case("brief", shift).json("after")["containers"] if c.get("exited")]

    assert [c["cgroup"] for c in exited] == 2 * ["/test/brief"]
    assert [totals(c)["instructions:u"] for c in exited] == approx([10e6, 20e6], rel=0.01)
    assert all(c["usage"]["cpu_ns"] > 0 for c in exited)


@pytest.mark.parametrize("shift", [1])
def test_unsupported_events_are_missing_alone(case, shift):
    defaults = case("defaults", shift)
    busy = defaults.containers("after")["/test/busy"]
    unsupported = {"cache-references": "NOT_SUPPORTED", "cache-misses": "NOT_SUPPORTED"}

    for listed in busy["counters"], defaults.json("status")["events"]:
        assert {e["event"]: e["missing"] for e in listed if "missing" in e} == unsupported
    assert {event for event, total in totals(busy).items() if total is None} == set(unsupported)
    assert totals(busy)["page-faults"] == approx(1000, rel=0.01)
    assert busy["cache_mpki_missing"] == busy["cache_miss_ratio_missing"] == "NOT_SUPPORTED"
    assert "cpi" in busy
    assert defaults.text("log").count("not offered by this CPU") == 1


@pytest.mark.parametrize("shift", [1])
def test_native_names_count(case, shift):
    busy = totals(case("native", shift).containers("after")["/test/busy"])

    assert busy["INST_RETIRED:u"] == approx(LOOP, rel=0.01)
    assert busy["arm_ac57::CPU_CYCLES:u"] == approx(2 * LOOP, rel=0.01)


def test_unknown_cpu_counts_generic_names(engine):
    native = BOOTS["unknown"].case(f"native.{engine}")
    loop = BOOTS["unknown"].case(f"loop.{engine}")
    busy = loop.containers("after")["/test/busy"]

    assert totals(busy)["instructions:u"] == approx(LOOP, rel=0.01)
    assert busy["cpi"] == approx(2, rel=0.01)
    foreign = counters(native.containers("after")["/test/busy"])["arm_ac57::CPU_CYCLES:u"]
    assert foreign["missing"] == "NOT_SUPPORTED"
    assert "another model of CPU" in native.text("log")


def test_multiplexed_events_are_scaled(case):
    busy = case("multiplexed", shift=3).containers("after")["/test/busy"]

    assert len(busy["counters"]) == 9
    for counter in busy["counters"]:
        assert counter["total"] == approx(10 * LOOP, rel=0.02), counter
        assert 0 < counter["coverage"] < 0.9, counter


def test_group_without_a_counter_is_not_counted(case):
    starved = case("starved", shift=3)
    busy = starved.containers("held")["/test/busy"]
    events = {each["event"]: each for each in starved.json("held_status")["events"]}

    for event in "cycles:u", "instructions:u":
        assert counters(busy)[event] == {"event": event, "missing": "NOT_COUNTED",
                                         "role": event.removesuffix(":u").upper()}
        assert events[event]["missing"] == "NOT_COUNTED"
        assert "pinned events" in events[event]["detail"]
    assert "cpi" not in busy and busy["cpi_missing"] == "NOT_COUNTED"

    assert totals(busy)["INST_RETIRED:u"] == approx(5 * LOOP, rel=0.02)
    assert totals(busy)["page-faults"] == approx(1000, rel=0.01)
    assert starved.containers("freed")["/test/busy"]["cpi"] == approx(8, rel=0.01)


@pytest.fixture
def profile():
    return BOOTS["unknown"].case("profile")


def samples(profile, *parts, record="folded"):
    """How many have a stack with all these parts."""
    lines = (line.rsplit(" ", 1) for line in profile.text(record).splitlines()
             if not line.startswith("cgperf: "))
    return sum(int(count) for stack, count in lines if all(part in stack for part in parts))


def test_a_profile_samples_cycles_by_default(profile):
    split = samples(profile, ";main;split")

    assert f"{samples(profile)} samples of cycles" in profile.text("log")
    assert split == approx(1000, rel=0.2)
    assert samples(profile, ";main;", "shop::spin") >= 0.99 * samples(profile, "shop::spin")
    # Five standard errors.
    assert samples(profile, "shop::checkout") / split == approx(0.75, abs=0.07)
    assert samples(profile, "shop::audit") / split == approx(0.25, abs=0.07)
    assert samples(profile, "step_instructions") == 0


def test_threads_that_hardly_run_have_hardly_any_samples_of_cycles(profile):
    """Twenty processes only wake and exit, and then one works for 15 periods."""
    assert samples(profile, ";main;split", record="sleepers") == approx(15, abs=2)
    assert samples(profile, record="sleepers") <= 20
    assert " 0 lost" in profile.text("sleepers") and "were due" not in profile.text("sleepers")


def test_samples_of_another_hardware_event_add_up_to_its_count(profile):
    """50 ms, at 2 ns an instruction."""
    assert samples(profile, ";main;", record="instructions") == approx(25e6, rel=0.1)


@pytest.mark.parametrize("parts", [
    ("read_clock", "__kernel_clock_gettime"), ("read_zeros", "vfs_read"),
    ("raise_signal", "in_handler"), ("Script:total", "shop::spin")], ids=lambda parts: parts[0])
def test_stacks_on_arm64_pass_through(profile, parts):
    assert samples(profile, ";main;", *parts) > 10


def test_a_profile_of_an_event_that_the_cpu_lacks_is_refused(profile):
    assert "choose another --event" in profile.text("refusal")
