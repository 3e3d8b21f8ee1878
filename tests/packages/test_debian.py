# SPDX-License-Identifier: MIT
"""The Debian packages, and their life in a throwaway root."""
import contextlib
import gzip
import os
import re
import shutil
import subprocess

import pytest

from harness import ALL_MOUNTS, wait_for
from hosts import JOBS, files_below, fresh_debian, output_of
from sources import files_in, files_of_git
from uses import VERSION, check_counting, check_example, check_versions, running_daemon

PACKAGES = ("cgperfd", "libcgperf0", "libcgperf-dev")
CONFIGURATION = "/etc/cgperfd.conf"
STATE = "/var/lib/cgperfd"
LEARNING = """
interval = 50ms
detect-interval = 50ms
events = task-clock, cpu-clock
cost = task-clock
work = cpu-clock
"""
SYSTEMCTL = """#!/bin/sh
echo "$*" >>/run/systemd/system/log
case $* in *is-enabled*) echo enabled ;; esac
"""


@pytest.fixture(scope="module")
def built(origin, tmp_path_factory):
    """The folder with the packages, and with the clone "cgperfd" that they were built from."""
    if not shutil.which("dh"):
        pytest.skip("building the packages takes debhelper")
    folder = tmp_path_factory.mktemp("packages")
    output_of("git", "clone", origin, folder / "cgperfd")
    (folder / "cgperfd/build").mkdir()
    (folder / "cgperfd/build/Makefile").touch()
    # release.py builds them with optimization and the unit tests.
    output_of("dpkg-buildpackage", "--no-sign", JOBS, cwd=folder / "cgperfd",
              env={**os.environ, "DEB_BUILD_OPTIONS": "nocheck noopt noautodbgsym"})
    return folder


@pytest.fixture(scope="module")
def debs(built):
    return [next(built.glob(f"{package}_{VERSION}_*.deb")) for package in PACKAGES]


@pytest.fixture(scope="module")
def debian():
    with fresh_debian() as root:
        yield root


@pytest.fixture
def install(debian):
    """Installs .deb files, with only what they depend on, until the test ends."""
    yield lambda *debs: debian.apt("install", *debian.bring(*debs))
    debian.run("dpkg", "--purge", *PACKAGES)


@pytest.fixture
def installed(debian, install, debs):
    install(*debs)
    return debian


def manual(root, page):
    with gzip.open(root.file(f"/usr/share/man/man{page[-1]}/{page}.gz"), "rt") as source:
        return source.read()


def enabled(root):
    return {link.name for link in root.file("/etc/systemd/system").glob("*.wants/cgperf*")}


def older(deb, folder):
    """The same package, as if it were an earlier release."""
    tree = folder / deb.stem
    output_of("dpkg-deb", "--raw-extract", deb, tree)
    control = tree / "DEBIAN/control"
    control.write_text(re.sub(rf"(Version: |\(= ){VERSION}", r"\g<0>~old", control.read_text()))
    output_of("dpkg-deb", "-Znone", "--build", tree, folder / f"old-{deb.name}")
    return folder / f"old-{deb.name}"


@contextlib.contextmanager
def spinning(workload, cgroup):
    joins = [step for mount in ALL_MOUNTS for step in ("join", mount + cgroup)]
    with subprocess.Popen([workload, *joins, "spin", "60000"]) as process:
        try:
            yield
        finally:
            process.kill()


def test_lintian_has_no_error_or_warning(built):
    output_of("lintian", "--fail-on", "error,warning", *built.glob("*.changes"))


def test_the_source_package_holds_what_git_does(built):
    assert files_in(built / f"cgperfd_{VERSION}.tar.xz") == files_of_git(built / "cgperfd")


def test_git_ignores_what_the_build_leaves(built):
    assert output_of("git", "status", "--short", cwd=built / "cgperfd") == ""


def test_the_daemons_package_alone_counts(debian, install, debs, workload):
    install(debs[0])
    check_counting(debian, workload)
    assert "libbpf" in debian.run("ldd", "/usr/sbin/cgperfd")


def test_the_manuals_example_builds_and_runs(installed):
    installed.apt("install", "gcc", "libc6-dev", "pkgconf")
    check_example(installed, manual(installed, "libcgperf.3"))
    check_versions(installed)


