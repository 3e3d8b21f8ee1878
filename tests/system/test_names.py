"""Names, jobs and labels, from the runtimes' files below --host-root."""
import json
import os
import re
import time
import uuid
from pathlib import Path

import pytest

from harness import MOUNTS, ONLY_TICKS, faults, wait_for
from host_files import (COMPOSE, COMPOSED, CRI, DOCKER, ECS, IMAGE, IN_POD, KUBELET, POD,
                        POD_LABELS, PODMAN, SECRET, TASKS, WEB, WEB_LABELS, Host, bundle, docker,
                        identity, named, new_id, podman)
from runtimes import Containerd, Podman, Runc, remove_everywhere

NOBODY = 65534
ALICE = 1000
SLICE = f"kubepods-burstable-pod{POD.replace('-', '_')}.slice"
TASK_ID = "com.docker.swarm.task.id"
SWARM = {"com.docker.swarm.service.name": "shop_web", TASK_ID: "t" * 25,
         "com.docker.swarm.task.name": "shop_web.1." + "t" * 25}


@pytest.fixture
def host(folder):
    return Host(folder / "host")


@pytest.fixture
def serve(start, host):
    return lambda *arguments, **options: start("--host-root", host.root, "--log-level", "debug",
                                               *arguments, match=None, **options)


def reader_of(daemon):
    """The folder in /proc of the thread that reads names. The daemon must have no other."""
    pid = daemon.process.pid
    (reader,) = (task for task in Path(f"/proc/{pid}/task").iterdir() if task.name != str(pid))
    return reader


def let_it_look(daemon, host, cgroups):
    """Returns once the files of all containers so far have been looked at."""
    marker = new_id()
    daemon.stat()
    host.put(DOCKER, marker, docker("marker-" + marker))
    cgroups.make("docker/" + marker)
    named(daemon, "marker-" + marker)


# The cgroup, the file, its content; then the name, job and labels.
SOURCES = {
    "log link": (IN_POD + "{id}", "var/log/containers/web-7d4b9c-x2x9z_shop_nginx-{id}.log", None,
                 WEB, "shop/web/nginx", WEB_LABELS),
    "cut log link": (IN_POD + "{id}",
                     f"var/log/containers/{'w' * 217}-0_shop_nginx-{{id:.20}}.log", None,
                     f"shop/{'w' * 217}-0/nginx", f"shop/{'w' * 217}/nginx",
                     {**WEB_LABELS, "pod": "w" * 217 + "-0"}),
    "containerd": (IN_POD + "cri-containerd-{id}.scope", f"run/{TASKS}/k8s.io/{{id}}/config.json",
                   bundle(CRI), WEB, "shop/web/nginx", {**WEB_LABELS, **IMAGE}),
    "below containerd's service": (
        "system.slice/containerd.service/"
        f"kubepods-burstable-pod{POD.replace('-', '_')}.slice:cri-containerd:{{id}}",
        f"run/{TASKS}/k8s.io/{{id}}/config.json",
        bundle(CRI), WEB, "shop/web/nginx", {**WEB_LABELS, **IMAGE}),
    "k3s": (IN_POD + "{id}", f"run/k3s/{TASKS}/k8s.io/{{id}}/config.json",
            bundle(CRI), WEB, "shop/web/nginx", {**WEB_LABELS, **IMAGE}),
    "cgroupRoot": (f"site.slice/site-pods-{SLICE}/cri-containerd-{{id}}.scope",
                   f"run/{TASKS}/k8s.io/{{id}}/config.json",
                   bundle(CRI), WEB, "shop/web/nginx", {**WEB_LABELS, **IMAGE}),
    "cgroupRoot and cri-dockerd": (
        f"pods.slice/pods-{SLICE}/docker-{{id}}.scope", DOCKER, docker("k8s_nginx_web", KUBELET),
        WEB, "shop/web/nginx", {**WEB_LABELS, **IMAGE}),
    "kata": (IN_POD + "kata_{id}", f"run/{TASKS}/k8s.io/{{id}}/config.json",
             bundle({**CRI, "io.kubernetes.cri.container-type": "sandbox"}),
             "shop/web-7d4b9c-x2x9z/POD", "shop/web/POD", {**POD_LABELS, "container": "POD"}),
    "swarm": ("docker/{id}", DOCKER, docker("shop_web.1." + "t" * 25, SWARM),
              "shop_web.1." + "t" * 25, "shop_web", IMAGE),
    "nomad": ("nomad.slice/docker-{id}.scope", DOCKER,
              docker("web-" + POD, {"com.hashicorp.nomad.alloc_id": POD}),
              "web-" + POD, "web", IMAGE),
    "sandbox": (IN_POD + "{id}", f"run/{TASKS}/k8s.io/{{id}}/config.json",
                bundle({**CRI, "io.kubernetes.cri.container-type": "sandbox"}),
                "shop/web-7d4b9c-x2x9z/POD", "shop/web/POD", {**POD_LABELS, "container": "POD"}),
    "nerdctl": ("nerdctl-{id}.scope", f"run/{TASKS}/default/{{id}}/config.json",
                bundle({**CRI, "nerdctl/namespace": "default", "nerdctl/name": "web"}),
                "default/web", "default/web", {}),
    "crio": (IN_POD + "crio-{id}",
             "run/containers/storage/overlay-containers/{id}/userdata/config.json",
             bundle({**KUBELET, "io.kubernetes.cri-o.ImageName": "nginx:1.27"}),
             WEB, "shop/web/nginx", {**WEB_LABELS, **IMAGE}),
    "docker": ("docker/{id}", DOCKER, docker("web"), "web", "web", IMAGE),
    "docker in a pod": (IN_POD + "docker-{id}.scope", DOCKER, docker("k8s_nginx_web", KUBELET),
                        WEB, "shop/web/nginx", {**WEB_LABELS, **IMAGE}),
    "an image with a pod's labels": ("docker/{id}", DOCKER, docker("web", {
        **KUBELET, **COMPOSED, "com.docker.compose.project": "shop/web"
    }), "web", "web", IMAGE),
    "compose": ("system.slice/docker-{id}.scope", DOCKER, docker("shop-web-1", COMPOSED),
                "shop-web-1", "shop/web",
                {**IMAGE, "compose_project": "shop", "compose_service": "web"}),
    "an image with Compose's and ECS's labels": (
        "docker/{id}", DOCKER, docker("web", {**COMPOSE, **ECS}), "web", "web", IMAGE),
    "ecs": ("ecs/task/{id}", DOCKER, docker("ecs-shop-7-web-f2e1", ECS),
            "ecs-shop-7-web-f2e1", "shop/web", {**IMAGE, "container": "web"}),
    "ecs without a task's cgroup": ("docker/{id}", DOCKER, docker("ecs-shop-7-web-f2e1", {
        **COMPOSE, **ECS, "com.amazonaws.ecs.task-arn": "arn:aws:ecs:task/1"
    }), "ecs-shop-7-web-f2e1", "shop/web", {**IMAGE, "container": "web"}),
    "podman": ("libpod-{id}.scope", PODMAN + "containers.json",
               [podman("other", new_id()), podman("web", "{id}")], "web", "web", IMAGE),
    "podman --rm": ("libpod_parent/libpod-{id}", PODMAN + "volatile-containers.json",
                    [podman("web", "{id}")], "web", "web", IMAGE),
    "mesos": ("mesos/{id}", f"var/lib/mesos/slaves/S0/frameworks/F1/executors/web.{POD}/runs/"
              "{id}/", None, f"web.{POD}", "F1/web", {"framework": "F1", "executor": f"web.{POD}"}),
    "odd bytes": ("docker/{id}", DOCKER, docker("é\n%\x1b" + "x" * 9999),
                  *["é%0A%25%1B" + "x" * 250] * 2, IMAGE),
}


