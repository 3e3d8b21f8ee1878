# SPDX-License-Identifier: MIT
"""The image of "make image", on a guest's node: as the chart's pod, and under Podman."""
import json
import platform
import re
import shutil

import pytest

import nodes
import tools
from charts import render
from harness import SOURCE
from hosts import fresh_debian, output_of
from images import Store
from sources import configured_clone
from uses import VERSION
from vm_guest import CAP_DAC_READ_SEARCH, CAP_PERFMON, CAP_SYS_ADMIN, MIB, Case

# The kubelet appends the node's name to a static pod's.
WEB, HOG = "shop/web-node/app", "batch/hog-node/app"


@pytest.fixture(scope="module")
def debian():
    """First the image's base, and then the node."""
    with fresh_debian() as root:
        yield root


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))
    yield store
    shutil.rmtree(store.folder)


@pytest.fixture(scope="module")
def archive(origin, debian, store, tmp_path_factory):
    tree = configured_clone(origin, tmp_path_factory.mktemp("clone") / "cgperfd")
    store.add("localhost/base", debian.top)
    store.run("make", "image", "BASE=localhost/base", cwd=tree)
    return tree / f"cgperfd-{VERSION}-image.tar"


def test_the_image_is_small_and_lists_its_packages(archive, store, tmp_path):
    container = store.run("buildah", "from", f"oci-archive:{archive}").strip()
    store.run("sh", "-c", 'cp -a "$(buildah mount "$0")/." "$1"', container, tmp_path)

    assert int(output_of("du", "-sb", tmp_path).split()[0]) < 48 * MIB
    for program in "cgperf", "cgperfd", "cgperf-events", "cgperf-profiled":
        assert store.run("buildah", "run", container, program, "--version") == \
            f"{program} {VERSION}\n"
    listed = {path.name for path in tmp_path.glob("var/lib/dpkg/status.d/*")}
    assert listed >= {"libc6", "libbpf1", "libpfm4"}
    assert listed < {path.parent.name for path in tmp_path.glob("usr/share/doc/*/copyright")}


def tenant(name, namespace, *steps):
    return nodes.static_pod(name, namespace, {"containers": [{
        "name": "app", "image": "localhost/tenant:1", "command": ["/workload", *steps],
        "resources": {"requests": {"cpu": "100m"}}, "securityContext": {"runAsUser": 1000}}]})


def write_pods(folder):
    # With no PMU, a probe needs other events than cycles and instructions.
    allowed = {"allow": {"probe": True, "profile": True}, "capabilities": ["BPF", "PERFMON"],
               "http": {"enabled": True},
               "settings": {"events": ["cpu-clock", "context-switches"], "cost": "cpu-clock",
                            "work": "context-switches"}}
    pods = {"defaults": nodes.static_pod_of(render({})["DaemonSet"]),
            "allowed": nodes.static_pod_of(render(allowed)["DaemonSet"]),
            "web": tenant("web", "shop", "pulse", "2000,6000"),
            "hog": tenant("hog", "batch", "spin", "6000000")}
    for name, pod in pods.items():
        (folder / f"{name}.json").write_text(json.dumps(pod))

    (folder / "account").mkdir()
    for name in "token", "ca.crt":
        (folder / "account" / name).write_text("unused")


@pytest.fixture(scope="module")
def console(archive, debian, store, workload, tmp_path_factory):
    if platform.machine() != "x86_64" or not shutil.which("qemu-system-x86_64"):
        pytest.skip("the guest runs this machine's programs, so it takes amd64 and qemu-system-x86")
    payload, work = debian.file("/payload"), tmp_path_factory.mktemp("node")
    payload.mkdir()
    for path in (tools.find("kubelet"), SOURCE / "tests/packages/node.sh",
                 SOURCE / "tests/vm/guest/lib.sh"):
        shutil.copy(path, payload)
    shutil.copy(archive, payload / "cgperfd.tar")
    write_pods(payload)
    manual = (SOURCE / "docs/kubernetes.md").read_text()
    (payload / "podman.sh").write_text(re.search(r"^    podman run (.*\\\n)*.*", manual, re.M)[0])

    # This image is also each pod's sandbox.
    for program in workload, "/bin/busybox":
        shutil.copy(program, work)
    store.add("localhost/tenant:1", work, "/busybox", "sleep", "inf")
    store.save("localhost/tenant:1", payload / "tenant.tar")

    nodes.make_node(debian)
    return nodes.boot(debian.top)


def worst_neighbour(container):
    """Leaves out the node's services, whose work takes long in an emulator."""
    return next(share.get("name") for share in container["runqueue"]["shares"]
                if share["cause"] == "NEIGHBOUR" and not share["id"].endswith(".service"))


def web_of(case):
    (web,) = (each for each in case.json("why")["containers"] if each.get("name") == WEB)
    return web


def incident_with_hog(victim):
    return next(each for each in victim["incidents"]
                if HOG in (suspect.get("name") for suspect in each.get("suspects", [])))


def test_the_default_pod_names_a_hog_by_its_pod(console):
    case = Case(console, "defaults")

    assert worst_neighbour(web_of(case)) == HOG
    assert incident_with_hog(web_of(case))["harm"] == "CPU_WAIT"
    assert case.json("status")["engine"] == "bpf"
    assert [each for each in case.json("status")["warnings"] if "(PMU)" not in each] == []
    assert [(each["ready"], each["restartCount"])
            for each in case.json("pod")["containerStatuses"]] == [(True, 0)] * 2


def test_the_default_pod_is_confined(console):
    case = Case(console, "defaults")

    for record, user, capabilities in ("daemon", 0, CAP_PERFMON | CAP_SYS_ADMIN), \
            ("sidecar", 65534, 0):
        process = case.pairs(record, ":")
        assert (int(process["Uid"].split()[0]), int(process["CapPrm"], 16)) == (user, capabilities)
        assert (process["Seccomp"], process["NoNewPrivs"]) == ("2", "1")
        assert process["AppArmor"].endswith("(enforce)")
    assert "its processes are outside this pid namespace" in case.text("profile")


def test_the_next_pod_has_the_history_and_needs_no_sys_admin(console):
    case = Case(console, "allowed")

    assert incident_with_hog(web_of(Case(console, "defaults")))["id"] in case.text("incidents")
    assert int(case.pairs("daemon", ":")["CapPrm"], 16) == CAP_PERFMON | CAP_DAC_READ_SEARCH
    assert re.search(f'^cgperf_container_info{{.*name="{HOG}"', case.text("metrics"), re.M)
    assert "cgperf_container_runqueue_neighbour_seconds_total{" in case.text("metrics")


def test_profile_and_probe_work_where_they_are_allowed(console):
    case = Case(console, "allowed")
    # The kubelet mixes standard error into the output.
    (suspect,) = json.loads(re.search("^{.*", case.text("probe"), re.M)[0])["suspects"]

    assert re.search(r";main;.*spin.* \d+$", case.text("profile"), re.M)
    assert suspect["id"] in case.text("incidents") and suspect["slowdown"] > 0


def test_the_manuals_command_for_podman_names_a_hog(console):
    (web,) = Case(console, "podman").json("why")["containers"]
    assert (web["name"], worst_neighbour(web)) == ("web", "hog")
