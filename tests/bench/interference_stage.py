# SPDX-License-Identifier: MIT
"""A small host on the running kernel: cgroups, a daemon, its incidents and its recording."""
import argparse
import contextlib
import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BUILD, MOUNTS, Cgroups, Daemon, run, wait_for

PERIOD_US = 100_000


def lines_of(path):
    """The whole lines of JSON that a file has so far."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def parse_arguments(description, known):
    """Returns the names that were chosen, and the folder for recordings or None."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="EPISODE", help=f"{', '.join(known)} [all]")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the recordings there")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no such episode: {', '.join(unknown)}")
    if os.geteuid() != 0:
        sys.exit("making cgroups takes root")
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    return options.names or list(known), options.keep


class Stage(contextlib.ExitStack):
    """Leaving the stage removes all that was made on it."""

    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="cgperf-")))
        self.cgroups = Cgroups()
        self.callback(self.cgroups.remove)
        self.recording, self.incident_file = self.folder / "recording", self.folder / "incidents"

    def spawn(self, *command, **options):
        process = self.enter_context(subprocess.Popen(list(map(str, command)), **options))
        self.callback(process.terminate)
        return process

    def quota_file(self, name):
        return self.cgroups.file(name, "cpu", "cpu.cfs_quota_us", "cpu.max")

    def set_quota(self, name, cpus):
        quota_us = round(cpus * PERIOD_US)
        self.quota_file(name).write_text(
            str(quota_us) if "cpu" in MOUNTS else f"{quota_us} {PERIOD_US}")

    def set_lowest_weight(self, name):
        self.cgroups.file(name, "cpu", "cpu.shares", "cpu.weight").write_text("1")

    def start_daemon(self, *arguments):
        self.daemon = Daemon(self.folder, ["--root", self.cgroups.root, *arguments])
        self.callback(self.daemon.stop)
        self.daemon.wait_until_serving()

    def record(self):
        """Keeps a snapshot of every second, and every message about an incident."""
        cgperf = [BUILD / "cgperf", "--socket", self.daemon.socket]
        with open(self.incident_file, "wb") as out:
            self.spawn(*cgperf, "incidents", "--follow", "--json", stdout=out)
        self.spawn(*cgperf, "watch", "-o", self.recording)
        wait_for(self.recording.exists)

    def incidents(self):
        return lines_of(self.incident_file)

    def replayed_incidents(self, *arguments, step=1):
        """What cgperf analyze finds in every so manyth snapshot of the recording."""
        text = "\n".join(map(json.dumps, lines_of(self.recording)[1::step]))
        result = run("cgperf", "analyze", "--json", *arguments, "-", input=text)
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def save(self, path):
        """The recording, without the names of this machine."""
        with open(path, "wb") as file, gzip.GzipFile("", "wb", fileobj=file, mtime=0) as out:
            for line in lines_of(self.recording):
                line.pop("cpu_model", None)
                text = json.dumps(line, separators=(",", ":"))
                out.write(text.replace(self.cgroups.root, "/bench").encode() + b"\n")
