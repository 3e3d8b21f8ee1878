# SPDX-License-Identifier: MIT
"""The detector on simulated hosts, through cgperf analyze. docs/interference.md has the method."""
import functools
import sys

import pytest

from harness import BUILD, SOURCE, run

sys.path.append(str(SOURCE / "tests/interference"))
import cpi2  # noqa: E402
import scenarios  # noqa: E402
from conditions import CONDITIONS, PLAIN  # noqa: E402
from scoring import Score, analyze  # noqa: E402
from snapshots import recording  # noqa: E402

CGPERF = BUILD / "cgperf"


def score(host):
    return Score.of(host, analyze(CGPERF, recording(host)))


def test_the_basic_hosts_meet_the_targets_and_beat_the_cpi2_rules():
    ours, theirs = Score(), Score()
    for scenario in scenarios.BASIC:
        for seed in range(4):
            host = PLAIN.host(scenario, seed)
            ours += score(host)
            theirs += Score.of(host, cpi2.detect(host))
    assert ours.meets_targets(), ours.figures()
    assert 0 < theirs.precision < ours.precision and 0 < theirs.recall < ours.recall


@pytest.mark.parametrize("scenario", scenarios.FURTHER, ids=lambda scenario: scenario.__name__)
def test_other_kinds_of_host(scenario):
    result = score(PLAIN.host(scenario, 0))
    assert (result.false, len(result.delays_s)) == (0, result.victims)


@pytest.mark.parametrize("condition", CONDITIONS, ids=lambda condition: condition.name)
def test_however_a_host_is_observed(condition):
    """One host has a thrasher, a hog, a quota and a phase, each for another service."""
    result = score(condition.host(scenarios.medley, 0))
    assert (result.false, len(result.delays_s), result.victims) == (0, 2, 2)


@pytest.mark.parametrize("condition, scenario, seed", [
    ("every_5s", scenarios.same_start, 1000), ("uneven", scenarios.two_antagonists, 1001),
    ("uneven", scenarios.three_victims, 7), ("plain", scenarios.swelling, 3),
    ("uneven", scenarios.same_start, 2000)])
def test_hosts_with_a_tempting_bystander(condition, scenario, seed):
    """It runs just as noise or two spikes look like harm, or helps or outlasts an antagonist."""
    observed = {c.name: c for c in (PLAIN, *CONDITIONS)}[condition]
    assert score(observed.host(scenario, seed)).false == 0


def incidents_with(events, *arguments):
    """The recording has no roles, like those of 0.1.0."""
    host = PLAIN.host(scenarios.same_start, 0)
    host.events = events.split(",")
    result = run("cgperf", "analyze", "--json", *arguments, "-", input=recording(host).decode())
    assert result.returncode == 0
    return result.stdout.splitlines(), result.stderr


@functools.cache
def with_plain_names():
    incidents, notices = incidents_with("cycles,instructions,cache-misses")
    assert (len(incidents), notices) == (12, "")
    return incidents, notices


@pytest.mark.parametrize("events, arguments", [
    ("cycles:u,instructions:u,cache-misses:u", []),
    ("cpu-cycles,instructions,cache-misses", []),
    ("cycles,instructions,CACHE-MISSES", []),
    ("cpu-cycles,instructions,cache-misses", ["--cost", "CYCLES", "--work", "instructions"]),
    ("cycles,instructions,cache-misses", ["--cost", "cpu-cycles"])])
def test_any_spelling_of_the_events_gives_the_same_incidents(events, arguments):
    assert incidents_with(events, *arguments) == with_plain_names()


def test_unlike_modifiers_make_no_cpi():
    incidents, notices = incidents_with("cycles:u,instructions:k,cache-misses")
    assert not incidents and "efficiency was not judged" in notices


def test_leaving_out_idle_containers_changes_no_incident():
    host = PLAIN.host(scenarios.medley, 1)
    for container in host.containers:
        container.cpus = [cpus if cpus > 0.02 else 0 for cpus in container.cpus]
    whole, sparse = recording(host), recording(host, idle=False)
    incidents = analyze(CGPERF, whole)
    assert len(sparse) < 0.8 * len(whole)
    assert {incident["cause"] for incident in incidents} >= {"NEIGHBOUR", "OWN_QUOTA", "UNKNOWN"}
    assert analyze(CGPERF, sparse) == incidents
