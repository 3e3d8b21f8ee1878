# SPDX-License-Identifier: MIT
"""cgperf analyze, on a made-up host and on recordings of the real kernel. It needs no daemon."""
import gzip
import json
import os
import pty
import random
import re
import select
import subprocess
from xml.etree import ElementTree

import pytest

from harness import BUILD, SOURCE, run, wait_for

SVG = "{http://www.w3.org/2000/svg}"
AWKWARD = "<script>&\"é\uffff</text>"
STAND_INS = ["--cost", "cpu-clock", "--work", "page-faults"]


def host(victim_cpi=lambda busy: 1 + busy, steps=200):
    """Lines at 10 s. A neighbour runs in steps 100 to 119 and 140 to 159, and doubles web's CPI."""
    noise, lines, totals = random.Random(1), [], {}
    for step in range(steps):
        busy = 100 <= step < 120 or 140 <= step < 160
        loads = {"web": (1, victim_cpi(busy)), "steady": (2, 1), "etl": (0.01 + 4 * busy, 1.5)}
        containers = []
        for name, (cpus, cpi) in loads.items():
            cpu_ns = cpus * noise.gauss(1e10, 1e8)
            more = cpu_ns, cpu_ns / cpi * noise.gauss(1, 0.01)
            cycles, instructions = totals[name] = [
                a + round(b) for a, b in zip(totals.get(name, (0, 0)), more)]
            containers.append({
                "id": name, "name": AWKWARD if name == "etl" else name, "job": name,
                "cgroup": f"/{name}", "since_ns": 1, "usage": {"cpu_ns": cycles, "cpu_wait_ns": 0},
                "counters": [{"event": "cycles", "total": cycles},
                             {"event": "instructions", "total": instructions}]})
        lines.append(json.dumps({"time_ns": (1_800_000_000 + 10 * step) * 10**9, "cpu_model": "m",
                                 "monotonic_ns": (1 + step) * 10**10, "containers": containers}))
    return [line + "\n" for line in lines]


LINES = host()


@pytest.fixture
def analyze(folder):
    def analyze_lines(lines, *arguments, **options):
        (folder / "file").write_text("".join(lines))
        return run("cgperf", "analyze", *arguments, "file", cwd=folder, **options)
    return analyze_lines


