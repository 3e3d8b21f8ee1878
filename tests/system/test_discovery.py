# SPDX-License-Identifier: MIT
"""Containers are found, named and forgotten as their cgroups come and go."""
import os
import uuid

import pytest

from harness import ALL_MOUNTS, COUNTING, MOUNTS, ONLY_TICKS, counter, faults, wait_for

POD = "0a1b2c3d-1111-2222-3333-444455556666"
POD_SLICE = ("kubepods.slice/kubepods-burstable.slice/"
             f"kubepods-burstable-pod{POD.replace('-', '_')}.slice")

# The id stands in for {hex}, {uuid} or {name}.
LAYOUTS = [
    ("docker", "docker/{hex}"),
    ("docker", "system.slice/docker-{hex}.scope"),
    ("containerd", POD_SLICE + "/cri-containerd-{hex}.scope"),
    ("containerd", "system.slice/nerdctl-{hex}.scope"),
    ("containerd", "kubepods-besteffort-pod1.slice:cri-containerd:{hex}"),
    ("crio", POD_SLICE + "/crio-{hex}.scope"),
    ("crio", f"kubepods/pod{POD}/crio-{{hex}}"),
    ("kubernetes", f"kubepods/pod{POD}/{{hex}}"),
    ("kubernetes", f"kubepods/besteffort/pod{POD}/{{hex}}"),
    ("podman", "machine.slice/libpod-{hex}.scope"),
    ("podman", "libpod_parent/libpod-{hex}"),
    ("podman", "libpod-payload-{hex}"),
    ("mesos", "mesos/{uuid}"),
    ("lxc", "lxc.payload.{name}"),
    ("lxc", "lxc/{name}"),
    ("machine", "machine.slice/systemd-nspawn@{name}.service"),
    ("machine", "machine.slice/machine-{name}.scope"),
    ("nomad", "nomad.slice/share.slice/{task}.scope"),
    ("slurm", "system.slice/node1_slurmstepd.scope/job_{number}"),
    ("slurm", "slurm/uid_1000/job_{number}"),
    ("slurm", "slurm_node1/uid_1000/job_{number}"),
    ("slurm", "system.slice/slurmstepd.scope/{sluid}"),
    ("ecs", "ecs/cluster/0123abcd/{hex}"),
    ("systemd", "system.slice/system-getty.slice/{unit}"),
]
NO_CONTAINERS = [
    "machine.slice/libpod-conmon-{hex}.scope", POD_SLICE + "/crio-conmon-{hex}.scope",
    "libpod_parent/conmon", "mesos/agent", "lxc.monitor.{name}", "system.slice/tmp.mount",
    "system.slice/ssh.socket", "docker/buildkit", "init.scope",
    "system.slice/slurmstepd.scope/system", "batch/{hex}",
]


def hex_id():
    return uuid.uuid4().hex + uuid.uuid4().hex


def fill(layout):
    """Returns a cgroup of that layout, and its container's id."""
    ids = {"hex": hex_id(), "uuid": str(uuid.uuid4()), "name": "n" + uuid.uuid4().hex,
           "task": f"{uuid.uuid4()}.web", "number": str(uuid.uuid4().int % 10**12),
           "unit": f"getty@{uuid.uuid4().hex}.service", "sluid": "s5K1KKYAYG5D00"}
    return layout.format(**ids), next((ids[k] for k in ids if f"{{{k}}}" in layout), None)


@pytest.mark.parametrize("when", ["before", "after"])
def test_every_layout_is_found_with_no_configuration(start, cgroups, when):
    daemon = start(match=None) if when == "after" else None
    expected = {}
    for runtime, layout in LAYOUTS:
        name, container_id = fill(layout)
        cgroups.make(f"{name}/leaf")
        expected[cgroups.path(name)] = (container_id, runtime, os.stat(cgroups.folder(name)).st_ino)
    cgroups.make(*(fill(layout)[0] for layout in NO_CONTAINERS))

    found = (daemon or start(match=None)).containers()
    assert {path: (c["id"], c["runtime"], c["cgroup_id"]) for path, c in found.items()} == expected
    assert not any("parent" in container for container in found.values())


