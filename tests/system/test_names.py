"""Names, jobs and labels, from the runtimes' files below --host-root."""
import json
import os
import re
import time
import uuid
from pathlib import Path

import pytest

from harness import ONLY_TICKS, wait_for
from runtimes import Containerd, Podman, Runc, remove_everywhere

POD = "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9"
IN_POD = f"kubepods/burstable/pod{POD}/"
NOBODY = 65534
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
        """A document; without one, a folder if the name ends in a slash, or else a link."""
        path = self.path(name, container_id)
        if content is not None:
            path.write_text(json.dumps(content).replace("{id}", container_id))
        elif name.endswith("/"):
            path.mkdir()
        else:
            path.symlink_to(f"/var/log/pods/shop_web-7d4b9c-x2x9z_{POD}/nginx/0.log")


@pytest.fixture
def host(folder):
    return Host(folder / "host")


@pytest.fixture
def serve(start, host):
    return lambda *arguments, **options: start("--host-root", host.root, "--log-level", "debug",
                                               *arguments, match=None, **options)


def named(daemon, name, *arguments):
    """The one container of that name, once there is one."""
    wait_for(lambda: daemon.cgperf("stat", name, *arguments).returncode == 0)
    return daemon.one(name, *arguments)


def identity(container):
    return container.get("name"), container.get("job"), container.get("labels", {})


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


def test_paths_alone_give_names(serve, cgroups):
    expected = {
        "system.slice/system-getty.slice/getty@tty1.service": ("getty@tty1.service",
                                                               "getty@.service"),
        "lxc.payload.box": ("box", "box"),
        "machine.slice/machine-qemu\\x2d1\\x2dvm.scope": ("qemu-1-vm", "qemu-vm"),
        f"nomad.slice/share.slice/{POD}.web.scope": ("web-0a1b2c3d", "web"),
        "slurm/uid_1000/job_17": ("job_17", "job_17"),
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
