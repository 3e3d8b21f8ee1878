# SPDX-License-Identifier: MIT
import contextlib
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import SOURCE, Cgroups, Client, Daemon, Workload, run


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
    """Has something that was started stopped when the test ends."""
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
    """Skips where the machine is at fault, but not where a program that should load does not."""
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