@pytest.mark.parametrize("when", ["at start", "late"])
@pytest.mark.parametrize("source", SOURCES)
def test_each_source_gives_its_named_keys_and_no_others(serve, host, cgroups, source, when):
    cgroup, file, content, name, job, labels = SOURCES[source]
    container_id = str(uuid.uuid4()) if source == "mesos" else new_id()
    cgroups.make(cgroup.format(id=container_id))
    if when == "at start":
        host.put(file, container_id, content)
    daemon = serve()
    if when == "late":
        assert identity(daemon.one(container_id))[:2] == (None, None)
        host.put(file, container_id, content)
        named(daemon, name)

    assert identity(daemon.one(container_id)) == (name, job, labels)
    for selector in [name, name[:-1] + "*", *(f"{key}={value}" for key, value in labels.items())]:
        assert daemon.one(selector)["id"] == container_id
    assert SECRET not in json.dumps([daemon.stat(), daemon.status()]) + daemon.log()


IN_DOCKER = "docker-{id}.scope", "/containers/{id}/config.v2.json", docker("web"), "web"
IN_CONTAINERD = (IN_POD + "{id}", "/io.containerd.runtime.v2.task/k8s.io/{id}/config.json",
                 bundle(CRI), WEB)
IN_PODMAN = "libpod-{id}", "/btrfs-containers/containers.json", [podman("web", "{id}")], "web"
IN_CRIO = IN_POD + "crio-{id}", "/zfs-containers/{id}/userdata/config.json", bundle(KUBELET), WEB