def test_containerd_tasks_are_known_by_their_bundles(start, cgroups, folder):
    (folder / "run/containerd/io.containerd.runtime.v2.task/default/web").mkdir(parents=True)
    daemon = start("--host-root", str(folder), match=None)
    cgroups.make("default/web", "default/other")
    assert [(c["id"], c["runtime"]) for c in daemon.stat()["containers"]] == [("web", "containerd")]

    (folder / "run/containerd/io.containerd.runtime.v2.task/default/other").mkdir()
    wait_for(lambda: cgroups.path("default/other") in daemon.containers())


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("service", ["containerd", "k3s"])
def test_pods_in_containerds_service_stand_alone(start, cgroups, workload, engine, service, when):
    ids = hex_id(), hex_id(), hex_id()
    pod = f"kubepods-burstable-pod{POD.replace('-', '_')}.slice"
    services = [f"system.slice/{service}.service", f"lxc/tenant/system.slice/{service}.service",
                "system.slice/other.service"]
    own, *tenants = (f"{above}/{pod}:cri-containerd:{i}" for above, i in zip(services, ids))
    cgroups.make(*services)
    daemon = start("--engine", engine, match=None) if when == "after" else None
    cgroups.make(own, *tenants)
    daemon = daemon or start("--engine", engine, match=None)
    daemon.stat()
    workload("join", cgroups.folder(own), "faults", 20_000).finish()

    hosts = daemon.one("qos=burstable")
    assert (hosts["id"], hosts.get("parent"), hosts.get("tenant")) == (ids[0], None, None)
    found = daemon.containers()
    assert sum(map(faults, found.values())) == pytest.approx(20_000, rel=0.01)
    assert cgroups.path(services[0]) not in found
    for path in map(cgroups.path, tenants):
        assert found[path]["id"] == path and "parent" in found[path]


def test_a_glob_outside_the_root_is_pointed_out(start):
    assert "match = /jobs/* fits nothing below" in start("--match", "/jobs/*").log()


def test_a_container_lives_as_long_as_its_directory_that_counts(start, cgroups, workload, engine):
    if "pids" not in MOUNTS:
        pytest.skip("needs several hierarchies")
    cgroups.make("a", mounts=ALL_MOUNTS)
    daemon = start("--engine", engine)
    workload("join", cgroups.folder("a"), "faults", 20_000).finish()
    before = daemon.one(cgroups.path("a"))

    os.rmdir(cgroups.folder("a", MOUNTS["pids"]))
    daemon.stat()
    os.mkdir(cgroups.folder("a", MOUNTS["pids"]))
    after = daemon.one(cgroups.path("a"), "--exited")
    assert (after["since_ns"], faults(after)) == (before["since_ns"], faults(before))
    assert after["usage"]["tasks"] == 0

    os.rmdir(cgroups.folder("a"))
    last = daemon.one(cgroups.path("a"), "--exited")
    assert last["exited"] and faults(last) == faults(before)
    os.mkdir(cgroups.folder("a"))
    assert faults(daemon.one(cgroups.path("a"))) == 0


def test_pods_give_labels(start, cgroups):
    inside, outside = f"{POD_SLICE}/crio-{hex_id()}.scope", f"docker/{hex_id()}"
    cgroups.make(inside, outside)
    daemon = start(match=None)
    assert daemon.one("qos=burstable")["labels"] == {"pod_uid": POD, "qos": "burstable"}
    assert daemon.one(f"pod_uid={POD}")["cgroup"] == cgroups.path(inside)


def test_a_tenant_cannot_pass_for_another_container(start, cgroups):
    victim, tenant = hex_id(), hex_id()
    nested = f"docker/{tenant}/kubepods/pod{POD}/{victim}"
    rootless = f"user.slice/user-1000.slice/user@1000.service/user.slice/libpod-{victim}.scope"
    daemon = start(match=None)
    cgroups.make(nested, rootless)
    daemon.stat()
    cgroups.make(f"docker/{victim}")

    found = daemon.containers()
    assert daemon.one(victim)["cgroup"] == cgroups.path(f"docker/{victim}")
    assert found[cgroups.path(nested)]["parent"] == tenant
    for name, runtime in ((nested, "kubernetes"), (rootless, "podman")):
        container = found[cgroups.path(name)]
        assert (container["id"], container["runtime"]) == (cgroups.path(name), runtime)
        assert "labels" not in container


