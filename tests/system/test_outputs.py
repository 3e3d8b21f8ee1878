# SPDX-License-Identifier: MIT
"""What other tools make of each format, and cgperf diff."""
import collections
import gzip
import os
import re
import resource
import shutil
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from harness import SOURCE, run
from profiles import (KERNEL, check_stacks, flamegraph_pl, go_pprof, invent, pprof_top,
                      titled_counts)

SUFFIXES = ["stacks", "stacks.gz", "folded", "folded.gz", "pprof", "svg"]
THREADS = ["a", "7", "#1", "12/34", "[001]", "x 1 2.5: y", "a;b", " pad ", "new\nline", "é",
           "\udcff", "\x1b[2J", ""]
FUNCTIONS = [
    "(anonymous namespace)::hidden()", "It::operator->() const", "operator+(A, A)",
    "A::operator++(int)", "A::operator+=(A const&)", "operator<<(std::ostream&, T<1>)",
    "f() -> int", "(lambda)", "Ljava/util/Map;::get", "JS:*f 12", "at 3 1.5: x", "#hash",
    "tab\there", "new\nline", " pad ", "λ::größe", "bad\udcff", "\x1b]0;title\x07", "\x9b2J",
    "\uffff", "<b>&amp;]]>", "100%", "x" * 5000,
    ("", "/lib/no symbols (deleted)"), ("", ""), ("vfs_read", KERNEL), ("", KERNEL)]
AWKWARD = {
    **{(thread, "main", "idle"): i + 1 for i, thread in enumerate(THREADS)},
    **{("web", "main", function): i + 1 for i, function in enumerate(FUNCTIONS)},
}
TOTAL = sum(AWKWARD.values())


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """One profile, by suffix."""
    folder = tmp_path_factory.mktemp("awkward")
    files = {suffix: folder / f"p.{suffix}" for suffix in SUFFIXES}
    invent(AWKWARD, *files.values())
    return files


def test_stacks_passes_the_checker(awkward):
    data = awkward["stacks"].read_bytes()
    samples = check_stacks(data)
    leaves = collections.Counter(sample.functions[0] for sample in samples)

    assert len(samples) == TOTAL and all(sample.functions[1] == "main" for sample in samples)
    assert len({sample.thread for sample in samples}) == len(THREADS) + 1
    assert leaves["{anonymous namespace}::hidden()"] == 1
    assert leaves["It::operator{arrow}() const"] == 2
    assert leaves["operator{plus}(A, A)"] == 3
    assert gzip.decompress(awkward["stacks.gz"].read_bytes()) == data


GOOD = ("# comment\nweb 1/1 [000] 1.100000: 1 cycles:\n\t1 f+0x1 (/a)\n\n"
        "web 1/1 [000] 1.200000: 1 cycles:\n\t2 g (/b)\n\n")


@pytest.mark.parametrize("good, bad", [
    ("comment\n", "comment\n\n"), ("(/b)\n\n", "(/b)\n"), ("web", "w"), ("web", "w b"),
    ("web", "w:b"), ("web", "12"), ("web", "wéb"), ("1.2", "1.0"), ("1.2", "2.0"),
    ("200000: 1 cycles", "200000: 1 faults"), (" g ", "  "), (" g ", " (g) "), (" g ", " a->g "),
    (" g ", " a+g "), (" g ", " g 1.5: h "), ("/b", "/b (deleted)"), ("/b", KERNEL),
    ("\t2 g (/b)\n", ""), ("\t2 g (/b)\n", "\t2 g (/b)\n" * 257)], ids=lambda text: text[:12])
def test_the_checker_is_strict(good, bad):
    assert len(check_stacks(GOOD.encode())) == 2
    with pytest.raises(AssertionError):
        check_stacks(GOOD.replace(good, bad).encode())


def test_a_deep_stack_keeps_both_ends(tmp_path):
    path = invent({("web", "main", *["down"] * 600, "leaf"): 2}, tmp_path / "p.stacks")
    functions = check_stacks(path.read_bytes())[0].functions
    assert (len(functions), functions[0], functions[-1]) == (256, "leaf", "main")
    assert functions.count("[frames omitted]") == 1


