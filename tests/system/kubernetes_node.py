# SPDX-License-Identifier: MIT
"""The cgroups and log links that a kubelet would make, and cgperf-events as a pod would run it."""
import hashlib
import os
import subprocess
import uuid

from harness import BUILD

NODE = "node-1"


class Pod:
    """A pod with one container, "app". `path` is its cgroup, below the test's."""

    def __init__(self, full_name, uid=None):
        self.namespace, self.pod = full_name.split("/")
        self.name = f"{full_name}/app"
        self.uid = uid or str(uuid.uuid4())
        self.id = hashlib.sha256(self.uid.encode()).hexdigest()
        self.path = f"kubepods/burstable/pod{self.uid}/{self.id}"

    def create(self, cgroups, host_root):
        links = host_root / "var/log/containers"
        links.mkdir(parents=True, exist_ok=True)
        (links / f"{self.pod}_{self.namespace}_app-{self.id}.log").symlink_to(
            f"/var/log/pods/{self.namespace}_{self.pod}_{self.uid}/app/0.log")
        cgroups.make_everywhere(self.path)
        return self


def make_certificate(folder, name, address="127.0.0.1"):
    """Returns the files of a certificate that is its own authority, and of its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:prime256v1", "-nodes", "-subj", f"/CN={name}", "-addext",
                    f"subjectAltName=IP:{address}", "-out", certificate, "-keyout", key],
                   check=True, capture_output=True)
    return certificate, key


class Sender:
    """cgperf-events, with a pod's environment for a server on that port of loopback."""

    def __init__(self, socket, port, account, *arguments, env=None):
        self.log_file = account.with_name(f"log-{uuid.uuid4().hex[:8]}")
        with open(self.log_file, "wb") as log:
            self.process = subprocess.Popen(
                [BUILD / "cgperf-events", "--account-dir", account, *arguments], stderr=log,
                env={**os.environ, "KUBERNETES_SERVICE_HOST": "127.0.0.1", "NODE_NAME": NODE,
                     "KUBERNETES_SERVICE_PORT": str(port), "CGPERF_SOCKET": str(socket),
                     **(env or {})})

    def log(self):
        return self.log_file.read_text()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(timeout=30) == 0, self.log()
