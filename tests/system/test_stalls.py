# SPDX-License-Identifier: MIT
"""Stalls on a disk and on memory, in recordings of real programs and in the daemon.

docs/interference.md says what ran in each recording.
"""
import gzip
import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import ALL_MOUNTS, MOUNTS, SOURCE, run, wait_for

DEADLINE_S = 30

# For each recording: when its harm began, the harm, and each victim's cause or suspects.
RECORDINGS = {
    "disk-flood": (12, "IO_WAIT", {"postgres": "flood", "journal": "flood"}),
    "disk-two-floods": (13, "IO_WAIT", {"tight": "flood flood2", "journal": "flood flood2"}),
    "disk-outside": (14, "IO_WAIT", dict.fromkeys(["postgres", "journal", "steady"],
                                                  "OUTSIDE_LOAD")),
    "disk-own": (12, "IO_WAIT", {"limited": "OWN_QUOTA", "busier": "OWN_LOAD"}),
    "disk-quiet": (0, None, {}),
    "memory-grower": (12, "MEMORY_WAIT", {"reader": "grower"}),
    "memory-slow-grower": (27, "MEMORY_WAIT", {"reader": "grower"}),
    "memory-postgres": (10, "MEMORY_WAIT", {"postgres": "exporter"}),
    "memory-limits": (12, "MEMORY_WAIT", {"reader": "OWN_QUOTA", "reader2": "ANCESTOR_QUOTA"}),
}


def snapshots_of(name):
    with gzip.open(SOURCE / f"tests/recordings/{name}.jsonl.gz", "rt") as file:
        return [line for line in map(json.loads, file) if "time_ns" in line]


def stalls_in(snapshots):
    result = run("cgperf", "analyze", "--json", "-",
                 input="".join(json.dumps(snapshot) + "\n" for snapshot in snapshots))
    assert result.returncode == 0, result.stderr
    return [incident for incident in map(json.loads, result.stdout.splitlines())
            if incident["harm"] in ("IO_WAIT", "MEMORY_WAIT")]


def verdict(incident):
    suspects = sorted(os.path.basename(suspect.get("name", suspect["id"]))
                      for suspect in incident.get("suspects", []))
    victim = os.path.basename(incident.get("victim_name", incident["victim"]))
    return victim, " ".join(suspects) or incident["cause"]


@pytest.mark.parametrize("name", RECORDINGS)
def test_recordings_give_the_cause_in_time_at_either_interval(name):
    began_s, harm, verdicts = RECORDINGS[name]
    snapshots = snapshots_of(name)
    for thinned in snapshots, *(snapshots[offset::5] for offset in range(5)):
        incidents = stalls_in(thinned)
        assert sorted(map(verdict, incidents)) == sorted(verdicts.items())
        for incident in incidents:
            assert incident["harm"] == harm
            assert 0 < (incident["time_ns"] - snapshots[0]["time_ns"]) / 1e9 - began_s < DEADLINE_S


@pytest.mark.parametrize("name", ["disk-two-floods", "memory-grower", "memory-slow-grower"])
def test_recordings_without_devices_and_ancestors_name_the_same(name):
    snapshots = snapshots_of(name)
    for snapshot in snapshots:
        for row in snapshot["host"], *snapshot["containers"]:
            for field in "io_devices", "io_limits", "memory_full_ancestor":
                row["usage"].pop(field, None)
    assert dict(map(verdict, stalls_in(snapshots))) == RECORDINGS[name][2]


@pytest.mark.parametrize("name", ["disk-flood", "memory-grower", "memory-limits"])
def test_an_anonymized_recording_gives_the_same_causes(name):
    def outline(incidents):
        return sorted((i["time_ns"], i["cause"], len(i.get("suspects", []))) for i in incidents)

    result = run("cgperf", "watch", "--json", "--anonymize",
                 "--replay", SOURCE / f"tests/recordings/{name}.jsonl.gz")
    assert result.returncode == 0 and "cgperf-test" not in result.stdout, result.stderr
    assert outline(stalls_in(map(json.loads, result.stdout.splitlines()))) == outline(
        stalls_in(snapshots_of(name)))


def disk_of(folder):
    device = os.stat(folder).st_dev
    sysfs = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()
    if not sysfs.exists():
        pytest.skip(f"{folder} is not plainly on a block device")
    return ((sysfs.parent if (sysfs / "partition").exists() else sysfs) / "dev").read_text().strip()


def test_the_daemon_asks_for_the_limit_of_a_container_that_stalls(start, cgroups, cleanup):
    cgroups.make_everywhere("a")
    rule = cgroups.file("a", "blkio", "blkio.throttle.write_iops_device", "io.max")
    if not rule.exists() or "v2" not in MOUNTS or not os.path.exists("/proc/pressure/io"):
        pytest.skip("needs limits on I/O, and pressure accounting")
    target = Path(f"/var/tmp{cgroups.root}")
    rule.write_text(f"{disk_of(target.parent)} {'' if 'blkio' in MOUNTS else 'wiops='}20")
    daemon = start("--interval", "500ms", "--detect-interval", "500ms")

    def join():
        for mount in ALL_MOUNTS:
            Path(cgroups.folder("a", mount), "cgroup.procs").write_text("0")

    cleanup.callback(target.unlink, missing_ok=True)
    writer = subprocess.Popen(["dd", "if=/dev/zero", f"of={target}", "bs=4k", "count=2000",
                               "oflag=direct", "status=none"], preexec_fn=join)
    cleanup.callback(lambda: (writer.kill(), writer.wait()))

    def stalls():
        lines = daemon.cgperf("incidents", "--json").stdout.splitlines()
        return [i for i in map(json.loads, lines) if i["harm"] == "IO_WAIT"]

    wait_for(stalls, seconds=60, pause=0.5)
    assert list(map(verdict, stalls())) == [("a", "OWN_QUOTA")]
