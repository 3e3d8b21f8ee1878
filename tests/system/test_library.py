# SPDX-License-Identifier: MIT
"""The shared library, as programs that are built against it see it."""
import re
import shlex
import subprocess

import pytest

from harness import BUILD, SOURCE
from test_why import HOG, VICTIM, delay

pytestmark = pytest.mark.plain


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The prefix, below a DESTDIR."""
    if "build_libtool_libs=no" in (BUILD / "libtool").read_text().splitlines()[:200]:
        pytest.skip("this build has no shared library")
    destination = tmp_path_factory.mktemp("installed")
    output_of("make", "-C", BUILD, "install", f"DESTDIR={destination}")
    return next(destination.glob("**/sbin/cgperfd")).parents[1]


def test_the_library_exports_its_header_and_nothing_else(installed):
    declared = set(re.findall(r"(cgperf_\w+)\(", (installed / "include/cgperf.h").read_text()))
    symbols = output_of("nm", "-D", "--defined-only", installed / "lib/libcgperf.so")
    assert set(re.findall(r" [^A ] (\w+)", symbols)) == declared
    manual = (installed / "share/man/man3/libcgperf.3").read_text()
    assert set(re.findall(r"Fn (cgperf_\w+)", manual)) == declared


def test_the_library_can_neither_abort_nor_print(installed):
    library = installed / "lib/libcgperf.so"
    # The first listing has the library's hidden functions too, unless it was stripped.
    symbols = set(re.findall(r" [A-Za-z] (\w+)",
                             output_of("nm", library) + output_of("nm", "-D", library)))
    assert {"malloc", "cgperf_connect"} <= symbols
    assert not symbols & {"abort", "alloc_fail", "exit", "_exit", "stdout", "stderr", "perror",
                          "printf", "__printf_chk", "puts"}


def compile_against(installed, source, program):
    flags = output_of("pkg-config", f"--define-variable=prefix={installed}", "--cflags", "--libs",
                      installed / "lib/pkgconfig/libcgperf.pc")
    output_of("cc", "-Wall", "-Werror", "-xc", "-", "-o", program, *shlex.split(flags),
              f"-Wl,-rpath,{installed}/lib", input=source)


def test_the_library_outlives_a_restart_and_a_stall(installed, start, folder, cleanup):
    compile_against(installed, (SOURCE / "tests/system/poller.c").read_text(), folder / "poller")
    daemon = start()
    poller = cleanup.enter_context(subprocess.Popen(
        [folder / "poller", daemon.socket], text=True,
        stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    def poll(timeout_ms=30_000):
        print(timeout_ms, file=poller.stdin, flush=True)
        return poller.stdout.readline().strip()

    assert poll() == str(daemon.process.pid)
    with daemon.paused():
        assert poll(100) == "Connection timed out"
    assert poll() == str(daemon.process.pid)
    daemon.stop()
    assert poll() == "No such file or directory"
    daemon = start()
    assert poll() == str(daemon.process.pid)


def test_a_subscription_in_the_callers_own_loop(installed, start, cgroups, folder):
    compile_against(installed, (SOURCE / "tests/system/subscriber.c").read_text(), folder / "loop")
    # More than a socket holds, so that each snapshot comes in pieces.
    cgroups.make(*(f"{i}-" + "x" * 200 for i in range(1000)))
    assert output_of(folder / "loop", start("--interval", "50ms").socket).splitlines() == [
        "Device or resource busy", "1000", "1000", "1000", "Operation canceled",
        *["Operation canceled, then Transport endpoint is not connected"] * 2, "Success"]


def test_the_manuals_function_reads_the_shares_of_waiting(installed, start, cgroups, workload,
                                                          folder):
    manual = (installed / "share/man/man3/libcgperf.3").read_text().replace("\\e", "\\")
    compile_against(installed, "#include <cgperf.h>\n#include <stdio.h>\n" + re.search(
        r"^void print_waiting.*?^}", manual, re.M | re.S)[0] + """
        int main(int argc, char **argv)
        {
            struct cgperf_query *query;
            struct cgperf_reply *reply;
            struct cgperf *client;

            if (cgperf_query_new(&query) || cgperf_query_add_field(query, "runqueue"))
                return 1;
            cgperf_query_set_window_ns(query, 60000000000);
            if (cgperf_connect(argv[1], &client) || cgperf_snapshot(client, query, &reply))
                return 1;
            print_waiting(cgperf_find(cgperf_reply_record(reply), "containers", argv[2]));
        }""", folder / "waiting")
    for name in HOG, VICTIM:
        cgroups.make_everywhere(f"lxc/{name}")
    daemon = start("--interval", "100ms", match=None)
    delay(daemon, cgroups, workload)

    runqueue = daemon.one(VICTIM, "--window", "1m")["runqueue"]
    printed = output_of(folder / "waiting", daemon.socket, VICTIM)
    assert " NEIGHBOUR hog\n" in printed and printed.splitlines() == [
        f"waited {runqueue['delta_ns']} ns",
        *(f"{s['delta_ns']} {s['cause']} {s.get('id', '-')}" for s in runqueue["shares"])]