def test_live_ids_are_unique(start, cgroups):
    cgroups.make("lxc/web")
    daemon = start(match=None)
    cgroups.make("machine-web.scope")
    assert {c["id"] for c in daemon.stat()["containers"]} == {
        "web", cgroups.path("machine-web.scope")}


def test_match_takes_whole_paths_and_stars_stop_at_slashes(start, cgroups):
    cgroups.make("jobs/a/below", "jobs/b", "jobs-old/c", "other/jobs/d")
    found = start(match="jobs/*").containers()
    assert set(found) == {cgroups.path("jobs/a"), cgroups.path("jobs/b")}
    assert all(c["id"] == path and "runtime" not in c for path, c in found.items())


def test_root_hides_all_else(start, cgroups):
    cgroups.make("in/docker/" + hex_id(), "inner/docker/" + hex_id())
    daemon = start("--root", cgroups.path("in"), match=None)
    (path,) = daemon.containers()
    assert path.startswith(cgroups.path("in/"))

    cgroups.remove("in")
    assert not daemon.containers()
    cgroups.make("in/lxc/again")
    assert daemon.one("again")["runtime"] == "lxc"


def test_a_name_that_is_used_again_starts_over(start, cgroups, workload, engine):
    cgroups.make("a")
    daemon = start("--engine", engine)
    workload("join", cgroups.folder("a"), "faults", 20_000).finish()
    first = daemon.one(cgroups.path("a"))
    with daemon.paused():
        cgroups.remove("a")
        cgroups.make("a")

    second = daemon.one(cgroups.path("a"))
    assert second["cgroup_id"] == os.stat(cgroups.folder("a")).st_ino != first["cgroup_id"]
    assert second["since_ns"] > first["since_ns"]
    assert (faults(second), counter(second)["delta"]) == (0, 0)

    both = daemon.stat("--exited", cgroups.path("a"))["containers"]
    assert [(c.get("exited", False), faults(c)) for c in both] == [
        (False, 0), (True, faults(first))]


def test_names_may_hold_any_byte(start, cgroups, connect):
    shown = {b"sp ace\ttab": "sp ace%09tab", b"\xff\xfe": "%FF%FE", b"100%FF": "100%25FF",
             "käse-日本".encode(): "käse-日本", b'"quo\\te"': '"quo\\te"', b"\x1b[2J": "%1B[2J",
             b"a\\x2db": "a\\x2db", b"[x]": "[x]"}
    cgroups.make(*map(os.fsdecode, shown))
    daemon = start()
    expected = {cgroups.path(name) for name in shown.values()}

    assert set(daemon.containers()) == expected
    assert {c.id for c in connect(daemon).snapshot().snapshot.containers} == expected
    assert "\x1b" not in daemon.cgperf("stat").stdout
    for raw, name in shown.items():
        for selector in (name, os.fsdecode(raw)):
            container = daemon.one(cgroups.path(selector))
            assert container["id"] == cgroups.path(name) and faults(container) == 0


def test_a_cgroup_outside_the_counting_hierarchy_has_usage_only(start, cgroups, workload, engine):
    if MOUNTS.get("cpuacct", COUNTING) == COUNTING:
        pytest.skip("needs cpuacct as a v1 controller")
    cgroups.make("a")
    cgroups.make("a/only", mounts=[MOUNTS["cpuacct"]])
    daemon = start("--engine", engine, "--match", cgroups.path("a/*"))
    workload("join", cgroups.folder("a"), "join", cgroups.folder("a/only", MOUNTS["cpuacct"]),
             "faults", 10_000, "spin", 50).finish()

    only = daemon.one(cgroups.path("a/only"))
    assert counter(only) == {"event": "page-faults", "missing": "NO_CGROUP"}
    assert only["usage"]["cpu_ns"] >= 50e6

    cgroups.make("a/only")
    assert faults(daemon.one(cgroups.path("a/only"))) == 0


