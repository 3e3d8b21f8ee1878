# SPDX-License-Identifier: MIT
"""cgperf diff on what other tools write, and what no subcommand may write over."""
import gzip
import itertools
import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, SOURCE, run
from test_outputs import diff

NO_CHANGE = "No function's own share of the samples has changed."


def sample(*frames, header="app 7 10.000001: 1 cycles:"):
    """Takes the leaf first. A bare name gets an address and a binary."""
    return "".join([header, "\n", *(
        f"\t{frame}\n" if re.match(r"[0-9a-f]+ .* \(", frame) else f"\t{i:x}0 {frame}+0x10 (/app)\n"
        for i, frame in enumerate(frames)), "\n"])


def rows_of(table):
    """Maps each function to its two shares, with None for a dash."""
    rows = [line.split(None, 4) for line in table.splitlines()[2:]]
    return {row[4]: tuple(None if share == "-" else float(share[:-1]) for share in row[:2])
            for row in rows}


@pytest.fixture
def compare(tmp_path):
    def compare_texts(before, after, *options):
        for name, text in ("before", before), ("after", after):
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return diff("before", "after", *options, cwd=tmp_path)
    return compare_texts


@pytest.mark.parametrize("event", ["cycles", "cycles:P", "cpu-clock:ppp", "cache-misses"])
def test_samples_weigh_by_their_period(compare, event):
    text = (sample("hot", header=f"app 7 10.000001: 9000000 {event}:")
            + 3 * sample("cold", header=f"app 7 10.000002: 1000000 {event}:"))
    table = compare(text, "app;hot 1\napp;cold 1\n").stdout

    assert rows_of(table) == {"hot": (75, 50), "cold": (25, 50)}
    assert table.startswith(f"Before: 4 samples of {event}.")


def test_periods_and_counts_are_never_added_up(compare):
    headers = "app 7 250000 cpu-clock:", "app 7 cpu-clock:", "pool 2 7/8 [001] 250000 cpu-clock:"
    for order in itertools.permutations(headers):
        text = "".join(sample(name, header=header) for name, header in zip("fgh", order))
        assert NO_CHANGE in compare(text, "app;f 1\napp;g 1\napp;h 1\n").stdout, order


def test_a_file_that_starts_within_a_sample_is_read_from_the_next(compare):
    first, *rest = (sample(name, "main", header=f"app 7 1.5: {period} cache-misses:")
                    for name, period in [("cut", 9), ("hot", 3), ("cold", 1)])
    for start in "cache-misses", "\t00", "0 cut", "(/app)", "\t10":
        result = compare(first[first.index(start):] + "".join(rest), "app;hot 1\napp;cold 1\n")
        assert rows_of(result.stdout) == {"hot": (75, 50), "cold": (25, 50)}, start
        assert "the end of a sample" in result.stderr


