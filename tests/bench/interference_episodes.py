# SPDX-License-Identifier: MIT
"""What happens beside the servers in each episode, and who or what is to blame for it.

An episode is a generator. Up to its yield it prepares the node, and after it comes the
disturbance. docs/real-programs.md describes each.
"""
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
import typing

from harness import BUILD, SOURCE
from interference_node import MIB, Container

HOG = "sha256sum", "/dev/zero"
# PostgreSQL needs about 200 MiB to keep its table cached, of which 45 MiB cannot be reclaimed.
POD_LIMIT_MIB = 400
SQUEEZED_MIB = 64


@dataclasses.dataclass
class Episode:
    play: typing.Callable
    culprits: tuple = ()  # Their jobs.
    cause: str = ""       # The right one, where there is harm but no culprit.
    victim: str = ""      # The server that must give that cause, if not just any that is harmed.
    seconds: int = 20
    deadline_s: int = 15
    daemon_starts_late: bool = False
    victim_has_own_cpu: bool = False


EPISODES = {}
DISK_OR_MEMORY = {"seconds": 35, "deadline_s": 30}


def episode(*culprits, **facts):
    def register(play):
        EPISODES[play.__name__.replace("_", "-")] = Episode(play, culprits, **facts)
        return play
    return register


def python(*lines):
    return sys.executable, "-S", "-c", "\n".join(["import time", *lines])


def intermittent(run_ms, sleep_ms):
    return python("while True:",
                  f"    end = time.thread_time() + {run_ms / 1000}",
                  "    while time.thread_time() < end: pass",
                  f"    time.sleep({sleep_ms / 1000})")


def growing(mib):
    """Once it has read a line, it takes that much memory at 40 MiB a second, and keeps it."""
    return python("input()", "kept = []",
                  f"for _ in range({mib // 2}): kept.append(b'x' * {2 * MIB}); time.sleep(0.05)",
                  "time.sleep(600)")


def start_decoy(node):
    """A harmless neighbour that starts just as the harm does."""
    Container(node, "ops/logs/shipper").run(*intermittent(0.3, 10))


def run_one_after_another(node, job, *command):
    while time.monotonic() < node.end:
        container = Container(node, job)
        container.run(*command).wait()
        container.remove()


@episode("batch/etl/worker")
def hog(node):
    yield
    Container(node, "batch/etl/worker").run(*HOG)


@episode("batch/etl/worker", "batch/archive/gzip")
def two_hogs(node):
    yield
    Container(node, "batch/etl/worker").run(*HOG)
    Container(node, "batch/archive/gzip").run("sh", "-c", "exec gzip </dev/zero")


@episode("batch/etl/worker", daemon_starts_late=True)
def earlier_hog(node):
    return hog(node)


@episode("batch/etl/worker")
def pulses(node):
    container = Container(node, "batch/etl/worker")
    yield
    container.run("sh", "-c", 'while :; do timeout 4 "$@"; sleep 4; done', "-", *HOG)


@episode("ci/runner/build")
def build(node):
    objects = [source.stem + ".o" for source in (SOURCE / "lib/util").glob("*.c")]
    yield
    Container(node, "ci/runner/build").run(
        "sh", "-ec", 'while :; do "$@"; done', "-", "make", "-B", "-j2", *objects,
        f"VPATH={SOURCE}/lib/util", f"CFLAGS=-O2 -pipe -I{SOURCE} -include {BUILD}/config.h",
        cwd=node.folder, env={"PATH": os.defpath})


@episode("batch/thumbnails/resize")
def brief_hogs(node):
    yield
    run_one_after_another(node, "batch/thumbnails/resize", "timeout", 0.7, *HOG)


@episode("ops/backup/copy", **DISK_OR_MEMORY)
def disk_flood(node):
    """It reads, so that the bytes written do not grow with the disk's speed."""
    subprocess.run(["dd", "if=/dev/zero", "of=dump", "bs=4M", "count=64", "oflag=direct",
                    "conv=fsync", "status=none"], cwd=node.data, check=True)
    yield
    Container(node, "ops/backup/copy").run(
        "sh", "-ec", "while :; do dd if=dump bs=4M iflag=direct status=none; done")


