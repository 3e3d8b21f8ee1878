# SPDX-License-Identifier: MIT
"""A clone that is built in its own tree, with clang and without BPF, and the tarball from it."""
import re
import subprocess

import pytest

from harness import SOURCE
from hosts import JOBS, Prefix, files_below, output_of
from sources import configured_clone, files_in, files_of_git, words_of_make
from uses import VERSION, check_counting, check_example, check_versions


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return tmp_path_factory.mktemp("prefix")


@pytest.fixture(scope="module")
def tree(origin, prefix, tmp_path_factory):
    tree = configured_clone(
        origin, tmp_path_factory.mktemp("clone") / "cgperfd", f"--prefix={prefix}",
        "--disable-bpf", "--enable-werror", "CC=clang", "CFLAGS=-O0", "CLANG=false",
        "BPFTOOL=false")
    output_of("make", JOBS, cwd=tree)
    output_of("make", "install", cwd=tree)
    return tree


@pytest.fixture
def host(tree, prefix):
    """The tree is out of reach, as if it had been deleted."""
    hidden = tree.rename(tree.with_name("hidden"))
    yield Prefix(prefix)
    hidden.rename(tree)


def test_it_counts(host, workload):
    assert check_counting(host, workload) == "perf"


def test_the_manuals_example_builds_and_runs(host, workload):
    check_example(host, (host.prefix / "share/man/man3/libcgperf.3").read_text())


def test_there_is_one_version(host):
    check_versions(host)
    for page in host.prefix.glob("share/man/*/*"):
        assert f"\n.Os cgperfd {VERSION}\n" in page.read_text(), page
    assert re.search(r"^## (\d.*)", (SOURCE / "NEWS.md").read_text(), re.M)[1] == VERSION
    assert (SOURCE / "debian/changelog").read_text().startswith(f"cgperfd ({VERSION}) ")


def test_without_bpf_it_needs_no_libbpf_and_says_so(host):
    assert "libbpf" not in output_of("readelf", "-d", host.prefix / "sbin/cgperfd")
    doctor = subprocess.run(host.command("cgperf", "--socket", "/dev/null", "doctor"),
                            capture_output=True, text=True, check=False)
    assert "--disable-bpf" in doctor.stdout


def test_programs_are_hardened(host):
    for program in "bin/cgperf", "sbin/cgperfd", "sbin/cgperf-events", "sbin/cgperf-profiled":
        elf = output_of("readelf", "-Wdls", host.prefix / program)
        for mark in "PIE", "BIND_NOW", "GNU_RELRO", "__stack_chk_fail":
            assert mark in elf, program


def test_every_page_and_unit_is_installed(host):
    installed = {path.name for path in host.prefix.rglob("*")}
    for pattern in "docs/*.md", "man/*.in", "contrib/*.py", "systemd/cgperf*", "systemd/*/*":
        assert {path.name.removesuffix(".in") for path in SOURCE.glob(pattern)} <= installed


def test_uninstall_leaves_only_folders_that_others_share(tree, tmp_path):
    output_of("make", "install", f"DESTDIR={tmp_path}", cwd=tree)
    assert files_below(tmp_path)
    output_of("make", "uninstall", f"DESTDIR={tmp_path}", cwd=tree)
    assert not files_below(tmp_path)
    assert not list(tmp_path.rglob("*cgperf*"))


def test_git_ignores_what_is_built_and_nothing_else(tree):
    assert output_of("git", "status", "--short", cwd=tree) == ""
    assert output_of("git", "ls-files", "--cached", "--ignored", "--exclude-standard",
                     cwd=tree) == ""
    later = words_of_make(tree, "$(check_PROGRAMS) $(EXTRA_PROGRAMS)")
    assert set(output_of("git", "check-ignore", *later, cwd=tree).split()) == set(later)


def test_the_tarball_holds_what_git_does_and_what_autoreconf_adds(tree):
    output_of("make", "tests/bench/baseline", "tests/fuzz/corpus", cwd=tree)
    (tree / "tests/faults/slow_charge.skel.h").touch()  # as a build with BPF leaves it
    output_of("make", "dist", cwd=tree)
    packed = files_in(tree / f"cgperfd-{VERSION}.tar.gz")
    # A link to a folder is packed as a copy.
    tracked = {str(path.relative_to(tree)) for name in files_of_git(tree)
               for path in list((tree / name).glob("*")) or [tree / name]}

    assert tracked - packed == set()
    assert {name for name in packed - tracked if not name.startswith(("build-aux/", "m4/"))} == {
        "Makefile.in", "aclocal.m4", "config.h.in", "configure"}


def test_configure_names_every_missing_package(tree, tmp_path):
    output_of("make", "distdir", f"distdir={tmp_path}/source", cwd=tree)
    result = subprocess.run(
        ["./configure", "ac_cv_header_perfmon_pfmlib_perf_event_h=no", "ac_cv_header_uthash_h=no",
         "ac_cv_header_csv_h=no", "PKG_CONFIG_LIBDIR=/nonexistent", "PKG_CONFIG_PATH="],
        cwd=tmp_path / "source", capture_output=True, text=True, check=False)
    named = set(re.search(r"apt-get install (.*)", result.stderr)[1].split())
    assert result.returncode != 0
    assert named >= {"libpfm4-dev", "libcgroup-dev", "libevent-dev", "libprotobuf-c-dev",
                     "libsystemd-dev", "libbpf-dev", "uthash-dev", "libcsv-dev", "libsodium-dev"}
    for listing in "scripts/install-packages", "debian/control":
        assert named <= set(re.findall(r"[\w.+-]+", (SOURCE / listing).read_text())), listing
