# SPDX-License-Identifier: MIT
"""cgperf, as a person uses it."""
import fcntl
import os
import pty
import re
import shlex
import struct
import subprocess
import termios
import unicodedata

import pytest

from harness import BUILD, run, wait_for

ID = "3f9a" + "0123456789ab" * 5


def width_of(line):
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in line)


def in_terminal(daemon, columns, *arguments):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with subprocess.Popen([BUILD / "cgperf", *arguments], stdout=theirs,
                          env={"CGPERF_SOCKET": daemon.socket}), open(ours, "rb", 0) as screen:
        os.close(theirs)
        output = b""
        try:
            while chunk := screen.read(4096):
                output += chunk
        except OSError:
            pass  # a terminal's way to end
    return output.decode().splitlines()


def table_of(text):
    """Rows by their first cell, each by the titles. Every cell must have something in it."""
    titles, *rows = (line.split() for line in text.split("\n\n")[0].splitlines())
    return {row[0]: dict(zip(titles, row)) for row in rows}


@pytest.fixture
def daemon(start, cgroups):
    cgroups.make_everywhere(f"docker/{ID}")
    cgroups.make_everywhere("lxc/busy")
    return start("--interval", "200ms", match=None)


def test_the_table_shows_the_busiest_first_with_its_usage(daemon, cgroups, workload):
    workload(*cgroups.join_everywhere("lxc/busy"), "hold", 100, "say", "held", "spin",
             100_000).expect("held")
    result = daemon.cgperf("stat", env={})
    table = table_of(result.stdout)
    container = daemon.one("busy")

    assert result.returncode == 0 and list(table) == ["busy", ID[:12], "(host)"]
    assert (table["busy"]["RUNTIME"], table[ID[:12]]["RUNTIME"]) == ("lxc", "docker")
    assert float(table["busy"]["CPUS"]) > 0 and table[ID[:12]]["CPUS"] == "0.00"
    assert table[ID[:12]]["page-faults/s"] == "0"
    if "memory_bytes" in container["usage"]:
        assert re.fullmatch(r"10\dMi", table["busy"]["MEM"]) and table["busy"]["LIMIT"] == "none"
    if container.get("cpi_missing") == "NOT_SUPPORTED":
        assert table["busy"]["CPI"] == "-" and "CPI, MPKI, MISS%: not supported" in result.stdout


@pytest.mark.parametrize("columns", [40, 80, 132])
def test_output_fits_the_terminal(start, cgroups, columns):
    cgroups.make("x" * 200 + "-the-end", "日本語" * 20)
    daemon = start()
    lines = in_terminal(daemon, columns, "stat")
    assert max(map(width_of, lines)) <= columns
    assert lines[0].split()[:3] == ["CONTAINER", "CPUS", "CPI"]
    assert any("x-the-end" in line for line in lines)
    assert len({width_of(line) for line in lines[:3]}) == 1

    if columns >= 80:
        assert max(map(width_of, in_terminal(daemon, columns, "status"))) <= columns


def test_fields_choose_the_columns(daemon):
    titles = daemon.cgperf("stat", "--fields", "tasks,cpu", env={}).stdout.splitlines()[0].split()
    assert titles == ["CONTAINER", "RUNTIME", "CPUS", "TASKS", "CPU-TIME", "THROTTLED"]


def test_a_selector_that_matches_nothing_fails_but_the_rest_is_shown(daemon):
    result = daemon.cgperf("stat", "3f9a", "nothing")
    assert result.returncode == 1 and ID[:12] in result.stdout and "busy" not in result.stdout
    assert result.stderr == 'cgperf: no container matches "nothing"\n'
    assert daemon.cgperf("stat", "--json", "nothing").returncode == 1


def test_an_ambiguous_prefix_asks_for_more(daemon, cgroups):
    cgroups.make("docker/3f9a" + "f" * 60)
    result = daemon.cgperf("stat", "3f9a")
    assert (result.returncode, result.stdout) == (1, "") and "more digits" in result.stderr


def test_no_containers_is_no_failure(start):
    result = start().cgperf("stat")
    assert result.returncode == 0 and "(host)" in result.stdout and "--match" in result.stdout


def test_exited_containers_are_marked(daemon, cgroups):
    cgroups.remove("lxc/busy")
    assert "busy" not in daemon.cgperf("stat").stdout
    assert "busy (exited)" in daemon.cgperf("stat", "--exited").stdout