@episode("ops/backup/copy", victim="postgres", **DISK_OR_MEMORY)
def write_flood(node):
    """It writes at most 640 MiB, from another CPU. PostgreSQL is a light server, mostly asleep."""
    node.clients["postgres"].rate /= 4
    yield
    Container(node, "ops/backup/copy").run(*python(
        "import os, random, tempfile", f"file = tempfile.TemporaryFile(dir='{node.data}')",
        "for _ in range(40):",
        "    due = time.monotonic() + 0.9",
        "    for _ in range(4096):",
        "        os.pwrite(file.fileno(), b'x' * 4096, 4096 * random.randrange(1 << 17))",
        "    os.fsync(file.fileno())",
        "    time.sleep(max(due - time.monotonic(), 0))"), cpu=node.other_cpu)


@episode("shop/postgres/exporter", **DISK_OR_MEMORY)
def shared_memory_limit(node):
    pod = node.containers["postgres"].pod
    node.set_memory_limit(pod, POD_LIMIT_MIB)
    sidecar = Container(node, "shop/postgres/exporter", pod).run(
        *growing(POD_LIMIT_MIB - SQUEEZED_MIB), stdin=subprocess.PIPE, bufsize=0)
    yield
    sidecar.stdin.write(b"\n")


@episode(cause="OWN_QUOTA", victim="nginx")
def own_quota(node):
    yield
    node.set_quota(node.containers["nginx"].name, 0.8 * node.cpus_used("nginx", 5))
    start_decoy(node)


@episode(cause="ANCESTOR_QUOTA", victim="nginx")
def parent_quota(node):
    yield
    node.set_quota(node.containers["nginx"].pod, 0.8 * node.cpus_used("nginx", 5))
    start_decoy(node)


@episode(cause="OWN_LOAD", victim="postgres", victim_has_own_cpu=True)
def own_processes(node):
    """On a shared CPU, it would be to blame for the other servers' waiting."""
    postgres = node.clients["postgres"].server
    yield
    node.add_client(postgres, 1000, lambda: postgres.invoice("id < 100000"))


@episode(cause="OWN_QUOTA", victim="postgres", **DISK_OR_MEMORY)
def own_memory_limit(node):
    decoy = Container(node, "batch/cache/warmer").run(
        *growing(POD_LIMIT_MIB - SQUEEZED_MIB), stdin=subprocess.PIPE, bufsize=0)
    yield
    node.set_memory_limit(node.containers["postgres"].name, SQUEEZED_MIB)
    decoy.stdin.write(b"\n")


@episode(cause="OUTSIDE_LOAD")
def outside_hog(node):
    node.cgroups.make_everywhere("login")
    yield
    node.run_in("login", *HOG)
    start_decoy(node)


@episode()
def nothing(node):
    yield


@episode()
def light_neighbours(node):
    yield
    start_decoy(node)
    Container(node, "ops/metrics/agent").run(*intermittent(10, 1000))
    Container(node, "ops/health/probe").run("sh", "-c", "while sleep 0.5; do ls /; done")


@episode()
def frequent_waker(node):
    yield
    Container(node, "ops/queue/poller").run(*python("while True: time.sleep(0.0005)"))


@episode()
def brief_sleepers(node):
    yield
    run_one_after_another(node, "ops/cleanup/check", "sleep", 0.7)


@episode()
def hog_elsewhere(node):
    yield
    Container(node, "batch/etl/worker").run(*HOG, cpu=node.other_cpu)


@episode()
def best_effort_hog(node):
    container = Container(node, "batch/etl/worker", qos="besteffort")
    for name in container.name, container.pod, "kubepods/besteffort":
        node.set_lowest_weight(name)
    yield
    container.run(*HOG)


@episode()
def busier_server(node):
    yield
    node.clients["redis"].rate *= 2
    start_decoy(node)


@episode(**DISK_OR_MEMORY)
def other_disk(node):
    """PostgreSQL's own commits grow just then, so that it has more stalls to explain."""
    image = node.enter_context(tempfile.NamedTemporaryFile(dir="/dev/shm"))
    image.truncate(16 * MIB)
    device = subprocess.check_output(["losetup", "--find", "--show", image.name], text=True).strip()
    node.callback(subprocess.run, ["losetup", "--detach", device], check=True)
    node.count_io(os.stat(device).st_rdev)
    yield
    node.clients["postgres"].rate *= 2
    Container(node, "ops/backup/copy").run(*python(
        "import mmap, os", f"block = mmap.mmap(-1, {MIB})",
        f"disk = os.open('{device}', os.O_WRONLY | os.O_DIRECT)",
        "while True: os.pwrite(disk, block, 0); time.sleep(0.01)"))