SAME = [
    ("shop::Cart::total", "shop::Cart::total() const"),
    ("shop::Cart::operator()", "shop::Cart::operator()(int)"),
    ("shop::Cart::operator<", "shop::Cart::operator<(shop::Cart const&) const &"),
    ("shop::Cart::operator bool", "shop::Cart::operator bool() const"),
    ("operator new[]", "operator new[](unsigned long)@@GLIBCXX_3.4"),
    ("shop::pick<int>", "int shop::pick<int>(int)"),
    ("shop::operator<< <int>", "std::pair<int, char const*> shop::operator<< <int>(A&, int)"),
    ("call<void (*)(int)>", "decltype ((g)({parm#1})) call<void (*)(int)>(void (*)(int))"),
    ("(anonymous namespace)::hidden", "(anonymous namespace)::hidden(long)"),
    ("f(int) const::{lambda()#1}::operator()<int>",
     "auto f(int) const::{lambda()#1}::operator()<int>() const"),
    ("cloned", "cloned(int) [clone .constprop.0] [clone .cold]"),
    ("_ZN4shop4Cart5emptyEv", "shop::Cart::empty()"),
    ("f<a<b>>", "void f<a<b> >(int)"),
    ("unlink_chunk", "unlink_chunk.constprop.0.isra.0"),
    ("pow@@GLIBC_2.29", "pow"),
    ("memcpy@GLIBC_2.2.5", "memcpy"),
    ("inflate@@zlib_1.2", "inflate"),
    ("hot+0x10", "hot"),
    ("rare.part.0.cold", "rare"),
    ("__GI___readdir64", "readdir"),
    ("__memmove_avx_unaligned_erms", "__memcpy_avx_unaligned_erms"),
    ("__vdso_gettimeofday", "gettimeofday"),
    ("_ZN4shop4Cart3addEi@plt", "shop::Cart::add@plt"),
    ("void A$$Lambda$1/0x0000000800c01000.run()", "void A$$Lambda$1/0x00007f3a10001000.run()"),
    ("[perf-7.map]", "[perf-4242.map]"),
    ("[app (deleted)]", "[app]"),
    ("__GI___getppid", "getppid"),
    ("__GI___libc_malloc", "malloc"),
    ("cfree@GLIBC_2.2.5", "free"),
    ("__libc_start_main_impl", "__libc_start_main"),
    ("__x64_sys_getppid", "__ia32_sys_getppid"),
    ("spin::turn::h9d702f7db2b3aefb", "spin::turn::h0123456789abcdef"),
    ("_ZN4spin6caller17h9d702f7db2b3aefbE", "spin::caller"),
    ("spin[6d6c3edb014e7035]::stop", "spin::stop.llvm.123"),
    ("_RNvXCs9osdHJuzNgD_4spinINtB2_5WheelhENtB2_4Work4workB2_",
     "<spin::Wheel<u8> as spin::Work>::work"),
    ("_$LT$spin..Wheel$LT$T$GT$$u20$as$u20$spin..Work$GT$::work::hefc1cdb3098ef3fa",
     "<spin::Wheel<T> as spin::Work>::work"),
    ("runtime.morestack.abi0", "runtime.morestack"),
    ("main.(*List[go.shape.int]).Push", "main.(*List[...]).Push"),
    # As stackcollapse-perf.pl leaves them.
    ("main::{lambda", "main::{lambda(int)#1}::operator()(int) const"),
    ("Less::operator", "Less::operator()(int)"),
    ("It::operator", "It::operator->() const"),
    ("int Shop.total_[j]", "int Shop.total(java.util.List)"),
    ("java/util/Map:::get_[j]", "Ljava/util/Map%3B::get"),
    ("[libc.so.6 <2724a>]", "[libc.so.6]"),
    ("[[vdso]]", "[vdso]"),
]


@pytest.mark.parametrize("write", [lambda name: f"app;main;{name} 1\n",
                                   lambda name: sample(name, "main")], ids=["folded", "stacks"])
def test_each_spelling_of_a_function_is_one_row(compare, write):
    texts = "".join(write(a) for a, _ in SAME), "".join(f"app;main;{b} 1\n" for _, b in SAME)
    for before, after in texts, texts[::-1]:
        assert compare(before, after).stdout.splitlines()[1:] == [NO_CHANGE]


def test_functions_that_both_tell_apart_stay_apart(compare):
    for a, b in [("f(int)", "f(double)"), ("f<int>", "f<long>"), ("A::f()", "A::f() const"),
                 ("main.cold", "main"), ("main.(*A).f", "main.(*B).f"), ("f@plt", "f"),
                 ("exit", "_exit"), ("__work", "work"), ("__schedule_[k]", "schedule_[k]"),
                 ("f (a.py:1)", "f (b.py:1)"), ("A::operator()", "A::operator<"),
                 ("__x64_sys_getdents64", "__x64_sys_getdents"), ("hash64", "hash")]:
        assert sorted(rows_of(compare(f"t;{a} 1\n", f"t;{b} 1\n").stdout).values(), key=str) == \
            [(100, None), (None, 100)], a
    for a, b in [("read", "read(int)"), ("__GI___read", "read"), ("read_[k]", "read"),
                 ("f.cold", "f"), ("__vdso_time", "time")]:
        table = compare(f"t;{a} 1\nt;{b} 3\n", f"t;{a} 3\nt;{b} 1\n").stdout
        assert sorted(rows_of(table).values()) == [(25, 75), (75, 25)], a


def test_overloads_are_summed_if_one_side_cannot_tell_them_apart(compare):
    assert rows_of(compare("t;f 1\nt;g 1\n", "t;f(int) 1\nt;f(double) 2\nt;g(int) 1\n").stdout) == \
        {"f": (50, 75), "g(int)": (50, 25)}


