"""Trees of real processes, which have no cgroup of their own."""
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import time

import pytest

from harness import ALL_MOUNTS, wait_for

MIB = 1 << 20
TICK_NS = 10**9 // os.sysconf("SC_CLK_TCK")
PRELUDE = """
import ctypes, os, signal, sys, threading, time
libc = ctypes.CDLL(None)
def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: pass
def fork(work, *arguments):
    if (pid := os.fork()) == 0:
        work(*arguments)
        os._exit(0)
    return pid
def say(*words):
    os.write(1, " ".join(map(str, words)).encode() + b"\\n")
"""


@pytest.fixture
def tree(cleanup):
    """Runs Python in a process group of its own. Gives its pid, and the first numbers it says."""
    def end(process):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()

    def start_tree(code):
        process = subprocess.Popen(
            [sys.executable, "-Sc", PRELUDE + textwrap.dedent(code) + "\nsignal.pause()"],
            stdout=subprocess.PIPE, start_new_session=True)
        cleanup.callback(end, process)
        said = process.stdout.readline()
        assert said
        return [process.pid, *map(int, said.split())]
    return start_tree


def trees(daemon, *pids, fields=()):
    snapshot = daemon.stat(*fields, "--pid", *map(str, pids))
    return {c["pid"]: c for c in snapshot["containers"]}


def usage(daemon, pid):
    return trees(daemon, pid)[pid]["usage"]


def test_a_tree_has_its_members_its_zombies_and_the_reaped(start, tree):
    root, child = tree("""
        def hold():
            libc.prctl(15, b"a) Z 1 (\\nVmRSS:")
            spin(0.2)
            memory = b"x" * (64 << 20)
            say(os.getpid())
            signal.pause()
        os.waitpid(fork(spin, 0.2), 0)
        os.waitid(os.P_PID, fork(spin, 0.2), os.WEXITED | os.WNOWAIT)
        fork(hold)
    """)
    daemon = start()
    found = trees(daemon, child, root, child)
    outer, inner = found[root], found[child]

    assert (outer["id"], inner["parent"]) == (f"pid:{root}", f"pid:{root}")
    assert "parent" not in outer and "cgroup" not in outer
    assert (outer["usage"]["tasks"], inner["usage"]["tasks"]) == (3, 1)
    assert inner["usage"]["cpu_ns"] >= 0.2e9 - 2 * TICK_NS
    assert outer["usage"]["cpu_ns"] - inner["usage"]["cpu_ns"] >= 0.4e9 - 4 * TICK_NS
    assert 64 * MIB < inner["usage"]["memory_anon_bytes"] < 96 * MIB
    assert inner["usage"]["memory_bytes"] == (
        inner["usage"]["memory_anon_bytes"] + inner["usage"]["memory_file_bytes"])
    assert outer["usage"]["memory_bytes"] > inner["usage"]["memory_bytes"]

    assert outer["since_ns"] <= inner["since_ns"] <= time.time_ns() < outer["since_ns"] + 600e9
    assert trees(daemon, root)[root]["since_ns"] == outer["since_ns"]

    assert {outer["cpus_missing"], *outer["usage"]["missing"].values()} == {"NO_CGROUP"}
    assert {"event": "page-faults", "missing": "NO_CGROUP"} in outer["counters"]
    assert "cpi" not in outer and "cpi_missing" in outer
    assert f"pid:{child}" in daemon.cgperf("stat", "--pid", str(child)).stdout


def test_threads_are_tasks_but_not_trees(start, tree):
    """The main thread exits, which leaves the process with a zombie's status."""
    root, thread = tree("""
        def work():
            fork(signal.pause)
            memory = b"x" * (64 << 20)
            while ") Z " not in open("/proc/self/stat").read(): time.sleep(0.01)
            say(threading.get_native_id())
            signal.pause()
        threading.Thread(target=work).start()
        libc.pthread_exit(None)
    """)
    absent = 2**22 + 1
    result = start().cgperf("stat", "--json", "--pid", str(root), str(thread), str(absent))
    snapshot = json.loads(result.stdout)
    (found,) = snapshot["containers"]

    assert (result.returncode, snapshot["unmatched"]) == (1, [str(thread), str(absent)])
    assert found["usage"]["tasks"] == 3
    assert found["usage"]["memory_anon_bytes"] > 64 * MIB


def test_pids_on_the_socket(start, connect, tree, cgroups, pb):
    (root,) = tree("say()")
    cgroups.make("web")
    client = connect(start())

    snapshot = client.snapshot(pids=[root, 0], fields=[pb.SnapshotRequest.TASKS]).snapshot
    (found,) = snapshot.containers
    assert (found.pid, list(snapshot.unmatched)) == (root, ["0"])
    assert [field.name for field, _ in found.usage.ListFields()] == ["missing", "tasks"]
    assert not found.counters

    assert len(client.snapshot(pids=[root] * 1024, selectors=["*"]).snapshot.containers) == 2
    assert client.snapshot(pids=[root] * 1025).error.code == pb.Error.LIMIT_EXCEEDED


