"""Real container runtimes, which keep all their files in a test's folder."""
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import remove_tree, wait_for

SLEEP = ["/busybox", "sleep", "600"]


class Sandbox:
    """Runs commands in a mount namespace of their own.

    The runtimes use fixed paths whatever they are told, so those are empty folders in there.
    """

    def __init__(self, folder, cleanup, *programs):
        for program in "busybox", "runc", *programs:
            if not shutil.which(program):
                pytest.skip(f"{program} is not installed")
        if subprocess.run(["ldd", shutil.which("busybox")], capture_output=True).returncode == 0:
            pytest.skip("busybox is not static")

        self.cleanup = cleanup
        self.log = folder / "runtime.log"
        self.rootfs = folder / "rootfs"
        self.rootfs.mkdir()
        shutil.copy(shutil.which("busybox"), self.rootfs)

        script = "for d in /run /var/lib /var/cache /dev/shm; do mount -t tmpfs none $d; done"
        holder = cleanup.enter_context(subprocess.Popen(
            ["unshare", "--mount", "--propagation", "private", "sh", "-ec",
             script + "; echo ready; exec cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holder.stdout.readline() == b"ready\n"
        self.enter = ["nsenter", "--mount", "--target", str(holder.pid)]

    def command(self, *words):
        """Returns what it printed. Not through a pipe, which a container would keep open."""
        with open(self.log, "wb") as log:
            result = subprocess.run([*self.enter, *words], stdin=subprocess.DEVNULL, stdout=log,
                                    stderr=log, timeout=120, check=False)
        assert result.returncode == 0, self.log.read_text()
        return self.log.read_text()


def remove_everywhere(cgroups):
    """A runtime also uses hierarchies that the tests do not."""
    for hierarchy in Path("/sys/fs/cgroup").iterdir():
        remove_tree(f"{hierarchy}{cgroups.root}")


class Runc(Sandbox):
    def run(self, name, bundle, cgroup, annotations):
        bundle.mkdir(parents=True)
        self.command("runc", "spec", "--bundle", bundle)
        config = json.loads((bundle / "config.json").read_text())
        config["root"]["path"] = str(self.rootfs)
        config["process"].update(terminal=False, args=SLEEP, rlimits=[])
        config["linux"]["cgroupsPath"] = cgroup
        config["annotations"] = annotations
        (bundle / "config.json").write_text(json.dumps(config))

        self.cleanup.callback(self.remove, name)
        self.command("runc", "run", "--detach", "--bundle", bundle, name)

    def remove(self, name):
        self.command("runc", "delete", "--force", name)


class Podman(Sandbox):
    IMAGE = "localhost/busybox:test"

    def __init__(self, folder, cleanup, host_root, cgroup_parent):
        super().__init__(folder, cleanup, "podman")
        self.cgroup_parent = cgroup_parent
        self.options = [
            "--root", host_root / "var/lib/containers/storage", "--storage-driver", "vfs",
            "--runroot", "/run/storage", "--tmpdir", "/run/libpod", "--runtime", "runc",
            "--network-config-dir", "/run/networks", "--cgroup-manager", "cgroupfs",
            "--events-backend", "none"]
        with tarfile.open(folder / "image.tar", "w") as image:
            image.add(self.rootfs, ".")
        self.call("import", folder / "image.tar", self.IMAGE)
        cleanup.callback(self.call, "rm", "--all", "--force", "--time", "0")

    def call(self, *words):
        return self.command("podman", *self.options, *words)

    def run(self, name, *options):
        """Returns the id."""
        return self.call("run", "--detach", "--name", name, "--network", "none", "--pull", "never",
                         "--cgroup-parent", self.cgroup_parent, "--log-driver", "none",
                         "--ulimit", "nofile=1024", "--ulimit", "nproc=1024", *options,
                         self.IMAGE, *SLEEP).split()[-1]


class Containerd(Sandbox):
    def __init__(self, folder, cleanup, host_root):
        super().__init__(folder, cleanup, "containerd", "ctr")
        self.address = folder / "containerd.sock"
        config = folder / "containerd.toml"
        config.write_text('version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", '
                          '"io.containerd.internal.v1.opt"]\n')
        server = cleanup.enter_context(subprocess.Popen(
            [*self.enter, "containerd", "--config", config, "--address", self.address,
             "--state", host_root / "run/containerd", "--log-level", "fatal"]))
        cleanup.callback(server.terminate)
        wait_for(lambda: os.path.exists(self.address))

    def run(self, namespace, name, cgroup, annotations):
        ctr = ["ctr", "--address", self.address, "--namespace", namespace]
        notes = [f"--annotation={key}={value}" for key, value in annotations.items()]
        self.command(*ctr, "run", "--detach", "--null-io", "--cgroup", cgroup, *notes,
                     "--rootfs", self.rootfs, name, *SLEEP)
        self.cleanup.callback(self.command, *ctr, "task", "delete", "--force", name)
