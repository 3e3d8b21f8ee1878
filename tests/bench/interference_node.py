# SPDX-License-Identifier: MIT
"""A stage laid out as a Kubernetes node, with the servers and their neighbours in pods."""
import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
import uuid
from pathlib import Path

from harness import ALL_MOUNTS, MOUNTS, wait_for
from interference_servers import AS_NOBODY, Client
from interference_stage import Stage

BUNDLES = "run/containerd/io.containerd.runtime.v2.task/k8s.io"
MIB = 2**20


class Container:
    """A cgroup in every hierarchy, and the file of containerd's that names it."""

    def __init__(self, node, job, pod=None, qos="burstable"):
        self.node, self.id = node, os.urandom(32).hex()
        self.pod = pod or f"kubepods/{qos}/pod{uuid.uuid4()}"
        self.name = f"{self.pod}/cri-containerd-{self.id}.scope"
        node.jobs[self.id] = job

        # A pod's name is its owner's, and five characters from an alphabet without vowels.
        namespace, owner, container = job.split("/")
        suffix = "".join("bcdfghjklmnpqrst"[int(digit, 16)] for digit in self.pod[-5:])
        notes = {"container-type": "container", "container-name": container,
                 "sandbox-namespace": namespace, "sandbox-name": f"{owner}-{suffix}"}
        self.bundle = node.folder / BUNDLES / self.id
        self.bundle.mkdir(parents=True)
        (self.bundle / "config.json").write_text(json.dumps(
            {"annotations": {f"io.kubernetes.cri.{key}": value for key, value in notes.items()}}))
        node.cgroups.make_everywhere(self.name)

    def run(self, *command, **options):
        return self.node.run_in(self.name, *command, **options)

    def remove(self):
        self.node.cgroups.remove(self.pod)
        shutil.rmtree(self.bundle)


class Node(Stage):
    """Containers run on `cpu` unless told otherwise. Files go on the servers' disk, in `data`."""

    def __init__(self, data, cpu, other_cpu):
        super().__init__()
        self.data, self.cpu, self.other_cpu = data, cpu, other_cpu
        self.jobs, self.containers, self.clients = {}, {}, {}
        self.callback(self.kill_all)
        self.count_io(data.stat().st_dev)

    def count_io(self, device):
        """On cgroup v1 a disk's traffic may go uncounted until some cgroup has a rule for it."""
        disk = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()
        if "blkio" in MOUNTS and disk.exists():
            number = ((disk.parent if (disk / "partition").exists() else disk) / "dev").read_text()
            Path(self.cgroups.folder("", MOUNTS["blkio"]), "blkio.throttle.read_bps_device"
                 ).write_text(f"{number.strip()} {2**40}")

    def run_in(self, name, *command, cpu=None, **options):
        files = " ".join(f"{self.cgroups.folder(name, mount)}/cgroup.procs" for mount in ALL_MOUNTS)
        join = f'for file in {files}; do echo $$ >$file; done; exec "$@"'
        return self.spawn("taskset", "-c", self.cpu if cpu is None else cpu, "sh", "-ec", join, "-",
                          *command, **{"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL,
                                       "cwd": self.data, "start_new_session": True, **options})

    def kill_all(self):
        """Whatever the processes that were started here have left in the node's cgroups."""
        def none_left():
            pids = [int(pid) for file in Path(self.cgroups.folder("")).rglob("cgroup.procs")
                    for pid in file.read_text().split()]
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not pids
        wait_for(none_left)

    def serve(self, server, cpu):
        container = Container(self, f"shop/{server.name}/{server.name}")
        self.containers[server.name] = container

        # Cached pages count against the cgroup that first read them.
        if files := server.files_to_cache():
            for path in files:
                with open(path) as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            container.run("cat", *files, cpu=cpu).wait()
        container.run(*AS_NOBODY, *server.command(), cpu=cpu)
        server.wait_until_serving()
        self.clients[server.name] = self.add_client(server, server.rate, server.request)

    def add_client(self, *arguments):
        client = Client(*arguments)
        self.callback(client.stop)
        return client

    def set_memory_limit(self, name, mib):
        self.cgroups.file(name, "memory", "memory.limit_in_bytes", "memory.max").write_text(
            str(mib * MIB))

    def cpus_used(self, name, seconds):
        """By one server, on average, in the last so many seconds."""
        return self.daemon.one(self.containers[name].id, "--window", f"{seconds}s")["cpus"]

    def sleep_until(self, moment):
        time.sleep(max(0, moment - time.monotonic()))