@pytest.mark.parametrize("arguments", [
    [], ["bogus"], ["--bogus"], ["--socket"], ["stat", "--bogus"], ["stat", "-x"],
    ["stat", "--fields", "cpu,disk"], ["stat", "--fields", ""], ["stat", "--window", "10"],
    ["stat", "--window", "0s"], ["stat", "--window"], ["status", "extra"], ["doctor", "--json"],
])
def test_bad_usage(arguments, folder):
    result = run("cgperf", *arguments, env={"CGPERF_SOCKET": str(folder / "none")})
    assert (result.returncode, result.stdout) == (2, "") and "--help" in result.stderr


@pytest.mark.parametrize("arguments, message", [
    ("analyse", 'unknown command "analyse"; did you mean "analyze"? See cgperf --help'),
    ("reboot", 'unknown command "reboot"; see cgperf --help'),
    ("stat --widnow=1s",
     'unknown option --widnow=1s; did you mean "--window"? See cgperf stat --help'),
    ("stat --exited -json", "unknown option -j; see cgperf stat --help"),
])
def test_a_slip_names_what_was_meant(arguments, message, folder):
    result = run("cgperf", "--socket", folder / "none", *arguments.split())
    assert (result.returncode, result.stderr) == (2, f"cgperf: {message}\n")


def examples_of(*command):
    """The arguments of each cgperf command line below "Examples:" in a help text."""
    _, _, text = run("cgperf", *command, "--help").stdout.partition("\nExamples:\n")
    return [shlex.split(line, comments=True)
            for line in re.findall(r"^ +(?:sudo )?cgperf ([^|<>&;\n]*)", text, re.M)]


def test_every_help_has_examples_whose_options_parse(folder):
    commands = re.findall(r"^  ([a-z]+) ", run("cgperf", "--help").stdout, re.M)
    assert "stat" in commands
    for command in [[], *([name] for name in commands)]:
        examples = examples_of(*command)
        assert any(set(command) <= set(example) for example in examples), command
        for example in examples:
            # Options are taken in order, so --help ends the run only after all the others.
            result = run("cgperf", *example, "--help", cwd=folder)
            assert (result.returncode, result.stderr) == (0, ""), example
            assert result.stdout.startswith("Usage: "), example


@pytest.mark.parametrize("command", ["stat", "status"])
def test_without_a_daemon_it_says_what_to_do(command, folder):
    result = run("cgperf", command, "--socket", folder / "none")
    assert result.returncode == 1
    assert f"{folder}/none" in result.stderr and "systemctl start" in result.stderr


def test_output_that_cannot_be_written_is_a_failure(daemon):
    with open("/dev/full", "wb") as full:
        result = subprocess.run([BUILD / "cgperf", "--socket", daemon.socket, "stat"], stdout=full,
                                stderr=subprocess.PIPE, text=True, check=False)
    assert result.returncode == 1 and "cannot write" in result.stderr


def test_status(daemon, cgroups, workload):
    workload("join", cgroups.folder("lxc/busy"), "spin", 1).finish()
    status = wait_for(lambda: (s := daemon.status())["uptime_ns"] > 1.5e9 and s)
    assert (status["containers"], status["root"], status["failed_ticks"]) == (2, cgroups.root, 0)
    assert status["ticks"] >= 2 and status["pid"] == daemon.process.pid

    text = daemon.cgperf("status", env={}).stdout
    assert f"2 below {cgroups.root}" in text and "page-faults: counted" in text
    switches = r"[\d.e-]+% in switches" if status["engine"] == "bpf" else "what the perf engine"
    wait_for(lambda: re.search(rf"Cost +[\d.e-]+% of one CPU in the daemon\n +{switches}",
                               daemon.cgperf("status").stdout))
    assert 0 < daemon.status()["daemon_cpus"] < 1


def findings(result):
    lines = result.stdout.splitlines()
    return {line[9:27].strip(): (line[:9].strip(), line[27:]) for line in lines}


def test_doctor_agrees_with_the_daemon(daemon):
    result = daemon.cgperf("doctor", env={})
    found, status = findings(result), daemon.status()
    assert result.returncode == 0
    assert found["cgroups"] == ("ok", status["cgroup_layout"]) and found["daemon"][0] == "ok"
    assert (found["bpf engine"][0] == "ok") == (status["engine"] == "bpf")
    for event in status["events"]:
        assert found[event["event"]][0] == ("missing" if "detail" in event else "ok")


def test_doctor_needs_no_daemon_and_no_privilege(folder, cgroups, bpf):
    result = subprocess.run(["setpriv", "--bounding-set", "-all", BUILD / "cgperf", "--socket",
                             folder / "none", "doctor"], capture_output=True, text=True, env={},
                            check=False)
    found = findings(result)
    assert found["daemon"][0] == "missing" and "systemctl start" in found["daemon"][1]
    assert found["bpf engine"][0] == "missing" and "CAP_BPF" in found["bpf engine"][1]
    assert found["perf engine"][0] == "missing" and "run as root" in found["perf engine"][1]