def test_the_daemon_is_enabled_and_has_its_users_but_the_profile_service_is_off(installed):
    assert enabled(installed) == {"cgperfd.service", "cgperfd.socket"}
    units = [unit.read_text() for unit in installed.file("/lib/systemd/system").glob("cgperf*")]
    assert len(units) == 4
    for key, value in re.findall(r"^(\w+)=(\S+)", "".join(units), re.M):
        if key == "User":
            installed.run("getent", "passwd", value)
        elif key in ("SocketGroup", "SupplementaryGroups"):
            installed.run("getent", "group", value)
        elif key.startswith("Exec"):
            installed.run("test", "-x", value)


@pytest.fixture
def systemctl_calls(debian):
    """Returns what systemctl was last told to do with each unit, since the previous call."""
    log = debian.file("/run/systemd/system/log")
    log.parent.mkdir(parents=True)
    stand_in = debian.file("/usr/sbin/systemctl")  # In front of a real one.
    stand_in.write_text(SYSTEMCTL)
    stand_in.chmod(0o755)

    def since():
        lines = log.read_text().splitlines()
        log.unlink()
        return {unit: verb[0] for line in lines for unit in re.findall(r"cgperf\S+", line)
                if (verb := re.search(r"\S*start|stop", line))}
    yield since
    stand_in.unlink()
    shutil.rmtree(log.parent)


def test_what_a_running_systemd_is_told(debian, install, debs, systemctl_calls):
    daemon = ("cgperfd.service", "cgperfd.socket")
    profiler = ("cgperf-profiled.service", "cgperf-profiled.socket")

    install(debs[0])
    assert systemctl_calls() == dict.fromkeys(daemon, "start")
    debian.run("dpkg", "--install", *debian.bring(debs[0]))
    assert systemctl_calls() == (dict.fromkeys(daemon, "restart")
                                 | dict.fromkeys(profiler, "try-restart"))
    debian.run("dpkg", "--remove", "cgperfd")
    assert systemctl_calls() == dict.fromkeys(daemon + profiler, "stop")


def test_the_shells_and_the_manual_find_their_files(installed):
    named = {path for page in installed.file("/usr/share/man").glob("*/*cgperf*")
             for path in re.findall(r"/usr/share/\S*cgperf\S*", manual(installed, page.stem))}
    assert "/usr/share/doc/cgperfd/scheduler.md" in named
    for path in (*named, "/usr/share/bash-completion/completions/cgperf",
                 "/usr/share/zsh/vendor-completions/_cgperf"):
        assert installed.file(path).exists(), path


def test_the_examples_in_the_configuration_are_right(installed):
    configuration = installed.file(CONFIGURATION)
    examples, count = re.subn(r"^#(?=\w)", "", configuration.read_text(), flags=re.M)
    assert count
    configuration.write_text(examples)
    installed.run("cgperfd", "--check-config", cgroups=True)


def test_an_upgrade_keeps_settings_and_norms(debian, install, debs, workload, tmp_path):
    install(*(older(deb, tmp_path) for deb in debs))
    configuration = debian.file(CONFIGURATION)
    edited = configuration.read_text() + LEARNING
    configuration.write_text(edited)
    debian.file("/etc/systemd/system/multi-user.target.wants/cgperfd.service").unlink()
    norms = debian.file(f"{STATE}/norms")
    with running_daemon(debian, state=STATE) as daemon, spinning(workload, daemon.web):
        wait_for(lambda: norms.exists() and "\njob " in norms.read_text())
    learned = norms.read_text()

    install(*debs)
    assert debian.run("dpkg-query", "--show", "--showformat=${Version} ", *PACKAGES).split() == [
        VERSION] * len(PACKAGES)
    assert (configuration.read_text(), norms.read_text()) == (edited, learned)
    assert "cgperfd.service" not in enabled(debian)
    with running_daemon(debian, state=STATE) as daemon:
        wait_for(lambda: "norms_saved_ns" in daemon.ask("status")["detector"])
        norms.unlink()
    assert norms.read_text() == learned


def test_removal_keeps_settings_and_norms_and_a_purge_leaves_nothing(installed):
    def ours():
        return {name for name in files_below(installed.top)
                if "cgperf" in name and not name.endswith(".deb")}

    installed.file(STATE).mkdir()
    installed.file(f"{STATE}/norms").touch()
    installed.apt("remove", *PACKAGES)
    assert ours() >= {CONFIGURATION[1:], f"{STATE[1:]}/norms"}
    assert not installed.file("/usr/sbin/cgperfd").exists()

    installed.apt("purge", "cgperfd")
    assert ours() == set()
    assert not installed.file(STATE).exists()