# The kind of container, the folder of its files, and the file that says so, with its text.
FOLDERS = [
    (IN_DOCKER, "data/docker", "etc/docker/daemon.json", '{"data-root": "/data/docker"}'),
    (IN_DOCKER, "old", "etc/docker/daemon.json", '\ufeff{\r\n"dns": [1, 2], "Graph": "/old/"}'),
    (IN_DOCKER, "var/lib/docker", "etc/docker/daemon.json", '{"data-root": '),
    (IN_DOCKER, "var/lib/docker/231072.231072", None, None),
    (IN_DOCKER, "var/snap/docker/common/var-lib-docker", None, None),
    (IN_DOCKER, "mnt/d", "var/snap/docker/current/config/daemon.json", '{"data-root": "/mnt/d"}'),
    (IN_DOCKER, "flag", f"run/{TASKS}/moby/{{id}}/config.json",
     '{"root": {"path": "/flag/overlay2/0a/merged"}}'),
    (IN_CONTAINERD, "run/k0s/containerd", None, None),
    (IN_CONTAINERD, "var/snap/microk8s/common/run/containerd", None, None),
    (IN_CONTAINERD, "system/run/containerd", None, None),
    (IN_CONTAINERD, "run/host-containerd", None, None),
    (IN_CONTAINERD, "data/a b", "etc/containerd/config.toml",
     'version = 2\r\n# state = "/no"\r\n  state="/data/a b" # moved\r\n[grpc]\r\n'),
    (IN_CONTAINERD, "data", "etc/containerd/conf.d/a.toml", "'state' = '/data'"),
    (IN_PODMAN, "data", "etc/containers/storage.conf", '[storage]\ngraphroot = "/data"\n'),
    (IN_PODMAN, "data", "usr/share/containers/storage.conf", 'storage.GraphRoot = "/data"'),
    (IN_PODMAN, "run/containers/storage", None, None),
    (IN_CRIO, "data", "etc/containers/storage.conf", '[storage]\nrunroot = "/data"\n'),
    (IN_CRIO, "data", "etc/crio/crio.conf.d/10-own", '[crio]\nrunroot = "/data"\n'),
]


@pytest.mark.parametrize("kind, place, settings, text", FOLDERS,
                         ids=[f"{row[1]} {row[2]}" for row in FOLDERS])
def test_files_are_found_wherever_they_are(serve, host, cgroups, kind, place, settings, text):
    cgroup, file, content, name = kind
    container_id = new_id()
    if settings:
        host.put(settings, container_id, text)
    host.put(place + file, container_id, content)
    cgroups.make(cgroup.format(id=container_id))
    assert serve().one(container_id).get("name") == name


def test_an_absolute_link_stays_below_the_hosts_root(serve, host, cgroups):
    container_id = new_id()
    host.put("moved/containers/{id}/config.v2.json", container_id, docker("web"))
    host.path("var/lib/docker").symlink_to("/moved")
    cgroups.make("docker/" + container_id)
    assert serve().one(container_id).get("name") == "web"


def test_a_cgroup_parent_may_be_anywhere(serve, host, cgroups):
    nightly, nerd, served = new_id(), new_id(), new_id()
    daemon = serve()
    for container_id in nightly, served:
        host.put(DOCKER, container_id, docker("nightly"))
        host.put(f"run/{TASKS}/moby/{{id}}/config.json", container_id, bundle({}))
    host.put(f"run/{TASKS}/default/{{id}}/config.json", nerd,
             bundle({"nerdctl/namespace": "default", "nerdctl/name": "db"}))
    cgroups.make(f"user.slice/user-1000.slice/batch/{nightly}", f"batch/{nightly}", f"a/b/{nerd}",
                 f"system.slice/cron.service/{served}")
    for name in "nightly", "default/db", "cron.service//nightly":
        named(daemon, name)
    assert {c["id"]: (c["runtime"], c["name"]) for c in daemon.containers().values()} == {
        nightly: ("docker", "nightly"), nerd: ("containerd", "default/db"),
        "cron.service": ("systemd", "cron.service"),
        cgroups.path(f"system.slice/cron.service/{served}"): ("docker", "cron.service//nightly")}


def put_image(host, store, text):
    """Stores an image's configuration, and returns what its containers' files say of it."""
    config, manifest, index = new_id(), new_id(), new_id()
    if store == "overlay2":
        host.put("var/lib/docker/image/overlay2/imagedb/content/sha256/{id}", config, text)
        return {"Image": "sha256:" + config}
    blob = store + "/io.containerd.content.v1.content/blobs/sha256/{id}"
    host.put(blob, config, text)
    host.put(blob, manifest, {"config": {"digest": "sha256:" + config}, "layers": []})
    if store == "var/lib/containerd":
        host.put(blob, index, {"manifests": [{"digest": "sha256:" + manifest}]})
        return {"Image": "sha256:" + index}
    return {"Image": "sha256:" + index, "ImageManifest": {"digest": "sha256:" + manifest}}


@pytest.mark.parametrize("store", ["overlay2", "var/lib/containerd",
                                   "var/lib/docker/containerd/daemon"])
