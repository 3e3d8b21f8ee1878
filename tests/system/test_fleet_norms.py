# SPDX-License-Identifier: MIT
"""From a daemon through Prometheus and contrib/fleet-norms.py, and back into a daemon."""
import csv
import json
import os
import socket
import subprocess
import sys

import pytest

from harness import SOURCE, wait_for
from prometheus_server import STAND_INS, Prometheus
from web import Web

EVENTS = ["--events", ",".join(STAND_INS.values())]
MEASURE = ["--cost", "cpu-clock", "--work", "page-faults"]


def fetch(*arguments):
    return subprocess.run([sys.executable, SOURCE / "contrib/fleet-norms.py", *arguments],
                          env={**os.environ, "no_proxy": "*"}, capture_output=True, text=True,
                          check=False)


@pytest.fixture
def replica(cgroups, workload):
    def start_replica(name, *steps):
        path = f"system.slice/web@{name}.service"
        cgroups.make_everywhere(path)
        return workload("pin", min(os.sched_getaffinity(0)), *cgroups.join_everywhere(path), *steps)
    return start_replica


@pytest.fixture
def norms(start, replica, folder, cleanup):
    """The file, as made from three healthy replicas."""
    web = Web(start, *EVENTS, match=None)
    server = "http://" + Prometheus(folder, cleanup, web.target, STAND_INS).address
    healthy = [replica(number, "faults", 10**12) for number in range(3)]
    path = folder / "norms.csv"
    wait_for(lambda: fetch(server, *MEASURE, "-o", path).returncode == 0, 120, pause=0.3)

    assert "no job with 4 replicas" in fetch(server, "--min-replicas", "4").stderr
    for each in healthy:
        each.stop()
    web.daemon.stop()
    return path


def test_a_container_that_is_hurt_from_birth_is_noticed(start, replica, norms):
    (row,) = csv.DictReader(norms.read_text().splitlines())
    mean = float(row["mean"])
    daemon = start(*EVENTS, *MEASURE, "--interval", "50ms", "--detect-interval", "50ms",
                   "--fleet-norms", norms, match=None)
    wait_for(lambda: daemon.status()["detector"].get("fleet_norms_read_ns"))

    # Each of its faults takes about ten times as long.
    replica("new", *["spin", 9, "faults", max(int(1e6 / mean), 100)] * 12000)

    def noticed():
        result = daemon.cgperf("incidents", "--json")
        assert result.returncode == 0, result.stderr
        return [incident for incident in map(json.loads, result.stdout.splitlines())
                if incident["evidence"].get("norm_source") == "FLEET"]

    incident = wait_for(noticed, 100, pause=0.2)[0]
    assert incident["victim_name"] == "web@new.service" and incident["slowdown"] > 2
    assert incident["evidence"]["norm"] == pytest.approx(mean, rel=0.01)
    assert "across the fleet" in daemon.log()


def test_a_failure_leaves_the_old_norms(folder):
    (folder / "norms").write_text("old")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = fetch(f"http://127.0.0.1:{deaf.getsockname()[1]}", "-o", folder / "norms")
    assert result.returncode == 1 and "refused" in result.stderr
    assert [path.read_text() for path in folder.iterdir()] == ["old"]
