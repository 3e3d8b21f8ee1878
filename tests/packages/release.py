# SPDX-License-Identifier: MIT
"""distcheck, and fresh Debians. These take minutes each, so they run only if the file is named."""
import re
import shutil

import pytest

from harness import SOURCE
from hosts import JOBS, fresh_debian
from sources import configured_clone, distcheck
from uses import VERSION, check_counting, check_example, check_versions

SUITES = ("bookworm", "trixie")


@pytest.mark.parametrize("options", ["CC=gcc CFLAGS=-O2", "CC=clang CFLAGS=-O2",
                                     "CC=gcc CFLAGS=-O0 --disable-bpf"])
def test_distcheck_passes_without_autotools(origin, options, tmp_path):
    distcheck(configured_clone(origin, tmp_path / "cgperfd"), tmp_path, options)


@pytest.fixture(params=SUITES)
def debian(request, origin):
    """With nothing but systemd, git, and a clone."""
    with fresh_debian("git", "systemd", suite=request.param) as root:
        shutil.copytree(origin.removeprefix("file://"), root.file("/root/origin"))
        root.run("git", "clone", "file:///root/origin", "/root/cgperfd")
        yield root


def in_clone(root, script, **options):
    return root.run("sh", "-ec", f"cd /root/cgperfd; export MAKEFLAGS={JOBS}\n{script}", **options)


def readme_commands(word):
    """The README's block of commands that has that word. No init runs to start a service."""
    blocks = re.findall(r"(?:^    .*\n)+", (SOURCE / "README.md").read_text(), re.M)
    block = next(block for block in blocks if word in block)
    # "sh -e" goes on after a failure that && follows.
    return block.replace(" --now", "").replace(" && ", "\n")


def test_the_readmes_demo_and_installation(debian, workload):
    # The demo builds in half the time without optimization, which the installation then has.
    assert "mostly idle" in in_clone(debian, "CFLAGS=-O0 scripts/demo", cgroups=True)
    in_clone(debian, readme_commands("make install"))
    assert debian.run("systemctl", "is-enabled", "cgperfd") == "enabled\n"
    check_versions(debian)
    check_counting(debian, workload)
    check_example(debian, debian.file("/usr/share/man/man3/libcgperf.3").read_text())


def test_the_packages_build_from_their_declared_needs_and_pass_the_unit_tests(debian, workload):
    in_clone(debian, "apt-get build-dep --yes --no-install-recommends .")
    # Debian 13's libpfm4 encodes no event without /sys, which Debian's builders have too.
    in_clone(debian, "dpkg-buildpackage --no-sign", cgroups=True)
    in_clone(debian, """
        apt-get install --yes --no-install-recommends lintian ../*.deb
        lintian --fail-on error,warning ../*.changes
    """)
    assert debian.run("dpkg-query", "--show", "--showformat=${Version}", "cgperfd") == VERSION
    assert debian.run("systemctl", "is-enabled", "cgperfd") == "enabled\n"
    check_versions(debian)
    check_counting(debian, workload)
    check_example(debian, debian.run("zcat", "/usr/share/man/man3/libcgperf.3.gz"))