def test_an_image_cannot_choose_a_job(serve, host, cgroups, store):
    def image(labels):
        return json.dumps({"config": {"Labels": labels}})

    in_ecs = {**ECS, "com.amazonaws.ecs.task-arn": "arn:aws:ecs:task/1"}
    cases = [  # The image's configuration, the container's labels, and its job.
        (image(COMPOSED), COMPOSED, "debug"),
        (image(SWARM), SWARM, "debug"),
        (image(in_ecs), in_ecs, "debug"),
        (image(COMPOSED).replace("5d41", "\\u0035d41").lower(), COMPOSED, "debug"),
        (image(COMPOSED)[:-1] + ', "config": {}}', COMPOSED, "debug"),
        (image(COMPOSED) + " " * (4 << 20), COMPOSED, "debug"),
        (image({**SWARM, TASK_ID: None}), {**SWARM, TASK_ID: ""}, "debug"),
        (image(COMPOSE), COMPOSED, "shop/web"),
        (image(COMPOSED), {**COMPOSED, "com.docker.compose.config-hash": "new"}, "shop/web"),
        (image(COMPOSED), {**COMPOSED, "com.docker.compose.image": "sha256:1"}, "shop/web"),
        (image(SWARM), {**SWARM, **COMPOSED}, "shop/web"),
        (image({**in_ecs, **SWARM}), {**in_ecs, **SWARM, TASK_ID: "new"}, "shop_web"),
    ]
    ids = [new_id() for _ in cases]
    for container_id, (text, labels, _) in zip(ids, cases):
        host.put(DOCKER, container_id, {**docker("debug", labels), **put_image(host, store, text)})
        cgroups.make("docker/" + container_id)
    jobs = {c["id"]: c["job"] for c in serve().containers().values()}
    assert [jobs[container_id] for container_id in ids] == [job for *_, job in cases]


def test_an_image_cannot_hide_behind_a_manifest_that_was_not_pulled(serve, host, cgroups):
    container_id, index = new_id(), new_id()
    host.put("var/lib/containerd/io.containerd.content.v1.content/blobs/sha256/{id}", index,
             {"manifests": [{"digest": "sha256:" + new_id()}]})
    host.put(DOCKER, container_id, {**docker("debug", COMPOSED), "Image": "sha256:" + index})
    cgroups.make("docker/" + container_id)
    assert serve().one(container_id)["job"] == "debug"


def test_composes_replicas_share_a_job_where_no_file_has_labels(serve, host, cgroups):
    jobs = {"shop_web_1": "shop_web", "shop_web_12": "shop_web", "my-shop-db-2": "my-shop-db",
            "my-shop_db_2": "my-shop_db",
            **{name: name for name in ("web-1", "shop_web-1", "my-redis-6379", "ubuntu-22-04")}}
    listed = [podman(name, new_id()) for name in jobs]
    host.put(PODMAN + "containers.json", "", listed)
    nerd = new_id()
    host.put(f"run/{TASKS}/a-b/{{id}}/config.json", nerd,
             bundle({"nerdctl/namespace": "a-b", "nerdctl/name": "shop-web-1"}))
    cgroups.make(f"nerdctl-{nerd}.scope", *(f"libpod-{each['id']}.scope" for each in listed))
    assert {c["name"]: c["job"] for c in serve().containers().values()} == {
        **jobs, "a-b/shop-web-1": "a-b/shop-web"}


OVERHEAD = {"conmon": IN_POD + "crio-conmon-{id}.scope", "gvisor": IN_POD[:-1],
            "conmon apart": "system.slice/crio-conmon-{id}.scope", "deeper": IN_POD + "a/b",
            "kata": "kata_overhead/{id}"}


@pytest.mark.parametrize("when", ["at start", "in an old pod"])
@pytest.mark.parametrize("place", OVERHEAD)
def test_a_pods_work_outside_its_containers_shows_once(serve, host, cgroups, workload, engine,
                                                       place, when):
    container_id = new_id()
    inside, outside = IN_POD + container_id, OVERHEAD[place].format(id=container_id)
    cgroups.make(inside, *({outside} - {IN_POD[:-1]}))
    host.put(SOURCES["containerd"][1], container_id, bundle(CRI))
    steps = "join", cgroups.folder(outside), "say", "in", "wait", "faults", 30_000
    worker = workload(*steps).expect("in") if when == "at start" else None
    daemon = serve("--engine", engine)
    workload("join", cgroups.folder(inside), "faults", 5_000).finish()
    before = daemon.one(WEB)
    worker = worker or workload(*steps).expect("in")

    # No wait is needed, since a request comes after the changes before it.
    overhead = daemon.one("shop/web-7d4b9c-x2x9z/POD")
    assert overhead["id"] == cgroups.path(outside)
    assert identity(overhead)[1:] == ("shop/web/POD", {**POD_LABELS, "container": "POD"})

    def faults_of_pod():
        pod = daemon.containers(f"pod_uid={POD}").values()
        return sum(faults(c) for c in pod if "parent" not in c)

    earlier = faults_of_pod()
    worker.finish()
    workload("join", cgroups.folder(inside), "faults", 10_000).finish()
    assert faults_of_pod() - earlier == pytest.approx(40_000, rel=0.02)
    after = daemon.one(WEB)
    assert (after["id"], after["since_ns"]) == (container_id, before["since_ns"])
    assert faults(after) == pytest.approx(15_000, rel=0.02)

    if "parent" in after:
        daemon.stop()
        assert faults(serve("--engine", engine).one(WEB)) == faults(after)