def incidents(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def accusations(result):
    return {(i["victim"], i["suspects"][0]["id"]) for i in incidents(result) if "suspects" in i}


def test_a_file_gzip_and_a_pipe_give_the_same(analyze, folder):
    plain = analyze(LINES, "--json")
    assert (plain.returncode, plain.stderr, accusations(plain)) == (0, "", {("web", "etl")})

    (folder / "gz").write_bytes(gzip.compress("".join(LINES).encode()))
    assert run("cgperf", "analyze", "--json", folder / "gz").stdout == plain.stdout
    windows = "\ufeff" + "".join(LINES).replace("\n", "\r\n")
    assert run("cgperf", "analyze", "--json", "-", input=windows).stdout == plain.stdout


def test_text_is_a_sentence_for_each_change_and_a_summary(analyze):
    lines = analyze(LINES, env={"TZ": "UTC"}).stdout.splitlines()
    assert re.match(r"2027-01-15 08:\d\d:\d0  OPEN +web is .* slower \(CPI .*Cap the CPU of /etl",
                    lines[0])
    assert "  CLOSED   web was " in lines[-2]
    assert re.fullmatch(r"[12] incidents? in 200 snapshots over 33.2m\.", lines[-1])
    assert analyze(LINES[:90]).stdout == "0 incidents in 90 snapshots over 14.8m.\n"
    assert analyze(LINES[:159]).stdout.endswith("; 1 had not ended.\n")


@pytest.mark.parametrize("lines, status, message", [
    (LINES[:-1] + [LINES[-1][:99]], 0, "file:200: the recording was cut short"),
    (LINES[:9] + ["oops\n"] + LINES[9:], 1, "file:10: not a JSON object"),
    (LINES[:9] + [LINES[6]] + LINES[9:], 1,
     "file:10: out of order: the snapshot is 20s older than that of line 9; skipped"),
    (LINES[:9] + LINES[8:], 1, "file:10: out of order: the snapshot is of the same instant"),
    (LINES[-1:] + LINES, 1, "file:6: time has gone back for good; starting over"),
    (LINES + ['{"cgperf_recording":2}\n'] + LINES, 1, "file:201: the recording has format version"),
    (["?\n"] * 25 + LINES, 1, "file has 15 more lines that were skipped"),
], ids=["cut", "damaged", "early", "twice", "late", "newer", "many"])
def test_a_fault_is_named_and_the_rest_analysed(analyze, lines, status, message):
    result = analyze(lines, "--json")
    assert (result.returncode, accusations(result)) == (status, {("web", "etl")})
    assert message in result.stderr and len(result.stderr.splitlines()) <= 11


@pytest.mark.parametrize("text, message", [
    ("", "file:1: the recording is empty"),
    ('{"cgperf_recording":1}\n', "file has no snapshot"),
    ('{"cgperf_recording":9}\n' + LINES[0], "use a newer cgperf"),
], ids=["empty", "header", "newer"])
def test_nothing_to_analyse_is_a_failure(analyze, text, message):
    result = analyze([text])
    assert (result.returncode, result.stdout) == (1, "") and message in result.stderr


def test_it_says_what_it_could_not_judge(analyze):
    result = analyze([line.replace("cpu_wait_ns", "of_a_later_version") for line in LINES],
                     "--json", *STAND_INS)
    assert (result.returncode, result.stdout) == (0, "")
    assert "counts of cpu-clock and page-faults" in result.stderr and "pressure" in result.stderr


@pytest.mark.parametrize("arguments", [
    [], ["a", "b"], ["--cost", "instructions", "a"], ["--cost", "x", "--work", "x", "a"],
    ["--json", "--svg", "-", "a"]])
def test_bad_usage(arguments):
    result = run("cgperf", "analyze", *arguments)
    assert result.returncode == 2 and "see cgperf analyze --help" in result.stderr


def test_fleet_norms_show_a_container_that_was_always_slow(analyze, folder):
    born_hurt = host(lambda busy: 2, steps=90)
    assert analyze(born_hurt, "--json").stdout == ""

    norms = folder / "norms"
    norms.write_text("job,cpu_model,mean,deviation\nweb,m,1,0.1\nsteady,m,1,0.1\n")
    found = incidents(analyze(born_hurt, "--json", "--fleet-norms", norms))
    assert {(i["victim"], i["evidence"]["norm_source"]) for i in found} == {("web", "FLEET")}

    result = analyze(born_hurt, "--fleet-norms", norms, *STAND_INS)
    assert result.returncode == 1 and "has norms of cycles/instructions" in result.stderr

    norms.write_text("job,cpu_model,mean,deviation\nweb,other,1,0.1\n")
    assert "no job has a fleet norm" in analyze(born_hurt, "--fleet-norms", norms).stderr
    norms.write_text("job,cpu_model,mean,deviation\nWeb,m,1,0.1\nsteady,m,1,0.1\n")
    assert 'first without is "web" on "m"' in analyze(born_hurt, "--fleet-norms", norms).stderr
    norms.write_text("job,cpu_model,mean,deviation\nweb,m,high,0.1\n")
    result = analyze(born_hurt, "--fleet-norms", norms)
    assert result.returncode == 1 and "norms: line 2: the mean" in result.stderr


def heights(group, kind):
    """Of each column of a plot, from its highest."""
    path = group.find(f"{SVG}path[@class='{kind}']").get("d")
    return [-float(y) for y in re.findall(r"V([\d.]+)h", path)]


def test_the_picture_has_each_incident_and_names_stay_text(analyze, folder):
    found = incidents(analyze(LINES, "--json", "--svg", "out.svg"))
    picture = ElementTree.parse(folder / "out.svg").getroot()
    groups = picture.findall(SVG + "g")
    assert len(groups) == len({incident["id"] for incident in found})
    assert {element.tag[len(SVG):] for element in picture.iter()} == {
        "svg", "title", "style", "rect", "g", "text", "path"}
    assert AWKWARD.replace("\uffff", "%EF%BF%BF") in "".join(picture.itertext())

    # The victim is slow in just those columns in which the suspect is busy.
    slow, busy = ([y > (max(ys) + 2 * min(ys)) / 3 for y in ys]
                  for ys in (heights(groups[0], "harm"), heights(groups[0], "suspect")))
    assert len(slow) == len(busy) > 200 and 20 < sum(busy) < 120
    assert sum(a != b for a, b in zip(slow, busy)) <= 4

    assert analyze(LINES, "--svg").stdout == (folder / "out.svg").read_text()
    assert "No incidents" in analyze(LINES[:1], "--svg").stdout


def test_the_picture_replaces_only_a_picture(analyze, folder):
    for name, status in ("file", 1), ("no/folder", 1), ("/dev/full", 1), ("out", 0), ("out", 0):
        assert analyze(LINES, "--svg", name).returncode == status
        assert (folder / "file").read_text() == "".join(LINES)
    assert "set TMPDIR" in analyze(LINES, "--svg", env={"TMPDIR": str(folder / "no")}).stderr


def test_a_terminal_sees_progress(cleanup):
    screen, terminal = pty.openpty()
    for fd in screen, terminal:
        cleanup.callback(os.close, fd)
    process = cleanup.enter_context(subprocess.Popen(
        [BUILD / "cgperf", "analyze", "--json", "-"], stdin=subprocess.PIPE, stderr=terminal,
        env={**os.environ, "TERM": "xterm"}, text=True))
    times = iter(range(1, 10**6))

    def shown():
        print(json.dumps({"time_ns": next(times) * 10**9}), file=process.stdin, flush=True)
        return select.select([screen], [], [], 0)[0]

    wait_for(shown)
    assert re.match(rb"cgperf: analysed \d+ snapshots", os.read(screen, 100))


@pytest.mark.parametrize("name, culprit, harm, cause", [
    ("thrasher", "thrasher", "EFFICIENCY", "NEIGHBOUR"), ("hog", "hog", "CPU_WAIT", "NEIGHBOUR"),
    ("own-quota", None, "CPU_WAIT", "OWN_QUOTA"),
    ("parent-quota", None, "CPU_WAIT", "ANCESTOR_QUOTA")])
def test_recordings_of_the_real_kernel(analyze, name, culprit, harm, cause):
    with gzip.open(SOURCE / f"tests/recordings/{name}.jsonl.gz", "rt") as file:
        lines = file.readlines()
    result = analyze(lines, "--json", *STAND_INS)
    assert result.returncode == 0
    assert {os.path.basename(suspect) for _, suspect in accusations(result)} == {culprit} - {None}
    assert (harm, cause) in {(i["harm"], i["cause"]) for i in incidents(result)
                             if i["victim"].endswith("/victim")}

    respelt = [json.dumps(json.loads(line), separators=(" , ", " : ")) + "\n" for line in lines]
    assert analyze(respelt, "--json", *STAND_INS).stdout == result.stdout
    assert accusations(analyze(lines[::5], "--json", *STAND_INS)) <= accusations(result)


@pytest.mark.parametrize("name, culprit", [
    ("thrasher-busy-host", "thrasher"), ("hog-faint", "hog")])
def test_murky_recordings_report_the_victim_and_spare_the_bystanders(analyze, name, culprit):
    with gzip.open(SOURCE / f"tests/recordings/{name}.jsonl.gz", "rt") as file:
        result = analyze(file.readlines(), "--json", *STAND_INS)
    assert any(i["victim"].endswith("/victim") for i in incidents(result))
    assert {os.path.basename(suspect) for _, suspect in accusations(result)} <= {culprit}