@pytest.mark.parametrize("before, after", [
    ("app;main+0x20;hot+0x10 1\n", "app;main;hot 1\n"),
    (sample("115a tiny+0x1a (inlined)", "115a outer+0x1a (/app)",
            "27304 __libc_start_main_impl+0x84 (inlined)", "1930 _start+0x20 (/app)"),
     "app;_start;__libc_start_main;outer 1\n"),
    ("app;outer_[j];tiny_[i] 1\n", "app;outer 1\n"),
    ("app;outer_[j];tiny_[i] 1\n", "app;outer;tiny 1\n"),
    (sample("1 __poll+0x1 (/usr/lib/libc.so.6)"), "app;poll 1\n"),
    (sample("7d8 ext4_read ([ext4])", "ffffffff81000000 vfs_read ([kernel.kallsyms])", "read"),
     "app;read;vfs_read_[k];ext4_read_[k] 1\n"),
    ("app;read;vfs_read 1\n", "app;read;vfs_read_[k] 1\n"),
    ("app;f 0.75\napp;g .25\n", "app;f 3\napp;g 1\n"),
    ("app;f 3\napp;g 1\nTotal 4\n", "app;f 3\napp;g 1\n"),
    ("app;f 1\napp;f.cold 1\n", "app;f 2\n"),
    ("app;time 1\napp;__vdso_time 1\napp;g(int) 1\n", "app;time 2\napp;g(int) 1\n"),
    ("app\n\t67fd5 find\n\tff69c9870f043c07 [unknown]\n\n"
     "app\n\tffffffff81000000 vfs_read\n\t67fd5 find\n\n",
     "app;[unknown];find 1\napp;find;vfs_read_[k] 1\n"),
], ids=range(12))
def test_the_same_stack_is_drawn_once(compare, before, after):
    for pair in (before, after), (after, before):
        result = compare(*pair, "-o", "-")
        titles = re.findall(r"\((\S+) before, (\S+) after\)</title>", result.stdout)
        assert NO_CHANGE in result.stderr and titles and all(a == b for a, b in titles)


EDITS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 in gzip": lambda text: gzip.compress(("\ufeff" + text).encode("utf-16-be")),
    "spaces": lambda text: text.replace("\t", "    "),
    "tabs": lambda text: re.sub(r" (\d+)$", r"\t\1", text, flags=re.M),
    "no indentation": lambda text: text.replace("\t", ""),
    "more blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "no blank lines": lambda text: text.replace("\n\n", "\n"),
    "comments": lambda text: text.replace("\n", "\n  # slow?\n"),
    "title": lambda text: "Checkout on 31 December 2026\n=====\n\n" + text,
    "trimmed": str.strip,
}


@pytest.mark.parametrize("text", ["app;main;größe 3\napp;main;add 1\n",
                                  3 * sample("größe", "main") + sample("add", "main")],
                         ids=["folded", "stacks"])
def test_an_edited_file_reads_as_a_clean_one(compare, text):
    for name, edit in EDITS.items():
        result = compare(edit(text), "app;main;größe 1\napp;main;add 1\n")
        assert rows_of(result.stdout) == {"größe": (75, 50), "add": (25, 50)}, name
        assert ("title" in result.stderr) == (name == "title")
        assert ("may be cut short" in result.stderr) == (
            name == "trimmed" or name == "no blank lines" and "\t" in text)


def test_one_of_several_events_is_compared(compare, tmp_path):
    faults, clock = (sample(name, header=f"app 7 1.5: 9 {event}:")
                     for name, event in [("touch", "page-faults"), ("spin", "cpu-clock:ppp")])

    result = compare(faults + clock, clock + faults)
    assert result.stdout.count("1 samples of cpu-clock:ppp") == 2 and NO_CHANGE in result.stdout
    assert "has the events page-faults, cpu-clock:ppp; taking cpu-clock:ppp" in result.stderr
    assert NO_CHANGE in compare(clock + faults, faults).stdout
    result = compare(clock + faults, "app;touch 1\n", "--event", "faults")
    assert NO_CHANGE in result.stdout and result.stderr == ""
    result = run("cgperf", "diff", "before", "before", "--event", "cycles", cwd=tmp_path)
    assert result.returncode == 1 and "before has cpu-clock:ppp, page-faults" in result.stderr


@pytest.fixture
def perf(tmp_path):
    if not shutil.which("perf") or os.geteuid() != 0:
        pytest.skip("needs root, and perf from the package linux-perf")

    def call(verb, *arguments):
        options = {"record": ["-q", "--no-buildid", "--no-bpf-event", "-o", "data"],
                   "script": ["-i", "data"]}[verb]
        return subprocess.run(["perf", verb, *options, *map(str, arguments)], check=True,
                              cwd=tmp_path, stdout=subprocess.PIPE, text=True).stdout
    return call


