# SPDX-License-Identifier: MIT
"""scripts/demo, as a new user runs it."""

import os
import pathlib
import re
import signal
import subprocess

import pytest

from vm_guest import SOURCE

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the demo needs root")

TIMEOUT_S = 600


def leftovers():
    """Every cgroup, mount and process that bears the mark of a demo."""
    mounts = pathlib.Path("/proc/mounts").read_text().splitlines()
    found = {line for line in mounts if "cgperf-demo-" in line}
    for _, point, kind, *_ in map(str.split, mounts):
        if kind in ("cgroup", "cgroup2"):
            found.update(pathlib.Path(point).glob("cgperf-demo-*"))
    for process in pathlib.Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_bytes()
            if words and b"/cgperf-demo-" in words + (process / "cgroup").read_bytes():
                found.add(process)
        except OSError:
            continue
    return found


@pytest.fixture
def start_demo(tmp_path_factory):
    """Starts it in a foreign folder, and sees afterwards that it has left nothing behind."""
    folder = tmp_path_factory.mktemp("d")
    environment = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    environment["CFLAGS"] = "-O0"  # It builds in half the time.
    before = leftovers()
    demos = []

    def start(*arguments, **variables):
        demos.append(subprocess.Popen(
            [SOURCE / "scripts/demo", *arguments], cwd=folder, text=True, start_new_session=True,
            env={**environment, "TMPDIR": str(folder), **variables},
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)))
        return demos[-1]

    yield start
    for demo in demos:
        if demo.poll() is None:
            os.killpg(demo.pid, signal.SIGTERM)
            demo.communicate(timeout=TIMEOUT_S)
    assert leftovers() <= before
    assert list(folder.iterdir()) == []


def finish(demo, status=0):
    output = demo.communicate(timeout=TIMEOUT_S)[0]
    print(output)
    assert demo.returncode == status
    return output


def id_of(words, output):
    return re.search(rf"([0-9a-f]{{12}})  {words}", output)[1]


def rows_of(output):
    """The rows of the CPU-bound, the memory-bound and the idle container, found by the legend."""
    lines = output.splitlines()
    titles = next(line for line in lines if line.startswith("CONTAINER")).split()
    rows = []
    for words in "bound by the CPU", "bound by memory", "mostly idle":
        row = next(line for line in lines if line.startswith(id_of(words, output)))
        rows.append(dict(zip(titles, row.split())))
    assert max(map(len, lines)) <= 100
    return rows


def test_shows_real_containers(start_demo):
    output = finish(start_demo())
    cpu, memory, idle = rows_of(output)

    assert {row["RUNTIME"] for row in (cpu, memory, idle)} == {"docker"}
    assert float(idle["CPUS"]) < 0.05 < min(float(cpu["CPUS"]), float(memory["CPUS"]))
    assert re.fullmatch(r"2[56]\dMi", memory["MEM"])
    has_cpi = cpu.get("CPI", "-") != "-"
    assert has_cpi != ("no hardware counters" in output and "scripts/demo --guest" in output)

    question, answer = output.split("$ cgperf why")[1].split("\n", 1)
    assert question.endswith(id_of("bound by the CPU", output))
    assert f"behind {id_of('a hog', output)}" in answer


def test_guest_shows_cycles_instructions_and_cpi(start_demo, cross_build):
    output = finish(start_demo("--guest"))
    cpu, memory, _ = rows_of(output)

    for row in cpu, memory:
        assert float(row["CPI"]) == pytest.approx(2, rel=0.01)
        assert re.fullmatch(r"\d+M", row["cycles/s"])
        assert re.fullmatch(r"\d+M", row["instructions/s"])
    assert "CPI is fixed" in output


@pytest.mark.parametrize("moment", ["bound by the CPU", "Measuring"])
def test_cleans_up_after_ctrl_c(start_demo, moment):
    before = leftovers()
    demo = start_demo()

    assert any(moment in line for line in demo.stdout)
    assert leftovers() - before
    os.killpg(demo.pid, signal.SIGINT)
    finish(demo, 130)


def test_cleans_up_after_a_failure(start_demo, tmp_path):
    sleep = tmp_path / "sleep"
    sleep.write_text('#!/bin/sh\n[ "$1" != 3 ] && exec /bin/sleep "$1"\n')
    sleep.chmod(0o755)

    assert "Measuring" in finish(start_demo(PATH=f"{tmp_path}:{os.environ['PATH']}"), 1)