# More than 64 threads leave the tree to a listing of the host, as on a kernel that has no lists.
CROWD = "for _ in range({}): threading.Thread(target=signal.pause).start()\n"
both_ways = pytest.mark.parametrize("threads", [0, 70], ids=["children", "listing"])


@both_ways
def test_a_stream_of_children_never_makes_the_time_fall_or_jump(
        start, connect, tree, cgroups, pb, threads):
    """The root adopts and reaps orphans too. Its cgroup tells what the tree has really used."""
    cgroups.make_everywhere("stream")
    root, outside_ns = tree(CROWD.format(threads) + textwrap.dedent(f"""
        libc.prctl(36, 1)
        for folder in {[cgroups.folder("stream", mount) for mount in ALL_MOUNTS]}:
            with open(folder + "/cgroup.procs", "w") as file: file.write("0")
        def abandon():
            fork(spin, 0.04)
            os.waitpid(fork(spin, 0.03), 0)
        say(time.process_time_ns())
        while True:
            fork(abandon)
            os.wait()
            os.wait()
    """))
    client = connect(start())

    def read(**what):
        (found,) = client.snapshot(fields=[pb.SnapshotRequest.CPU], **what).snapshot.containers
        assert found.usage.HasField("cpu_ns")
        return found.usage.cpu_ns

    stream = [cgroups.path("stream")]
    first_ns = last_ns = read(pids=[root])
    while last_ns < first_ns + 1.5e9:
        before_ns, now_ns, after_ns = (
            read(selectors=stream), read(pids=[root]), read(selectors=stream))
        assert now_ns >= last_ns
        # Four processes have twelve figures that are rounded down, and a cgroup lags by a tick.
        assert before_ns - 12 * TICK_NS <= now_ns <= after_ns + outside_ns + 4 * TICK_NS
        last_ns = now_ns


@both_ways
def test_many_trees_cost_one_listing_at_most(start, tree, folder, threads):
    if not threads and not os.path.exists("/proc/thread-self/children"):
        pytest.skip("the kernel lacks CONFIG_PROC_CHILDREN")
    _, *roots = tree("def executor():\n    " + CROWD.format(threads) + textwrap.dedent("""\
            fork(signal.pause), fork(signal.pause), signal.pause()
        say(*(fork(executor) for _ in range(5)))
    """))
    daemon = start()
    wait_for(lambda: all(t["usage"]["tasks"] == 3 + threads
                         for t in trees(daemon, *roots).values()))

    trace = folder / "trace"
    with subprocess.Popen(["strace", "-y", "-e", "trace=openat,getdents64", "-o", trace,
                           "-p", str(daemon.process.pid)], stderr=subprocess.DEVNULL) as strace:
        try:
            wait_for(lambda: daemon.stat() and trace.exists() and trace.stat().st_size)
            trees(daemon, *roots, fields=["--fields", "cpu,memory"])
        finally:
            strace.terminate()
    calls = trace.read_text()

    assert len(re.findall(r"getdents64\(\d+</proc>.* = 0$", calls, re.M)) == bool(threads)
    opened = set(re.findall(r'</proc/(\d+)/task>, "\.\./stat"', calls))
    assert len(opened) == 15
    assert set(re.findall(r'</proc/(\d+)/task>, "\.\./stat(?:m|us)"', calls)) == opened
    assert bool(re.search(r'"\d+/stat"', calls)) == bool(threads)


def test_a_daemon_in_a_container_does_not_take_the_hosts_pids_for_its_own(start):
    daemon = start(wrapper=["unshare", "--pid", "--fork", "--mount-proc"])
    result = daemon.cgperf("stat", "--pid", "1")
    with open(f"/proc/{daemon.process.pid}/task/{daemon.process.pid}/children") as children:
        os.kill(int(children.read()), signal.SIGTERM)

    assert daemon.process.wait(timeout=60) == 0
    assert result.returncode == 1 and "pid namespace" in result.stderr


@pytest.mark.parametrize("hidepid", ["invisible", "noaccess"])
def test_what_proc_hides_is_missing_for_want_of_permission(start, tree, hidepid):
    """The daemon has a /proc of its own, and has dropped the capability that sees through it."""
    (root,) = tree("say()")
    mount = f'mount -t proc -o hidepid={hidepid},gid=65534 proc /proc && exec "$@"'
    daemon = start(wrapper=["unshare", "--mount", "sh", "-c", mount, "sh"])

    hidden = usage(daemon, root)
    assert list(hidden) == ["missing"]
    assert {hidden["missing"][key] for key in ("cpu_ns", "memory_bytes", "tasks")} == {
        "NO_PERMISSION"}
    assert usage(daemon, daemon.process.pid)["tasks"] >= 1