def test_a_renamed_v1_cgroup_is_followed(start, cgroups):
    if "pids" not in MOUNTS:
        pytest.skip("only v1 can rename a cgroup")
    cgroups.make("old/x", mounts=[MOUNTS["pids"]])
    daemon = start(match="*/*")
    os.rename(cgroups.folder("old", MOUNTS["pids"]), cgroups.folder("new", MOUNTS["pids"]))
    assert set(daemon.containers()) == {cgroups.path("new/x")}
    cgroups.make("new/y", mounts=[MOUNTS["pids"]])
    assert set(daemon.containers()) == {cgroups.path("new/x"), cgroups.path("new/y")}


def test_cgroups_may_go_while_they_are_read(start, cgroups, workload, connect, engine):
    cgroups.make("steady")
    daemon = start("--engine", engine, "--interval", "10ms", *ONLY_TICKS)
    client = connect(daemon)

    def holdings():
        status = client.status()
        return status.containers, status.watches, status.map_entries, status.counter_descriptors

    def files():
        """At any moment, a few may be open only to be read."""
        return sum(not link.startswith("socket:") for link in daemon.descriptors())

    before, files_before, logged = holdings(), files(), daemon.log()
    steady = workload("join", cgroups.folder("steady"), "faults", 200_000)
    for batch in range(11):
        names = [f"c{batch}-{i}" for i in range(100)]
        cgroups.make(*names, mounts=[m for m in ALL_MOUNTS if m != MOUNTS.get("memory")])
        assert len(client.snapshot().snapshot.containers) == 101

        # The next snapshot is being read while its cgroups go.
        client.send(client.pb.Request(snapshot=client.pb.SnapshotRequest()))
        for name in names:
            cgroups.remove(name)
        for container in client.receive().snapshot.containers:
            reasons = {reason.value for reason in container.usage.missing}
            assert client.pb.READ_FAILED not in reasons
    steady.finish()

    wait_for(lambda: holdings() == before and files() <= files_before)
    assert faults(daemon.one(cgroups.path("steady"))) == pytest.approx(200_000, rel=0.01)
    assert len(daemon.stat("--exited", "--fields", "tasks")["containers"]) == 1 + 1024
    assert daemon.log() == logged


@pytest.mark.parametrize("end", ["idle", "removed"])
def test_only_a_busy_container_has_files_open(start, cgroups, workload, end):
    cgroups.make("busy", "quiet")
    daemon = start("--interval", "50ms", "--detect-interval", "1s" if end == "idle" else "3s")

    def files_of(name):
        return [link for link in daemon.descriptors() if f"{cgroups.path(name)}/" in link]

    busy = workload("join", cgroups.folder("busy"), "spin", 60_000)
    wait_for(lambda: files_of("busy"))
    first_ns = daemon.one(cgroups.path("busy"))["usage"]["cpu_ns"]
    wait_for(lambda: daemon.one(cgroups.path("busy"))["usage"]["cpu_ns"] > first_ns)
    wait_for(lambda: not files_of("quiet"))

    busy.stop()
    if end == "removed":
        cgroups.remove("busy")
    wait_for(lambda: not files_of("busy"))


def test_at_the_limits_of_the_map_and_the_table_and_past_them(start, cgroups, bpf):
    limit = 16_384
    cgroups.make("tenant/lxc/a", "tenant/lxc/b")
    daemon = start("--engine", bpf)

    def says(words):
        return words in str(daemon.status().get("warnings"))

    with daemon.paused():
        cgroups.make(*(f"c{i}" for i in range(limit - 3)))
    listed = daemon.containers("--fields", "counters")
    assert len(listed) == limit and all(faults(c) == 0 for c in listed.values())
    wait_for(lambda: says("BPF map"))
    assert not says("the limit is")

    # A tenant's are evicted, and then there is no more room.
    cgroups.make("late1", "late2", "late3")
    assert set(daemon.containers(cgroups.path("late*"))) == {
        cgroups.path("late1"), cgroups.path("late2")}
    assert daemon.cgperf("stat", cgroups.path("tenant/lxc/*")).returncode == 1
    assert says("the limit is 16384") and daemon.status()["containers"] == limit

    for i in range(3):
        cgroups.remove(f"c{i}")
    wait_for(lambda: not says("the limit is"))
    assert daemon.status()["containers"] == limit