@pytest.mark.skipif("cpuacct" not in MOUNTS, reason="needs cgroup v1")
def test_a_single_thread_that_joins_a_pod_is_noticed(serve, cgroups, workload):
    pod = IN_POD[:-1]
    cgroups.make(pod, mounts=[MOUNTS["cpuacct"]])
    daemon = serve()
    worker = workload("wait")
    assert not daemon.containers()
    Path(cgroups.folder(pod, MOUNTS["cpuacct"]), "tasks").write_text(str(worker.process.pid))
    assert daemon.one(f"pod_uid={POD}")["id"] == cgroups.path(pod)


SESSION = f"user.slice/user-{ALICE}.slice/user@{ALICE}.service/"
STORAGE = "home/alice/.local/share/containers/storage"
LISTED = "/overlay-containers/containers.json", [podman("web", "{id}")]
ALICES = "alice//web", f"/user.slice/user-{ALICE}.slice//web"

# The cgroup, the files with their contents, and the name and job.
OWNED = {
    "podman": (SESSION + "user.slice/libpod-{id}.scope", {STORAGE + LISTED[0]: LISTED[1]}, *ALICES),
    "quadlet": (SESSION + "app.slice/web.service/libpod-payload-{id}",
                {STORAGE + LISTED[0]: LISTED[1]}, *ALICES),
    "graphroot": (SESSION + "libpod-{id}.scope", {
        "home/alice/.config/containers/storage.conf": 'graphroot = "${HOME}/s"',
        "home/alice/s" + LISTED[0]: LISTED[1]}, *ALICES),
    "rootless_storage_path": (SESSION + "libpod-{id}.scope", {
        "etc/containers/storage.conf": 'rootless_storage_path = "/scratch/$USER-$UID"',
        f"scratch/alice-{ALICE}" + LISTED[0]: LISTED[1]}, *ALICES),
    "docker": (SESSION + "user.slice/docker-{id}.scope", {
        "home/alice/.local/share/docker/containers/{id}/config.v2.json": docker("web-1", COMPOSED)
    }, "alice//web-1", f"/user.slice/user-{ALICE}.slice//shop/web"),
    "data-root": (SESSION + "user.slice/docker-{id}.scope", {
        "home/alice/.config/docker/daemon.json": {"data-root": "/data"},
        "data/containers/{id}/config.v2.json": docker("web")}, *ALICES),
    "nerdctl": (SESSION + "user.slice/nerdctl-{id}.scope", {
        "home/alice/.local/share/nerdctl/1935db59/etchosts/default/{id}/meta.json": {"Name": "web"}
    }, *ALICES),
    "root's service": ("system.slice/shop@1.service/libpod-payload-{id}",
                       {PODMAN + "containers.json": LISTED[1]},
                       "shop@1.service//web", "shop@.service//web"),
    "template": (SESSION + "app.slice/web@a-1.service/libpod-payload-{id}",
                 {STORAGE + LISTED[0]: [podman("systemd-web_a-1", "{id}")]},
                 "alice//systemd-web_a-1", f"/user.slice/user-{ALICE}.slice//systemd-web"),
    "alice's service": ("system.slice/alice.service/libpod-payload-{id}",
                        {STORAGE + LISTED[0]: LISTED[1]},
                        "alice.service//web", "alice.service//web"),
}


def add_alice(host, cgroups):
    host.put("etc/passwd", "", f"root:x:0:0::/root:\nalice:x:{ALICE}:{ALICE}::/home/alice:\n")
    cgroups.make("system.slice/alice.service")
    os.chown(cgroups.folder("system.slice/alice.service"), ALICE, ALICE)


@pytest.mark.parametrize("kind, when", [*((kind, "at start") for kind in OWNED),
                                        ("docker", "late"), ("root's service", "late")])
def test_an_owners_name_is_shown_as_that_owners(serve, host, cgroups, kind, when):
    cgroup, files, name, job = OWNED[kind]
    container_id = new_id()
    path = cgroups.path(cgroup.format(id=container_id))
    add_alice(host, cgroups)
    daemon = serve() if when == "late" else None
    for file, content in files.items():
        host.put(file, container_id, content)
        os.chown(host.path(file, container_id), ALICE, ALICE)
    cgroups.make(cgroup.format(id=container_id))

    found = named(daemon, name) if daemon else (daemon := serve()).one(name)
    assert (found["id"], *identity(found)) == (path, name, job, {})
    others = ["*web*", "*/web*", "web", "shop/web", container_id, "image=nginx:1.27"]
    answer = daemon.cgperf("stat", "--json", *others)
    assert json.loads(answer.stdout)["unmatched"] == others
    assert daemon.one("*//*")["id"] == path


def test_a_user_that_is_in_no_file_is_known_by_the_home(serve, host, cgroups):
    container_id = new_id()
    host.put(STORAGE + LISTED[0], container_id, LISTED[1])
    os.chown(host.root / "home/alice", ALICE, ALICE)
    cgroups.make(f"{SESSION}libpod-{container_id}.scope")
    assert serve().one("alice//web")["job"] == ALICES[1]


