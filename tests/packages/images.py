# SPDX-License-Identifier: MIT
"""Builds container images with no registry, and apart from this machine's own."""
import json
import shutil

import pytest

from hosts import Debian, output_of


class Store:
    """A store for Buildah in `folder`, which each command sees in place of /var/lib."""
    SETTINGS = """
        [storage]
        driver = "vfs"
        graphroot = "/var/lib/graph"
        runroot = "/var/lib/run"
    """

    def __init__(self, folder):
        if not shutil.which("buildah"):
            pytest.skip("needs buildah; run scripts/install-packages packages")
        self.folder = folder
        (folder / "storage.conf").write_text(self.SETTINGS)

    def run(self, *words, **options):
        # With this isolation, Buildah makes no cgroup and no network.
        return output_of(*Debian.PRIVATELY, "sh", "-ec", 'mount --bind "$0" /var/lib; exec "$@"',
                         self.folder, "env", "CONTAINERS_STORAGE_CONF=/var/lib/storage.conf",
                         "BUILDAH_ISOLATION=chroot", *words, **options)

    def add(self, name, top, *command):
        """Makes an image of the folder `top`."""
        container = self.run("buildah", "from", "scratch").strip()
        self.run("buildah", "add", container, top, "/")
        self.run("buildah", "config", "--cmd", json.dumps(command), container)
        self.run("buildah", "commit", "--rm", container, name)

    def save(self, name, archive):
        self.run("buildah", "push", name, f"oci-archive:{archive}:{name}")
