# SPDX-License-Identifier: MIT
"""Finds Kubernetes's programs, which Debian lacks, or installs them from conda-forge."""
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest

PACKAGE_OF = {"etcd": "etcd", "helm": "kubernetes-helm", "kube-apiserver": "kubernetes-server",
              "kubectl": "kubernetes-client", "kubelet": "kubernetes-node"}
PREFIX = Path(os.environ.get("KUBERNETES_TOOLS")
              or Path(__file__).resolve().parents[2] / "build-kubernetes").resolve()


def find(program):
    """Returns its path, in $KUBERNETES_TOOLS/bin or $PATH. Skips the test if it cannot be had."""
    def search():
        return shutil.which(program, path=PREFIX / "bin") or shutil.which(program)

    if not search() and not shutil.which("micromamba"):
        pytest.skip(f"needs {program}, or micromamba to install {PACKAGE_OF[program]}")
    # Tests in other processes may be installing too.
    with open(__file__, "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not search():
            verb = "install" if (PREFIX / "conda-meta").exists() else "create"
            subprocess.run(["micromamba", verb, "-qy", "-p", PREFIX, "-c", "conda-forge",
                            PACKAGE_OF[program]], check=True)
    return search()