def test_nobody_gets_a_name_from_anothers_files(serve, host, cgroups):
    roots, alices = new_id(), new_id()
    add_alice(host, cgroups)
    host.put(PODMAN + "containers.json", roots, LISTED[1])
    host.path(STORAGE).symlink_to(host.root / "var/lib/containers/storage")
    host.put("home/alice/.local/share/docker/containers/{id}/config.v2.json", alices, docker("db"))
    forged = [f"{SESSION}libpod-{roots}.scope", f"system.slice/alice.service/libpod-{roots}",
              f"lxc/a/system.slice/a.service/libpod-{roots}",
              f"lxc/a/{SESSION}docker-{alices}.scope",
              f"user.slice/user-1001.slice/{SESSION}docker-{alices}.scope"]
    cgroups.make(*forged, f"{SESSION}docker-{alices}.scope")
    daemon = serve()
    assert daemon.one("alice//db")["cgroup"] == cgroups.path(f"{SESSION}docker-{alices}.scope")
    cgroups.make(f"docker/{alices}")
    let_it_look(daemon, host, cgroups)
    found = daemon.containers()
    assert not any("name" in found[cgroups.path(each)] for each in (*forged, f"docker/{alices}"))


@pytest.mark.parametrize("cause, advice", [
    ("absent", "not found in /var/lib/docker"), ("moved", "name the new folder"),
    ("invalid", "log-level = debug"), ("closed", "grant CAP_DAC_READ_SEARCH")])
def test_status_and_doctor_say_why_most_have_no_name(serve, host, cgroups, cause, advice):
    ids = [new_id() for _ in range(3)]
    cgroups.make(*("docker/" + i for i in ids), *(f"system.slice/{i}.service" for i in range(5)))
    if cause != "absent":
        host.put(DOCKER, ids[2], docker("db"))
    for container_id in ids[:2] if cause == "invalid" else ():
        host.put(DOCKER, container_id, "{")
    if cause == "closed":
        os.chown(host.root / "var/lib/docker", NOBODY, NOBODY)
        (host.root / "var/lib/docker").chmod(0o700)
    daemon = serve(wrapper=["setpriv", "--bounding-set=-dac_read_search,-dac_override"])
    for command in "status", "doctor":
        said = " ".join(daemon.cgperf(command).stdout.split())
        assert "most containers have no name" in said and advice in said

    host.put(DOCKER, ids[2], docker("db"))
    host.put(DOCKER, ids[1], docker("web"))
    (host.root / "var/lib/docker").chmod(0o755)
    wait_for(lambda: "no name" not in str(daemon.status().get("warnings")))


@pytest.mark.parametrize("pending, warns", [(1, False), (5, True)])
def test_sandboxes_that_log_links_cannot_name_give_no_warning(serve, host, cgroups, pending, warns):
    for i in range(2 + pending):
        pod, container_id = f"kubepods/pod{uuid.uuid4()}/", new_id()
        cgroups.make(pod + new_id())
        if i < 2:
            cgroups.make(pod + container_id)
            host.put(SOURCES["log link"][1], container_id)
    assert ("no name" in str(serve().status().get("warnings"))) == warns


def test_paths_alone_give_names(serve, cgroups):
    expected = {
        "system.slice/system-getty.slice/getty@tty1.service": ("getty@tty1.service",
                                                               "getty@.service"),
        "lxc.payload.box": ("box", "box"),
        "machine.slice/machine-qemu\\x2d1\\x2dvm.scope": ("qemu-1-vm", "qemu-vm"),
        f"nomad.slice/share.slice/{POD}.web.scope": ("web-0a1b2c3d", "web"),
        "slurm/uid_1000/job_17": ("job_17", "job_17"),
        "n1_slurmstepd.scope/s5K1KKYAYG5D00": ("s5K1KKYAYG5D00", "s5K1KKYAYG5D00"),
    }
    daemon = serve()
    cgroups.make(*expected)
    for cgroup, (name, job) in expected.items():
        found = daemon.one(name)
        assert (found["cgroup"], found["job"]) == (cgroups.path(cgroup), job)
    assert daemon.one("qemu-1-vm")["id"] == "qemu\\x2d1\\x2dvm"


def test_a_bundle_adds_to_what_a_log_link_said(serve, host, cgroups):
    container_id = new_id()
    cgroups.make(IN_POD + container_id)
    host.put(SOURCES["log link"][1], container_id)
    daemon = serve()
    assert daemon.one(WEB)["labels"] == WEB_LABELS
    host.put(SOURCES["containerd"][1], container_id, bundle(CRI))
    assert named(daemon, "image=nginx:1.27")["name"] == WEB


def test_tasks_of_one_name_keep_to_their_namespaces(serve, host, cgroups):
    for namespace in "red", "blue":
        host.put(f"run/{TASKS}/{namespace}/db/config.json", "",
                 bundle({"nerdctl/namespace": namespace, "nerdctl/name": namespace + "-db"}))
        cgroups.make(namespace + "/db")
    assert {cgroup: c["name"] for cgroup, c in serve().containers().items()} == {
        cgroups.path("red/db"): "red/red-db", cgroups.path("blue/db"): "blue/blue-db"}


