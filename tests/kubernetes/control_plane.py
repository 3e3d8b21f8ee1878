# SPDX-License-Identifier: MIT
"""etcd and kube-apiserver on loopback, with RBAC. No controller or kubelet acts on the objects."""
import json
import os
import secrets
import socket
import subprocess
from pathlib import Path

import tools
from harness import wait_for
from kubernetes_node import make_certificate


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class ControlPlane:
    def __init__(self, folder, cleanup):
        self.folder, self.cleanup, self.port = folder, cleanup, free_port()
        self.certificate, key = make_certificate(folder, "cluster")
        signer = folder / "accounts.key"
        subprocess.run(["openssl", "genrsa", "-out", signer], check=True, capture_output=True)
        token = secrets.token_hex(16)
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.env = self.environment_for("admin", token)

        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.launch("etcd", f"--data-dir={folder}/etcd", f"--listen-client-urls={etcd}",
                    f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peer}",
                    f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}",
                    "--unsafe-no-fsync")
        self.arguments = [
            f"--etcd-servers={etcd}", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}", "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self.certificate}", f"--tls-private-key-file={key}",
            f"--token-auth-file={folder}/tokens.csv", "--authorization-mode=RBAC",
            f"--service-account-key-file={signer}", f"--service-account-signing-key-file={signer}",
            "--service-account-issuer=https://127.0.0.1", "--service-cluster-ip-range=10.0.0.0/24"]
        self.start_api_server()

    def environment_for(self, user, token):
        config = self.folder / f"{user}.kubeconfig"
        config.touch(0o600)
        config.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {
                "server": f"https://127.0.0.1:{self.port}",
                "certificate-authority": str(self.certificate)}}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}]}))
        return {"KUBECONFIG": str(config), "HOME": str(self.folder),
                "PATH": f"{Path(tools.find('kubectl')).parent}:{os.environ['PATH']}"}

    def launch(self, program, *arguments):
        with open(self.folder / f"{program}.log", "ab") as log:
            process = self.cleanup.enter_context(subprocess.Popen(
                [tools.find(program), *arguments], stdout=log, stderr=log, env=self.env))
        self.cleanup.callback(process.kill)
        return process

    def start_api_server(self):
        def is_ready():
            assert self.api_server.poll() is None, (self.folder / "kube-apiserver.log").read_text()
            return self.attempt("kubectl", "get", "--raw", "/readyz").returncode == 0
        self.api_server = self.launch("kube-apiserver", *self.arguments)
        wait_for(is_ready, seconds=240, pause=0.5)

    def attempt(self, program, *arguments, env=None, **options):
        return subprocess.run([tools.find(program), *arguments], env=env or self.env, text=True,
                              capture_output=True, timeout=120, check=False, **options)

    def run(self, *command, **options):
        result = self.attempt(*command, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def get(self, *arguments):
        return json.loads(self.run("kubectl", "get", "-o", "json", *arguments))

    def create(self, kind, metadata, **fields):
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}
        return json.loads(self.run("kubectl", "create", "-f", "-", "-o", "json",
                                   input=json.dumps(manifest)))