def test_pprof_and_flamegraph_pl_agree_with_the_truth(awkward):
    total, by_pprof = pprof_top(awkward["pprof"])
    by_perl = flamegraph_pl(awkward["folded"])
    by_cgperf = titled_counts(awkward["svg"].read_bytes())

    assert total == by_perl["all"] == by_cgperf["all"] == TOTAL
    assert by_pprof["main"] == (0, TOTAL) and by_perl["main"] == by_cgperf["main"] == TOTAL
    assert by_pprof["vfs_read"][0] == by_cgperf["vfs_read"] == 26
    # Only newer versions of the script take the mark off.
    assert by_perl["vfs_read"] + by_perl["vfs_read_[k]"] == 26
    for name in FUNCTIONS[:8] + ["λ::größe"]:
        assert by_pprof[name][0] == by_cgperf[name] == AWKWARD["web", "main", name]
        # Older versions of the script make angle brackets round.
        rounded = name.translate(str.maketrans("<>", "()"))
        assert (by_perl[name] or by_perl[rounded]) == AWKWARD["web", "main", name]
    assert by_pprof["Ljava/util/Map;::get"][0] == by_perl["Ljava/util/Map%3B::get"] == 9


def test_pprof_knows_the_time_and_the_threads(awkward):
    assert f"Duration: 10s, Total samples = {TOTAL / 100}s" in go_pprof(awkward["pprof"], "-top")
    assert re.search(r" 378\.0 \(.*\): web$",
                     go_pprof(awkward["pprof"], "-tags", "-sample_index=samples"), re.M)
    assert "ffffffff8" not in go_pprof(awkward["pprof"], "-raw")


def test_other_events_count_by_their_period(tmp_path):
    files = [tmp_path / f"p.{suffix}" for suffix in ("stacks", "folded", "pprof", "svg")]
    invent({("web", "f"): 3, ("web", "g"): 2}, *files, event="cache-misses", period=70)

    assert sum(sample.period for sample in check_stacks(files[0].read_bytes())) == 350
    assert flamegraph_pl(files[1])["f"] == titled_counts(files[3].read_bytes())["f"] == 210
    assert pprof_top(files[2], "cache-misses") == (350, {"f": (210, 210), "g": (140, 140)})


@pytest.fixture
def spinner(cleanup, cgroups, tmp_path):
    """The cgroup of a real program with awkward names."""
    subprocess.run(["cc", "-o", tmp_path / "awk ward", SOURCE / "tests/system/awkward.c"],
                   check=True)
    cgroups.make("web")
    process = cleanup.enter_context(subprocess.Popen(
        [tmp_path / "awk ward", cgroups.folder("web/cgroup.procs")], stdout=subprocess.PIPE))
    cleanup.callback(process.kill)
    assert process.stdout.readline() == b"ready\n"
    return cgroups.path("web")


def record(cgroup, *options, **more):
    return run("cgperf", "profile", cgroup, "--seconds=0.4", "--frequency=499", *options, **more)


def test_real_recordings_hold_every_sample_that_was_reported(spinner, tmp_path):
    def taken(*options):
        result = record(spinner, *options)
        assert result.returncode == 0, result.stderr
        return int(re.search(r"(\d+) samples of", result.stderr)[1])

    n = taken("-o", tmp_path / "p.gz")
    samples = check_stacks(gzip.decompress((tmp_path / "p.gz").read_bytes()))
    assert len(samples) == n
    assert {sample.thread for sample in samples} == {"%231_2.5%3A_a%3B%1B[m%0A"}
    assert any(sample.functions[:3] == [
        "operator{plus}(Sum, Sum)", "{anonymous namespace}::Cursor::operator{arrow}()", "main"]
        for sample in samples)

    n = taken("-o", tmp_path / "p.pb.gz")
    total, functions = pprof_top(tmp_path / "p.pb.gz")
    assert total == n and "(anonymous namespace)::Cursor::operator->()" in functions

    n = taken("--format=folded", "-o", tmp_path / "not.svg")
    assert flamegraph_pl(tmp_path / "not.svg")["all"] == n

    assert record(spinner).stdout.splitlines()[1].endswith("  operator+(Sum, Sum)")


def small_files():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


def test_a_write_that_fails_leaves_the_old_file(awkward, tmp_path):
    (tmp_path / "diff.svg").write_text("old")
    result = run("cgperf", "diff", awkward["pprof"], awkward["folded"], "-o", tmp_path / "diff.svg",
                 preexec_fn=small_files)

    assert result.returncode == 1 and "diff.svg: File too large" in result.stderr
    assert os.listdir(tmp_path) == ["diff.svg"] and (tmp_path / "diff.svg").read_text() == "old"


