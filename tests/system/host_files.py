# SPDX-License-Identifier: MIT
"""The runtimes' files, as they lie below --host-root."""
import json
import os

from harness import wait_for

POD = "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9"
IN_POD = f"kubepods/burstable/pod{POD}/"
SECRET = "hunter2"
TASKS = "containerd/io.containerd.runtime.v2.task"
DOCKER = "var/lib/docker/containers/{id}/config.v2.json"
PODMAN = "var/lib/containers/storage/overlay-containers/"

WEB = "shop/web-7d4b9c-x2x9z/nginx"
POD_LABELS = {"pod_uid": POD, "qos": "burstable", "namespace": "shop", "pod": "web-7d4b9c-x2x9z"}
WEB_LABELS = {**POD_LABELS, "container": "nginx"}
IMAGE = {"image": "nginx:1.27"}
CRI = {"io.kubernetes.cri." + key: value for key, value in {
    "container-type": "container", "container-name": "nginx", "image-name": "nginx:1.27",
    "sandbox-name": "web-7d4b9c-x2x9z", "sandbox-namespace": "shop"}.items()}
KUBELET = {"io.kubernetes.pod.name": "web-7d4b9c-x2x9z", "io.kubernetes.pod.namespace": "shop",
           "io.kubernetes.container.name": "nginx"}
COMPOSE = {"com.docker.compose.project": "shop", "com.docker.compose.service": "web"}
COMPOSED = {**COMPOSE, "com.docker.compose.config-hash": "5d41"}
ECS = {"com.amazonaws.ecs.task-definition-family": "shop",
       "com.amazonaws.ecs.container-name": "web"}


def new_id():
    return os.urandom(32).hex()


def bundle(annotations):
    return {"process": {"env": [f"PASSWORD={SECRET}"]},
            "annotations": {"token": SECRET, **annotations}}


def docker(name, labels=None):
    return {"Name": "/" + name, "Config": {"Env": [f"PASSWORD={SECRET}"], "Image": "nginx:1.27",
                                           "Labels": {"token": SECRET, **(labels or {})}}}


def podman(name, container_id):
    return {"id": container_id, "names": [name],
            "metadata": json.dumps({"image-name": "nginx:1.27", "token": SECRET})}


class Host:
    """A folder that stands for a machine's root."""

    def __init__(self, root):
        self.root = root
        root.mkdir()

    def path(self, name, container_id=""):
        path = self.root / name.format(id=container_id)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def put(self, name, container_id, content=None):
        """A text or a document; or else a folder if the name ends in a slash, or a link."""
        path = self.path(name, container_id)
        if content is not None:
            text = content if isinstance(content, str) else json.dumps(content)
            path.write_text(text.replace("{id}", container_id))
        elif name.endswith("/"):
            path.mkdir()
        else:
            path.symlink_to(f"/var/log/pods/shop_web-7d4b9c-x2x9z_{POD}/nginx/0.log")


def named(daemon, name, *arguments):
    """The one container of that name, once there is one."""
    wait_for(lambda: daemon.cgperf("stat", name, *arguments).returncode == 0)
    return daemon.one(name, *arguments)


def identity(container):
    return container.get("name"), container.get("job"), container.get("labels", {})
