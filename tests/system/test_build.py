# SPDX-License-Identifier: MIT
"""The build, what it installs, and whether the manual keeps up."""
import os
import re
import shlex
import shutil
import subprocess

import pytest

from harness import BUILD, SOURCE, run

pytestmark = pytest.mark.build
JOBS = f"-j{os.cpu_count()}"


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The prefix, below a DESTDIR."""
    destination = tmp_path_factory.mktemp("installed")
    output_of("make", "-C", BUILD, "install", f"DESTDIR={destination}")
    return next(destination.glob("**/sbin/cgperfd")).parents[1]


def manual(name):
    return (BUILD / "man" / name).read_text()


def test_what_is_installed(installed):
    for path in ("bin/cgperf", "include/cgperf.h", "lib/libcgperf.so.0",
                 "lib/pkgconfig/libcgperf.pc", "lib/systemd/system/cgperfd.service",
                 "lib/systemd/system/cgperfd.socket", "share/cgperfd/cgperf.proto",
                 "share/doc/cgperfd/cpi.py", "share/man/man1/cgperf.1",
                 "share/man/man3/libcgperf.3", "share/man/man5/cgperfd.conf.5",
                 "share/man/man7/cgperf-protocol.7", "share/man/man8/cgperfd.8",
                 "share/man/man7/cgperf-http.7", "share/cgperfd/prometheus/cgperf.rules.yml",
                 "share/bash-completion/completions/cgperf", "share/zsh/site-functions/_cgperf"):
        assert (installed / path).is_file(), path


def test_programs_are_hardened(installed):
    for program in ("bin/cgperf", "sbin/cgperfd"):
        elf = output_of("readelf", "-Wdls", installed / program)
        assert all(mark in elf for mark in ("PIE", "BIND_NOW", "GNU_RELRO", "__stack_chk_fail"))


def test_the_library_exports_its_header_and_nothing_else(installed):
    declared = set(re.findall(r"(cgperf_\w+)\(", (installed / "include/cgperf.h").read_text()))
    symbols = output_of("nm", "-D", "--defined-only", installed / "lib/libcgperf.so")
    assert set(re.findall(r" [^A ] (\w+)", symbols)) == declared
    assert set(re.findall(r"Fn (cgperf_\w+)", manual("libcgperf.3"))) == declared


def compile_against(installed, source, program):
    flags = output_of("pkg-config", f"--define-variable=prefix={installed}", "--cflags", "--libs",
                      installed / "lib/pkgconfig/libcgperf.pc")
    output_of("cc", "-Wall", "-Werror", "-xc", "-", "-o", program, *shlex.split(flags),
              f"-Wl,-rpath,{installed}/lib", input=source)


def test_the_manuals_example_builds_with_pkg_config_and_runs(installed, start, cgroups, folder):
    example = manual("libcgperf.3").split(".Bd -literal\n")[1].split("\n.Ed")[0]
    compile_against(installed, example.replace("\\e", "\\"), folder / "example")
    cgroups.make("lxc/web")
    daemon = start(match=None)
    assert output_of(folder / "example", env={"CGPERF_SOCKET": daemon.socket}) == (
        f"web {daemon.one('web')['cpi_missing']}\n")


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


def test_the_manual_has_every_flag_and_setting():
    flags = set(re.findall(r"--([a-z-]+)", run("cgperfd", "--help").stdout))
    documented = set(re.findall(r"Fl -([a-z-]+)", manual("cgperfd.8")))
    keys = set(re.findall(r"^\.It Cm (\S+) No =", manual("cgperfd.conf.5"), re.M))
    assert flags == documented | keys

    help_text = run("cgperf", "--help").stdout
    for command in re.findall(r"^  ([a-z]+) ", help_text, re.M):
        assert f".Ss {command}\n" in manual("cgperf.1")
        help_text += run("cgperf", command, "--help").stdout
    assert set(re.findall(r"--([a-z-]+)", help_text)) == set(
        re.findall(r"Fl -([a-z-]+)", manual("cgperf.1")))


def test_configure_names_every_missing_package(tmp_path):
    result = subprocess.run(
        [SOURCE / "configure", "ac_cv_header_perfmon_pfmlib_perf_event_h=no",
         "ac_cv_header_uthash_h=no", "PKG_CONFIG_LIBDIR=/nonexistent", "PKG_CONFIG_PATH="],
        cwd=tmp_path, capture_output=True, text=True, check=False)
    named = set(re.search(r"apt-get install (.*)", result.stderr)[1].split())
    assert result.returncode != 0
    assert named >= {"libpfm4-dev", "libcgroup-dev", "libevent-dev", "libprotobuf-c-dev",
                     "libsystemd-dev", "libbpf-dev", "uthash-dev"}
    assert named <= set((SOURCE / "scripts/install-packages").read_text().split())


def test_the_tarball_builds_in_its_own_tree_with_clang_and_without_bpf(tmp_path):
    output_of("make", "-C", BUILD, "dist")
    shutil.unpack_archive(shutil.move(next(BUILD.glob("cgperfd-*.tar.gz")), tmp_path), tmp_path)
    tree = next(tmp_path.glob("cgperfd-*/configure")).parent
    output_of("./configure", "--disable-bpf", "--disable-shared", "--enable-werror", "CC=clang",
              "CFLAGS=-O0", "CLANG=false", "BPFTOOL=false", cwd=tree)
    output_of("make", JOBS, cwd=tree)

    assert "libbpf" not in output_of("readelf", "-d", tree / "cgperfd")
    assert "--disable-bpf" in run(tree / "cgperf", "--socket", tmp_path / "none", "doctor").stdout