def diff(*arguments, **options):
    result = run("cgperf", "diff", *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize("suffix", SUFFIXES[:-1])
def test_every_format_reads_back_the_same(awkward, suffix):
    result = diff(awkward["pprof"], awkward[suffix], "-o", "-")
    titles = re.findall(r"\((\S+) before, (\S+) after\)</title>", result.stdout)

    assert len(titles) > len(AWKWARD) and all(before == after for before, after in titles)
    assert result.stderr.splitlines()[1:] == ["No function's own share of the samples has changed."]


def test_diff_ranks_shares_whatever_the_length(tmp_path):
    before = invent({("web", "main", "same"): 20, ("web", "main", "grows"): 20,
                     ("web", "main", "grows", "gone"): 60}, tmp_path / "before.stacks.gz")
    after = "web;main;same 2000\nweb;main;grows 7000\nweb;main;read_[k] 1000\n"

    assert diff(before, "-", input=after).stdout.splitlines() == [
        "Before: 100 samples of cpu-clock. After: a count of 10000.",
        " BEFORE    AFTER   CHANGE  WITH CALLEES  FUNCTION",
        " 60.00%        -   -60.00        -60.00  gone",
        " 20.00%   70.00%   +50.00        -10.00  grows",
        "      -   10.00%   +10.00        +10.00  read [kernel]"]


def test_names_stay_text_on_a_terminal_and_in_xml(awkward, tmp_path):
    other = invent({("web", "main"): 1}, tmp_path / "<a>\x1b[2J.folded")
    table = diff(other, awkward["pprof"], "-o", tmp_path / "diff.svg",
                 env={**os.environ, "COLUMNS": "80"}).stdout

    assert "%1B]0;title%07" in table and "%C2%9B2J" in table
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", table)
    assert max(map(len, table.splitlines())) == 80
    assert "<b>&amp;]]>" in ElementTree.parse(tmp_path / "diff.svg").getroot().itertext()


def test_diff_warns_of_what_does_not_compare(tmp_path):
    old = invent({("v1", "main"): 2}, tmp_path / "old.pprof")
    new = invent({("v2", "main"): 2}, tmp_path / "new.stacks", event="cycles")
    misses = invent({("v1", "main"): 2}, tmp_path / "misses.pprof", event="cache-misses")

    assert "different events, cpu-clock and cache-misses" in diff(old, misses).stderr
    assert "try --merge-threads" in diff(old, new, "-o", os.devnull).stderr
    assert diff(old, new, "-o", tmp_path / "diff.svg", "--merge-threads").stderr == ""
    assert "main (100.00% before, 100.00% after)" in (tmp_path / "diff.svg").read_text()


@pytest.mark.parametrize("suffix", ["stacks.gz", "folded.gz", "pprof"])
@pytest.mark.parametrize("padding", [1, 100_000])
def test_diff_ignores_padding_after_gzip(awkward, tmp_path, suffix, padding):
    (tmp_path / "padded").write_bytes(awkward[suffix].read_bytes() + bytes(padding))

    assert "No function's own share" in diff(awkward[suffix], tmp_path / "padded").stdout


@pytest.mark.parametrize("arguments, status, message", [
    ("good", 2, "name two profiles"),
    ("- -", 2, "only one profile can come from standard input"),
    ("good good -o good", 2, "-o would replace the profile good"),
    ("good good -o out.pprof", 2, "give a file that ends in .svg"),
    ("good good -o nowhere/out.svg", 1, "cannot write nowhere/out.svg: No such file"),
    ("good missing -o out.svg", 1, "cannot read missing: No such file"),
    (". good -o out.svg", 1, "cannot read .: Is a directory"),
    ("good drawing -o out.svg", 1, "cannot read drawing: this is a drawing"),
    ("good cut -o out.svg", 1, "cannot read cut: the gzip data is cut short"),
    # Not again under the sanitizers, which take seconds over that much memory.
    pytest.param("good /dev/zero -o out.svg", 1, "may have at most 256 MiB",
                 marks=pytest.mark.plain),
])
def test_diff_refuses_bad_input(awkward, tmp_path, arguments, status, message):
    shutil.copy(awkward["folded"], tmp_path / "good")
    shutil.copy(awkward["svg"], tmp_path / "drawing")
    (tmp_path / "cut").write_bytes(awkward["stacks.gz"].read_bytes()[:-4])
    result = run("cgperf", "diff", *arguments.split(), cwd=tmp_path)

    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert sorted(os.listdir(tmp_path)) == ["cut", "drawing", "good"]
