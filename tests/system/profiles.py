# SPDX-License-Identifier: MIT
"""Profiles with known contents, and readers that share no code with cgperf."""
import collections
import os
import random
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from harness import BUILD

KERNEL = "[kernel.kallsyms]"
SVG = "{http://www.w3.org/2000/svg}"
FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
HEADER = re.compile(r"([^ :;#][^ :;]+) (\d+)/(\d+) \[\d{3,}\] (\d+\.\d{6}): ([1-9]\d*) (\S+):")
FRAME = re.compile(r"\t([0-9a-f]{1,16}) ([^ (+;](?:[^+;]*[^ +;])?)(?:\+0x[0-9a-f]+)? "
                   r"\(([^ ()]+)\)")

Sample = collections.namedtuple("Sample", "thread time period event functions")


def invent(stacks, *files, event="cpu-clock", period=10_000_000):
    """Takes {(thread, root, ..., leaf): samples}. A frame is a function, or one and its binary."""
    samples = [stack for stack, count in stacks.items() for _ in range(count)]
    # Out of order, and with the last on a whole second.
    times = [1000 * 10**9 - i * 10_101_010 for i in range(len(samples))]
    random.Random(1).shuffle(times)
    fields = []
    for time, (thread, *frames) in zip(times, samples):
        fields += [time, period, thread, len(frames)]
        for frame in reversed(frames):
            fields += frame if isinstance(frame, tuple) else (frame, "/app/server")
    subprocess.run([BUILD / "tests/invent-profile", event, *files], check=True,
                   input=b"".join(os.fsencode(str(field)) + b"\0" for field in fields))
    return files[0]


def check_stacks(data):
    """Holds the text to all that FlameScope, FlameGraph or speedscope need. Returns its samples."""
    assert re.fullmatch(rb"[ -~\t\n]*", data), "not printable ASCII"
    text = re.sub(r"\A(#.*\n)*", "", data.decode())
    assert text.endswith("\n\n"), "no blank line at the end"

    samples = []
    for block in text[:-2].split("\n\n"):
        first, *lines = block.split("\n")
        header = HEADER.fullmatch(first)
        assert header, f"not a header: {first!r}"
        assert not re.fullmatch(r"[\d./\[\]]+", header[1]), "the thread passes for a number"
        assert 1 <= len(lines) <= 256, "too few frames, or too many"
        frames = [FRAME.fullmatch(line) for line in lines]
        for line, frame in zip(lines, frames):
            assert frame, f"not a frame: {line!r}"
            assert "->" not in frame[2], "a reader would split the name"
            assert not re.search(r" [\d.]+: ", line), "the frame passes for a header"
            assert frame[3] != KERNEL or frame[1] == "0", "a kernel address"
        samples.append(Sample(header[1], header[4], int(header[5]), header[6],
                              [frame[2] for frame in frames]))

    times = [float(sample.time) for sample in samples]
    assert len(samples) >= 2, "too few samples"
    assert times == sorted(times), "out of order"
    assert not samples[-1].time.endswith(".000000"), "it ends on a whole second"
    assert len({sample.event for sample in samples}) == 1, "several events"
    return samples


def go_pprof(path, *options):
    if not shutil.which("go"):
        pytest.skip("needs go tool pprof, from the package golang-go")
    result = subprocess.run(["go", "tool", "pprof", *options, path], check=True, text=True,
                            capture_output=True)
    assert result.stderr == ""
    return result.stdout


def pprof_top(path, measure="samples"):
    """The total, and (own, with callees) for each function."""
    text = go_pprof(path, "-top", "-nodefraction=0", f"-sample_index={measure}")
    rows = re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+%  (.*)$", text, re.M)
    return (int(re.search(r"of (\d+) total", text)[1]),
            {name: (int(own), int(total)) for own, total, name in rows})


def titled_counts(svg):
    """Sums, by name, the frames of a flame graph, be it from cgperf or from flamegraph.pl."""
    counts = collections.Counter()
    for title in ElementTree.fromstring(svg).iter(SVG + "title"):
        if found := re.fullmatch(r"(.*) \(([\d,]+) (?:samples|events), [\d.]+%\)", title.text):
            counts[found[1]] += int(found[2].replace(",", ""))
    return counts


def flamegraph_pl(path):
    if not os.path.exists(FLAMEGRAPH):
        pytest.skip("needs flamegraph.pl, from the package libdevel-nytprof-perl")
    result = subprocess.run(["perl", FLAMEGRAPH, "--minwidth=0", path], check=True,
                            capture_output=True)
    assert result.stderr == b""
    return titled_counts(result.stdout)