def test_bad_files_delay_only_their_own_names(serve, host, cgroups):
    whole = json.dumps(docker("web"))
    spoilers = {
        "half": lambda path: path.write_text(whole[:-3]),
        "huge": lambda path: (path.write_text(whole), os.truncate(path, 1 << 36)),
        "deep": lambda path: path.write_text("[" * 1_000_000),
        "fifo": os.mkfifo,
        "folder": os.mkdir,
        "endless": lambda path: path.symlink_to("/dev/zero"),
        "loop": lambda path: path.symlink_to(path),
    }
    ids = {name: new_id() for name in spoilers}
    for name, spoil in spoilers.items():
        spoil(host.path(DOCKER, ids[name]))
        cgroups.make("docker/" + ids[name])
    daemon = serve()
    let_it_look(daemon, host, cgroups)
    assert [c.get("name") for c in daemon.containers(*ids.values()).values()] == [None] * len(ids)
    assert daemon.log().count("it is too large") == 1
    assert SECRET not in daemon.log()

    for name, container_id in ids.items():
        path = host.path(DOCKER, container_id)
        (path.rmdir if name == "folder" else path.unlink)()
        host.put(DOCKER, container_id, docker(name))
    for name, container_id in ids.items():
        assert named(daemon, name)["id"] == container_id


def test_a_million_arguments_cost_neither_the_name_nor_much_memory(serve, host, cgroups):
    daemon = serve()
    container_id = new_id()
    before_kib = int(daemon.proc_status("VmHWM"))
    host.put(DOCKER, container_id, {"Args": [{}] * 1_000_000, **docker("web")})
    cgroups.make("docker/" + container_id)
    assert named(daemon, "web")["labels"] == IMAGE
    assert int(daemon.proc_status("VmHWM")) - before_kib < 32 << 10


def test_old_sandboxes_take_a_small_share_of_a_cpu(serve, host, cgroups):
    sandbox = "var/lib/mesos/slaves/S0/frameworks/F1/executors/%s/runs/{id}/"
    for i in range(2000):
        host.put(sandbox % i, POD)
    daemon = serve(*ONLY_TICKS)
    daemon.stat()
    reader = reader_of(daemon)

    began_ns = time.monotonic_ns()
    cgroups.make(f"mesos/{uuid.uuid4()}")  # has no sandbox, and so is looked for again and again
    for i in range(5):
        container_id = str(uuid.uuid4())
        host.put(sandbox % f"new{i}", container_id)
        cgroups.make("mesos/" + container_id)
        daemon.stat()
        cgroups.remove("mesos/" + container_id)
        assert named(daemon, f"new{i}", "--exited")["id"] == container_id
    cpu_ns = int((reader / "schedstat").read_text().split()[0])
    assert cpu_ns < (time.monotonic_ns() - began_ns) / 5


def test_a_rename_is_followed_and_an_exit_keeps_the_name(serve, host, cgroups):
    daemon = serve()
    container_id = new_id()
    host.put(DOCKER, container_id, docker("web"))
    cgroups.make("docker/" + container_id)
    named(daemon, "web")

    host.put(DOCKER, container_id, docker("website"))
    named(daemon, "website")
    assert daemon.cgperf("stat", "web").returncode == 1

    host.path(DOCKER, container_id).unlink()
    cgroups.remove("docker/" + container_id)
    let_it_look(daemon, host, cgroups)
    assert daemon.cgperf("stat", "website").returncode == 1
    assert daemon.one("website", "--exited")["exited"]


def test_the_reader_sleeps_while_no_file_changes(serve, host, cgroups):
    in_docker, in_podman = new_id(), new_id()
    host.put(DOCKER, in_docker, docker("web"))
    host.put(PODMAN + "containers.json", in_podman, [podman("db", "{id}")])
    cgroups.make("docker/" + in_docker, "libpod-" + in_podman)
    daemon = serve(*ONLY_TICKS, "--interval", "100ms")
    assert {c["name"] for c in daemon.containers().values()} == {"web", "db"}
    reader = reader_of(daemon)

    def sleeps():
        """How often it has gone to sleep, unless it is awake."""
        status = (reader / "status").read_text()
        return "State:\tS" in status and re.search(r"\nvoluntary_ctxt_switches.*", status)[0]

    # So young a container would be polled for every 1.1 s.
    before, ticks = wait_for(sleeps), daemon.status()["ticks"]
    wait_for(lambda: daemon.status()["ticks"] > ticks + 15, pause=0.2)
    assert sleeps() == before

    host.put(DOCKER + ".new", in_docker, docker("website"))
    host.path(DOCKER + ".new", in_docker).rename(host.path(DOCKER, in_docker))
    host.put(PODMAN + "containers.json", in_podman, [podman("database", "{id}")])
    assert named(daemon, "website")["id"] == in_docker
    assert named(daemon, "database")["id"] == in_podman


