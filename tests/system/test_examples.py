# SPDX-License-Identifier: MIT
"""Runs the examples of cgperf(1) and cgperfd.conf(5) as a user would type them."""
import gzip
import json
import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, SOURCE, run

POD = "kubepods/pod7d4b5c6a-1111-2222-3333-444455556666/" + "3f9a" * 16


def examples_of(page):
    text = (SOURCE / "man" / f"{page}.in").read_text()
    return re.search(r"^\.Sh EXAMPLES\n\.Bd.*?\n(.*?)^\.Ed", text, re.M | re.S)[1]


def test_the_example_of_settings(folder):
    (folder / "conf").write_text(examples_of("cgperfd.conf.5"))
    result = run("cgperfd", "--config", folder / "conf", "--check-config")
    assert result.returncode == 0, result.stderr


def test_the_examples_of_the_command(start, cgroups, workload, folder):
    if not (shutil.which("jq") and shutil.which("pgrep")):
        pytest.skip("needs the packages jq and procps")
    cgroups.make(POD, "lxc/web", "lxc/batch", "system.slice/cron.service")
    busy = workload("join", cgroups.folder("lxc/web"), "say", "in", "spin", 100_000).expect("in")
    workload("join", cgroups.folder("lxc/batch"), "say", "in", "wait").expect("in")
    daemon = start("--interval", "10ms", "--events", "cpu-clock,task-clock", "--cost", "cpu-clock",
                   "--work", "task-clock", match="system.slice/*")
    shutil.copy(SOURCE / "tests/recordings/hog.jsonl.gz", folder / "night.jsonl.gz")
    ours = {"/system.slice": cgroups.path("system.slice"), "--seconds 30": "--seconds 1",
            "probe web": "probe --seconds 2 web", "executor": f"-P {os.getpid()} workload"}

    printed = ""
    for line in re.findall(r"^[^#\n].*", examples_of("cgperf.1"), re.M):
        for theirs, instead in ours.items():
            line = line.replace(theirs, instead)
        result = subprocess.run(
            line, shell=True, cwd=folder, capture_output=True, text=True, timeout=120, check=False,
            env={"PATH": f"{BUILD}:{os.environ['PATH']}", "CGPERF_SOCKET": daemon.socket})
        # top complains about the terminal only after it has accepted its options.
        assert result.returncode == 0 or "needs a terminal" in result.stderr, (line, result.stderr)
        printed += result.stdout

    for part in ("3f9a3f9a3f9a ", "cron.service", f"pid:{busy.process.pid}", '"id": "web"',
                 "VERDICT"):
        assert part in printed
    for name in "night.svg", "web.svg":
        assert "<svg" in (folder / name).read_text()
    for name in "bug.jsonl.gz", "report.jsonl.gz":
        with gzip.open(folder / name) as recording:
            assert json.loads(recording.readline())["anonymized"]