@pytest.mark.slow
def test_every_choice_of_perfs_fields_gives_the_same_shares(perf, compare):
    perf("record", "-g", "--sample-cpu", "-e", "cpu-clock", BUILD / "tests/workload", "spin", 50)
    plain = perf("script")
    n = len(re.findall(r"^workload ", plain, re.M))

    for options in ("--header", "-F+misc,+pid", "--ns", "--show-task-events --show-mmap-events",
                    "-Fip,sym,dso", "-Fcomm,ip,sym,dso", "-Ftid,period,ip,sym,dso,symoff",
                    "-Fcomm,tid,cpu,event,ip,sym,dso", "-F+insnlen"):
        result = compare(plain, perf("script", *options.split()))
        assert f"After: {n} samples" in result.stdout and NO_CHANGE in result.stdout, options
        assert result.stderr == "", options


@pytest.mark.slow
@pytest.mark.parametrize("options", ["-g --per-thread", "--call-graph dwarf", "-e page-faults"])
def test_perf_and_cgperf_agree_on_a_program_in_cxx(perf, cleanup, tmp_path, options):
    subprocess.run(["c++", "-O2", "-g", "-o", tmp_path / "shop", SOURCE / "tests/system/shop.cc"],
                   check=True)
    perf("record", *options.split(), "-e", "cpu-clock", "-F", 999, "./shop", 10_000)
    process = cleanup.enter_context(subprocess.Popen([tmp_path / "shop", "10000000"]))
    cleanup.callback(process.kill)
    assert run("cgperf", "profile", f"--pid={process.pid}", "--seconds=1", "--frequency=999",
               "-o", tmp_path / "own.pprof").returncode == 0

    rows = rows_of(diff("-", tmp_path / "own.pprof", input=perf("script")).stdout)
    large = {name: shares for name, shares in rows.items() if max(s or 0 for s in shares) > 5}
    assert len(large) >= 5 and all(all(shares) for shares in large.values()), rows


RECORDING = b'{"cgperf_recording":1,"cgperf":"0.1.0"}\n{"time_ns":1}\n'
RECORDINGS = {
    "plain": RECORDING, "gzip": gzip.compress(RECORDING), "cut": gzip.compress(RECORDING)[:-9],
    "watch --json": b'{"engine":"bpf"}\n', "utf-16": RECORDING.decode().encode("utf-16"),
    "title": b"Monday\n" + RECORDING, "perf.data": b"PERFILE2h\0", "zstd": b"\x28\xb5\x2f\xfd\1",
}


@pytest.mark.parametrize("command", [
    "diff a a -o", f"profile --pid {os.getpid()} --format folded -o", "analyze night --svg",
    "watch --replay night -o"], ids=lambda command: command.split()[0])
def test_no_recording_is_replaced(tmp_path, command):
    (tmp_path / "a").write_text("t;f 1\n")
    (tmp_path / "night").write_bytes(RECORDING)
    (tmp_path / "out.svg").symlink_to("kept")

    for name, content in RECORDINGS.items():
        (tmp_path / "kept").write_bytes(content)
        result = run("cgperf", *command.split(), "out.svg", cwd=tmp_path)
        assert result.returncode == 1 and "choose another name" in result.stderr, name
        assert "sampling" not in result.stderr and (tmp_path / "kept").read_bytes() == content


def test_no_input_is_replaced(tmp_path):
    a = tmp_path / "a"
    for name in "a", "b":
        (tmp_path / name).write_text("t;f 1\n")

    with open(a, "rb") as file:
        result = run("cgperf", "diff", "-", "b", "-o", "a", stdin=file, cwd=tmp_path)
    assert result.returncode == 2 and "-o would replace the profile a" in result.stderr
    result = run("cgperf", "diff", "-", "b", "-o", "a", input=a.read_text(), cwd=tmp_path)
    assert result.returncode == 1 and "a is a profile" in result.stderr
    with open(a, "ab") as file:
        assert subprocess.run([BUILD / "cgperf", "diff", "a", "b", "-o", "-"], stdout=file,
                              cwd=tmp_path, timeout=60, check=False).returncode == 2
    assert a.read_text() == "t;f 1\n"


def test_an_earlier_profile_or_graph_is_replaced(tmp_path, workload):
    pid = workload("say", "ready", "spin", 60_000).expect("ready").process.pid
    old = "{anonymous namespace};f 1\n"
    (tmp_path / "a.folded").write_text(old)

    for _ in range(2):
        diff("a.folded", "a.folded", "-o", "graph", cwd=tmp_path)
    assert run("cgperf", "profile", f"--pid={pid}", "--seconds=0.3", "--frequency=999", "-o",
               tmp_path / "a.folded").returncode == 0
    assert (tmp_path / "a.folded").read_text().startswith("workload;")