def test_a_container_that_is_gone_at_once_is_named_all_the_same(serve, host, cgroups, connect):
    daemon = serve()
    container_id = new_id()
    cgroups.make("docker/" + container_id)
    assert len(connect(daemon).snapshot().snapshot.containers) == 1
    host.put(DOCKER, container_id, docker("brief"))
    cgroups.remove("docker/" + container_id)
    assert named(daemon, "brief", "--exited")["exited"]


def test_a_tenant_cannot_pass_for_another_container(serve, host, cgroups):
    victim, tenant = new_id(), new_id()
    host.put(DOCKER, victim, docker("web"))
    own_jobs = {f"docker/{victim}": victim, "lxc/web": "web",
                "system.slice/a@1.service": "a@.service"}
    nested = {f"docker/{tenant}/{cgroup}": job for cgroup, job in own_jobs.items()}
    users = ["user.slice/user-1.slice/" + cgroup for cgroup in own_jobs]
    cgroups.make("docker/" + victim, *nested, *users)
    daemon = serve()
    assert daemon.one(cgroups.path(f"docker/{tenant}/lxc/web"))["job"] == tenant + "//web"

    host.put(DOCKER, tenant, docker("tenant"))
    named(daemon, "tenant")
    found = daemon.containers()
    for cgroup, job in nested.items():
        assert identity(found[cgroups.path(cgroup)]) == (None, "tenant//" + job, {})
    for cgroup in users:
        assert identity(found[cgroups.path(cgroup)]) == (None, cgroups.path(cgroup), {})

    host.put(DOCKER, tenant, docker(victim))
    wait_for(lambda: daemon.one(tenant)["name"] == victim)
    for selector in "web", "*web", victim:
        assert daemon.one(selector)["cgroup"] == cgroups.path("docker/" + victim)


def test_a_thousand_have_their_names_in_the_first_snapshot(serve, host, cgroups):
    names = {new_id(): f"n{i}" for i in range(1000)}
    host.put(PODMAN + "containers.json", "", [podman(name, i) for i, name in names.items()])
    cgroups.make(*("libpod-" + container_id for container_id in names))
    daemon = serve()
    assert {c["id"]: c["name"] for c in daemon.containers("--fields", "tasks").values()} == names


def test_a_daemon_that_is_not_root_reads_closed_files(serve, host, cgroups, folder):
    container_id = new_id()
    cgroups.make("libpod-" + container_id)
    host.put(PODMAN + "containers.json", container_id, [podman("web", "{id}")])
    for path in host.root.rglob("*"):
        path.chmod(0o700)
    os.chown(folder, NOBODY, NOBODY)

    granted = "+dac_read_search,+sys_admin"
    daemon = serve(wrapper=["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
                            "--inh-caps", granted, "--ambient-caps", granted])
    assert named(daemon, "web")["id"] == container_id


def test_the_reader_has_no_more_privileges_than_the_rest(serve):
    tasks = f"/proc/{serve(*ONLY_TICKS).process.pid}/task"
    privileges = []
    for task in os.listdir(tasks):
        with open(f"{tasks}/{task}/status", encoding="utf-8") as status:
            privileges.append([line for line in status if line.startswith(("Cap", "NoNewPrivs"))])
    assert len(privileges) == 2 and privileges[0] == privileges[1]


@pytest.fixture
def all_hierarchies(cleanup, cgroups):
    cleanup.callback(remove_everywhere, cgroups)


def test_runc(serve, host, cgroups, folder, cleanup, all_hierarchies):
    daemon = serve()
    container_id = new_id()
    runc = Runc(folder, cleanup)
    runc.run(container_id, host.root / f"run/{TASKS}/k8s.io/{container_id}",
             cgroups.path(IN_POD + container_id), CRI)
    web = named(daemon, WEB)
    assert identity(web) == (WEB, "shop/web/nginx", {**WEB_LABELS, **IMAGE})
    assert (web["id"], web["usage"]["tasks"]) == (container_id, 1)

    runc.remove(container_id)
    assert daemon.one(WEB, "--exited")["exited"]


def test_podman(serve, host, cgroups, folder, cleanup, all_hierarchies):
    daemon = serve()
    engine = Podman(folder, cleanup, host.root, cgroups.path("libpod_parent"))
    ids = {"web": engine.run("web"), "once": engine.run("once", "--rm")}
    for name, container_id in ids.items():
        found = named(daemon, name)
        assert (found["id"], found["runtime"]) == (container_id, "podman")
        assert found["labels"] == {"image": engine.IMAGE}

    engine.call("rename", "web", "website")
    assert named(daemon, "website")["id"] == ids["web"]


def test_containerd(serve, host, cgroups, folder, cleanup, all_hierarchies):
    daemon = serve()
    engine = Containerd(folder, cleanup, host.root)
    container_id = new_id()
    engine.run("k8s.io", container_id, cgroups.path(IN_POD + container_id), CRI)
    engine.run("default", "redis", cgroups.path("default/redis"), CRI)

    assert named(daemon, WEB)["id"] == container_id
    assert identity(named(daemon, "default/redis")) == ("default/redis", "default/redis", {})
