# SPDX-License-Identifier: MIT
"""The fixtures of the system tests, and which of those tests are slow or must run alone."""
import contextlib
import importlib
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import SOURCE, Cgroups, Client, Daemon, Workload, run

# The files and tests that scripts/check leaves to scripts/check-release, besides those that are
# marked "slow" or "plain" where they are defined. test_tiers.py checks that each one exists.
SLOW = {
    # These take many seconds of CPU time.
    "test_churn.py",
    "test_completions.py",
    "test_counting.py::test_no_count_is_lost_among_busy_outsiders",
    "test_crowds.py",
    "test_detector.py::test_the_basic_hosts_meet_the_targets_and_beat_the_cpi2_rules",
    "test_detector.py::test_however_a_host_is_observed",
    "test_discovery.py::test_at_the_limits_of_the_map_and_the_table_and_past_them",
    "test_examples.py",
    "test_fleet_norms.py::test_a_container_that_is_hurt_from_birth_is_noticed",
    "test_history.py::test_a_torn_or_damaged_segment_costs_only_itself",
    "test_hook.py",
    "test_incidents.py::test_a_real_hog_is_named_alike_by_the_daemon_analyze_and_top",
    # These need Chromium, containerd or Podman, which take long to install.
    "test_flamegraph.py",
    "test_names.py::test_containerd",
    "test_names.py::test_podman",
}

# The files and tests that the scripts run one at a time, after the others.
SERIAL = {
    # These make thousands of cgroups, for which the kernel has one lock. Beside other tests, their
    # requests can time out.
    "test_churn.py",
    "test_discovery.py::test_at_the_limits_of_the_map_and_the_table_and_past_them",
    # Its hog has so high a weight that it would starve other tests on that CPU.
    "test_incidents.py::test_a_real_hog_is_named_alike_by_the_daemon_analyze_and_top",
    # Their shares are exact only if nothing else competes for the CPU.
    "test_waiting.py",
    # Its real-time tasks would take a CPU from other tests.
    "test_budget.py",
    # Two runs of "make install" would relink the same files.
    "test_library.py",
    # Its recordings last 0.4 s, and have no samples if the workload waits that long for a CPU.
    "test_profile_service.py",
}


@pytest.hookimpl(tryfirst=True)  # Before -m selects by marker.
def pytest_collection_modifyitems(items):
    for item in items:
        names = {item.path.name, f"{item.path.name}::{item.originalname}"}
        if names & SLOW or item.get_closest_marker("plain"):
            item.add_marker("slow")
        if names & SERIAL:
            item.add_marker("serial")


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def folder(cleanup):
    """A temporary folder whose path is short enough for a socket."""
    path = Path(tempfile.mkdtemp(prefix="cgperf-"))
    cleanup.callback(shutil.rmtree, path)
    return path


@pytest.fixture
def cgroups(cleanup):
    if os.geteuid() != 0:
        pytest.skip("making cgroups takes root")
    subtree = Cgroups()
    cleanup.callback(subtree.remove)
    return subtree


@pytest.fixture
def own(cleanup):
    """Takes something that was started, and stops it when the test ends."""
    def take(started):
        cleanup.callback(started.stop)
        return started
    return take


@pytest.fixture
def workload(own, cgroups):
    return lambda *steps: own(Workload(*steps))


@pytest.fixture
def start(cleanup, folder, cgroups):
    """Starts a daemon that sees only the test's cgroups, the top ones as containers."""
    def start_daemon(*arguments, match="*", **options):
        confined = ["--root", cgroups.root] + (["--match", cgroups.path(match)] if match else [])
        daemon = Daemon(folder, [*confined, *arguments], **options)
        cleanup.callback(lambda: daemon.process.returncode is not None or daemon.stop())
        daemon.wait_until_serving()
        return daemon
    return start_daemon


@pytest.fixture(scope="session")
def bpf():
    """Skips if the kernel or the build cannot run the bpf engine. Other load errors fail."""
    if not os.path.exists("/sys/kernel/btf/vmlinux"):
        pytest.skip("the kernel has no BTF")
    if run("cgperfd", "--config", os.devnull, "--engine", "bpf", "--check-config").returncode:
        pytest.skip("built with --disable-bpf")
    if "bpf_perf_event_read_value" in run("cgperf", "--socket", os.devnull, "doctor").stdout:
        pytest.skip("this kernel withholds bpf_perf_event_read_value")
    return "bpf"


@pytest.fixture(params=["bpf", "perf"])
def engine(request):
    return request.getfixturevalue("bpf") if request.param == "bpf" else "perf"


@pytest.fixture(scope="session")
def pb(tmp_path_factory):
    """The schema, compiled by Google's protoc."""
    out = tmp_path_factory.mktemp("schema")
    subprocess.run(["protoc", f"--python_out={out}", f"-I{SOURCE}/proto", "cgperf.proto"],
                   check=True)
    sys.path.insert(0, str(out))
    return importlib.import_module("cgperf_pb2")


@pytest.fixture
def connect(cleanup, pb):
    def connect_to(daemon):
        client = Client(pb, daemon.socket)
        cleanup.callback(client.close)
        return client
    return connect_to


@pytest.fixture
def allow_descriptors(cleanup):
    """Raises the limit on open files, or skips the test if it cannot reach the given number."""
    def allow(n):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        if limits[1] < n:
            pytest.skip("the hard limit on open files is too low")
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
        cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    return allow
