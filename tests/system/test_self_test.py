# SPDX-License-Identifier: MIT
"""cgperf doctor --self-test on the running kernel. tests/vm has it on an emulated PMU."""
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, COUNTING, wait_for

PMUS = Path("/sys/bus/event_source/devices")
HAS_PMU = (PMUS / "cpu").exists() or any(PMUS.glob("*/cpus"))


@pytest.fixture
def self_test(cleanup, cgroups, folder):
    """Starts it as a job of its own, in the test's cgroup."""
    def launch(*wrapper):
        process = subprocess.Popen(
            ["sh", "-c", f'echo 0 >{COUNTING}{cgroups.root}/cgroup.procs && exec "$@"', "sh",
             *wrapper, BUILD / "cgperf", "--socket", folder / "sock", "doctor", "--self-test"],
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True,
            env={**os.environ, "COLUMNS": "1000"})
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        return process
    return launch


def scratch(cgroups):
    return list(Path(cgroups.folder("")).glob("cgperf-self-test-*"))


def verdicts(report):
    """By event: the word, and the reason."""
    rows = re.findall(r"^(\w+) +(\S+?)(?:: (.*))?$", report.split("\n\n")[-1], re.M)
    return {event: (word, reason) for word, event, reason in rows}


def test_it_counts_as_the_running_daemon_does(self_test, start, cgroups, engine):
    start("--engine", engine, "--events", "software/config=2,name=mine/,cs,cpu-migrations",
          match=None)
    process = self_test()
    report, errors = process.communicate(timeout=120)

    assert (process.returncode, errors, scratch(cgroups)) == (0, "", [])
    assert re.search(f"^Engine +{engine}, on CPU \\d+, with the settings of the running", report,
                     re.M)
    assert "mine: type=1,config=0x2\n" in report and os.uname().release in report
    assert re.search(r"^ok +mine: 1(\.0\d*)? per fault, expected 1 to 1.05$", report, re.M)
    assert re.search(r"^Cost .* took \S+s uncounted and \S+s counted$", report, re.M)
    assert {event: word for event, (word, _) in verdicts(report).items()} == {
        "mine": "trusted", "cs": "trusted", "cpu-migrations": "unchecked"}


@pytest.mark.skipif(HAS_PMU, reason="this machine has a PMU")
def test_without_a_pmu_it_vouches_for_no_hardware_event(self_test):
    process = self_test()
    report, _ = process.communicate(timeout=120)
    found = verdicts(report)

    assert process.returncode == 0 and "since no daemon answered" in report
    assert re.search("^PMU +none$", report, re.M)
    assert found["cycles"][0] == found["instructions"][0] == "missing"
    assert "no hardware counters" in found["cycles"][1]
    assert {event for event, (word, _) in found.items() if word != "missing"} == {
        "context-switches", "page-faults"}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL],
                         ids=lambda how: how.name)
def test_its_cgroups_go_however_it_ends(self_test, cgroups, how):
    process = self_test()
    wait_for(lambda: sum(bool((each / "cgroup.procs").read_text())
                         for each in scratch(cgroups)) == 2, pause=0.002)
    os.killpg(process.pid, how)

    if how == signal.SIGKILL:
        wait_for(lambda: not scratch(cgroups))
    else:
        assert process.wait(60) == 1 and not scratch(cgroups)
        assert process.communicate() == ("", "cgperf: the self-test was interrupted\n")


def test_without_privilege_it_says_so_and_leaves_nothing(self_test, cgroups):
    os.chmod(cgroups.folder(""), 0o555)
    process = self_test("setpriv", "--bounding-set", "-all")
    report, errors = process.communicate(timeout=120)

    assert (process.returncode, report, scratch(cgroups)) == (1, "", [])
    assert "Permission denied; run as root" in errors
