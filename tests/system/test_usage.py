# SPDX-License-Identifier: MIT
"""Usage comes in the same units on every layout. The guests cover the layouts this host lacks."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import MOUNTS, wait_for

MIB = 1 << 20
LOW_QUOTA_US = 2000  # A spinner reaches this even on a machine that is overloaded.


def need(path):
    if not path.exists():
        pytest.skip(f"this machine's cgroups have no {path.name}")
    return path


def set_quota(cgroups, name, quota_us):
    need(cgroups.file(name, "cpu", "cpu.cfs_quota_us", "cpu.max")).write_text(str(quota_us))


def set_memory_limit(cgroups, name, limit):
    need(cgroups.file(name, "memory", "memory.limit_in_bytes", "memory.max")).write_text(str(limit))


def cpu_stat(cgroups, name, file="cpu.stat"):
    lines = cgroups.file(name, "cpu", file, file).read_text().splitlines()
    values = {key: int(value) for key, value in map(str.split, lines)}
    return {**values, "throttled_ns": values.get("throttled_time", 0)
            + values.get("throttled_usec", 0) * 1000}


@pytest.fixture
def daemon(start, cgroups):
    cgroups.make_everywhere("a")
    return start("--interval", "100ms")


def test_cpu_time(daemon, cgroups, workload):
    workload(*cgroups.join_everywhere("a"), "spin", 500).finish()
    container = daemon.one(cgroups.path("a"), "--window", "10m")
    usage = container["usage"]
    assert usage["cpu_ns"] == pytest.approx(500e6, rel=0.05)
    assert usage["cpu_user_ns"] + usage["cpu_system_ns"] == pytest.approx(usage["cpu_ns"], rel=0.1)
    assert usage["cpu_user_ns"] > usage["cpu_system_ns"]
    assert container["cpus"] == pytest.approx(usage["cpu_ns"] / container["window_ns"], rel=0.05)


def test_quota_and_throttling(daemon, cgroups, workload):
    set_quota(cgroups, "a", LOW_QUOTA_US)
    workload(*cgroups.join_everywhere("a"), "spin", 20).finish()
    usage = daemon.one(cgroups.path("a"))["usage"]
    assert (usage["cpu_quota_ns"], usage["cpu_period_ns"]) == (2e6, 100e6)
    assert usage["cpu_periods"] >= usage["cpu_throttled_periods"] >= 3
    assert 100e6 < usage["cpu_throttled_ns"] < usage["cpu_periods"] * 100e6 * os.cpu_count()
    assert usage["cpu_throttled_above_ns"] == 0


def test_throttling_by_a_pods_quota(start, cgroups, workload):
    cgroups.make_everywhere("pod/a")
    set_quota(cgroups, "pod", LOW_QUOTA_US)
    daemon = start(match="pod/*")
    workload(*cgroups.join_everywhere("pod/a"), "spin", 20).finish()
    usage = daemon.one(cgroups.path("pod/a"))["usage"]
    assert usage["cpu_throttled_ns"] == 0 and usage["cpu_throttled_above_ns"] > 100e6
    assert usage["cpu_quota_ns"] == 2e6 and usage["inherited"]["cpu_quota_ns"] == 1


def set_limits(cgroups, name, quota_us, memory, tasks):
    set_quota(cgroups, name, quota_us)
    set_memory_limit(cgroups, name, memory)
    need(cgroups.file(name, "pids", "pids.max", "pids.max")).write_text(str(tasks))


def limits_of(daemon, cgroups, name="a"):
    """CPUs, memory and tasks."""
    usage = daemon.one(cgroups.path(name))["usage"]
    return ("cpu_quota_ns" in usage and usage["cpu_quota_ns"] / usage["cpu_period_ns"] or None,
            usage.get("memory_limit_bytes"), usage.get("tasks_limit"))


def stay_in(cgroups, workload, name):
    return workload(*cgroups.join_everywhere(name), "say", "in", "wait").expect("in")


@pytest.mark.parametrize("holder", ["container", "payload", "leaf", "ns", "libvirt/vcpu0"])
def test_limits_and_throttling_of_the_child_that_holds_the_tasks(daemon, cgroups, workload, holder):
    child = f"a/{holder}"
    cgroups.make_everywhere(child)
    set_limits(cgroups, child, LOW_QUOTA_US, 64 * MIB, 50)
    cgroups.file("a", "pids", "pids.max", "pids.max").write_text("1157")
    workload(*cgroups.join_everywhere(child), "spin", 15, "say", "done", "wait").expect("done")

    assert limits_of(daemon, cgroups) == (0.02, 64 * MIB, 50)
    usage = daemon.one(cgroups.path("a"))["usage"]
    kernels = cpu_stat(cgroups, child)
    assert usage["cpu_throttled_ns"] == kernels["throttled_ns"] > 0
    assert usage["cpu_throttled_periods"] == kernels["nr_throttled"] <= usage["cpu_periods"]
    assert not {"cpu_quota_ns", "memory_limit_bytes", "tasks_limit"} & set(
        usage.get("inherited", {}))

    cgroups.file("a", "pids", "pids.max", "pids.max").write_text("9")
    set_memory_limit(cgroups, "a", 32 * MIB)
    assert limits_of(daemon, cgroups) == (0.02, 32 * MIB, 9)


@pytest.fixture
def daemon_in_a_pod(start, cgroups):
    """It has a pid namespace of its own, from which cgroup v1 lists none of the test's tasks."""
    cgroups.make_everywhere("a")
    daemon = start("--interval", "100ms", wrapper=["unshare", "--pid", "--fork", "--mount-proc"])
    yield daemon
    pid = daemon.process.pid
    os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGTERM)
    assert daemon.process.wait(timeout=60) == 0, daemon.log()


@pytest.mark.parametrize("which", ["daemon", "daemon_in_a_pod"])
def test_only_children_that_hold_tasks_have_a_say_in_limits(request, cgroups, workload, which):
    daemon = request.getfixturevalue(which)
    for name in "one", "two", "empty", "free", "supervisor":
        cgroups.make_everywhere(f"a/{name}")
    set_limits(cgroups, "a/one", 20_000, 64 * MIB, 50)
    set_limits(cgroups, "a/empty", 10_000, 16 * MIB, 1)
    set_limits(cgroups, "a/two", 15_000, 32 * MIB, 7)
    cgroups.file("a/two", "cpu", "cpu.cfs_period_us", "cpu.max").write_text(
        "50000" if "cpu" in MOUNTS else "15000 50000")
    around = limits_of(daemon, cgroups)

    stay_in(cgroups, workload, "a/one")
    stay_in(cgroups, workload, "a/supervisor")
    assert limits_of(daemon, cgroups) == (0.2, 64 * MIB, 50)
    stay_in(cgroups, workload, "a/two")
    assert limits_of(daemon, cgroups) == (0.5, 96 * MIB, 57)
    free = stay_in(cgroups, workload, "a/free")
    assert limits_of(daemon, cgroups) == around
    if "memory" in MOUNTS:  # v2 has no tasks in a cgroup that hands down controllers.
        free.finish()
        stay_in(cgroups, workload, "a")
        assert limits_of(daemon, cgroups) == around


def test_a_child_that_one_hierarchy_lacks_is_its_parent_there(daemon_in_a_pod, cgroups, workload):
    if not {"memory", "pids"} <= set(MOUNTS):
        pytest.skip("needs cgroup v1")
    cgroups.make_everywhere("a/payload/unit")
    set_limits(cgroups, "a/payload", 20_000, 64 * MIB, 50)
    set_limits(cgroups, "a/payload/unit", 10_000, 32 * MIB, 7)
    stay_in(cgroups, workload, "a/payload/unit")
    procs = cgroups.file("a/payload/unit", "memory", "cgroup.procs", "cgroup.procs")
    (procs.parents[1] / procs.name).write_text(procs.read_text())
    procs.parent.rmdir()

    assert limits_of(daemon_in_a_pod, cgroups) == (0.1, 64 * MIB, 7)


def test_a_container_with_very_many_children_has_its_own_limits(daemon, cgroups, workload):
    names = [f"a/{i}" for i in range(300)]
    for name in names:
        cgroups.make_everywhere(name)
    set_limits(cgroups, "a", 50_000, 64 * MIB, 50)
    set_limits(cgroups, names[0], 10_000, 32 * MIB, 5)
    stay_in(cgroups, workload, names[0])
    assert limits_of(daemon, cgroups) == (0.5, 64 * MIB, 50)


def test_containers_within_containers_do_not_each_read_all_below(start, cgroups):
    def reads():
        return int(Path(f"/proc/{daemon.process.pid}/io").read_text().split()[5])

    def reads_for(path):
        before = reads()
        daemon.one(cgroups.path(path))
        return reads() - before

    chain = ["/".join(["lxc.payload.a"] * depth) for depth in (1, 2, 3)]
    for i in range(100):
        cgroups.make_everywhere(f"{chain[-1]}/{i}")
    daemon = start("--interval", "10s", "--history", "off", match=None)
    outer, nested, nested_twice = (min(reads_for(path) for _ in range(3)) for path in chain)
    assert min(outer, nested) > 400 and nested_twice < outer / 4


def test_limits_in_the_child_of_a_container_that_is_nested_twice(start, cgroups, workload):
    name = "lxc.payload.a/lxc.payload.b/lxc.payload.c"
    cgroups.make_everywhere(f"{name}/container")
    set_limits(cgroups, f"{name}/container", 20_000, 64 * MIB, 50)
    stay_in(cgroups, workload, f"{name}/container")
    assert limits_of(start(match=None), cgroups, name) == (0.2, 64 * MIB, 50)


def test_the_tightest_limit_above_is_given_with_its_level(start, cgroups):
    cgroups.make_everywhere("slice/pod/a")
    set_limits(cgroups, "slice", 90_000, 64 * MIB, 50)
    set_limits(cgroups, "slice/pod", 50_000, 128 * MIB, 20)
    cgroups.file("slice/pod/a", "pids", "pids.max", "pids.max").write_text("20")
    daemon = start(match="slice/pod/*")
    assert limits_of(daemon, cgroups, "slice/pod/a") == (0.5, 64 * MIB, 20)
    assert daemon.one(cgroups.path("slice/pod/a"))["usage"]["inherited"] == {
        "cpu_quota_ns": 1, "memory_limit_bytes": 2}


def test_quotas_at_two_levels_count_what_the_tasks_saw(daemon, cgroups, workload):
    cgroups.make_everywhere("a/container")
    for name in "a", "a/container":
        set_quota(cgroups, name, LOW_QUOTA_US)
    workload(*cgroups.join_everywhere("a/container"), "spin", 20).finish()

    throttled_ns = daemon.one(cgroups.path("a"))["usage"]["cpu_throttled_ns"]
    levels = [cpu_stat(cgroups, name)["throttled_ns"] for name in ("a", "a/container")]
    assert 0 < max(levels) <= throttled_ns <= sum(levels)
    if cgroups.file("a", "cpu", "cpu.stat.local", "cpu.stat.local").exists():
        seen_ns = cpu_stat(cgroups, "a/container", "cpu.stat.local")["throttled_ns"]
        assert throttled_ns == pytest.approx(max(seen_ns, *levels), rel=0.05)


def test_totals_keep_what_removed_children_had(daemon, cgroups, workload):
    def usage():
        return daemon.one(cgroups.path("a"))["usage"]

    if len(Path("/proc/swaps").read_text().splitlines()) > 1:
        pytest.skip("swap would save the worker")
    set_memory_limit(cgroups, "a", 16 * MIB)
    throttled_ns = 0
    for kills in 1, 2:
        cgroups.make_everywhere("a/pool/worker")
        set_quota(cgroups, "a/pool/worker", 10_000)
        workload(*cgroups.join_everywhere("a/pool/worker"), "spin", 30, "hold", 64).finish(
            -signal.SIGKILL)
        throttled_ns += cpu_stat(cgroups, "a/pool/worker")["throttled_ns"]
        for _ in "before", "after":
            assert usage()["memory_oom_kills"] == kills
            assert usage()["cpu_throttled_ns"] == pytest.approx(throttled_ns, abs=110e6)
            cgroups.remove("a/pool")


@pytest.mark.parametrize("engine", ["auto", "perf"])
def test_a_kill_in_a_child_that_is_removed_before_anyone_asks(start, cgroups, workload, engine):
    if len(Path("/proc/swaps").read_text().splitlines()) > 1:
        pytest.skip("swap would save the worker")
    for name in "a/main", "a/worker":
        cgroups.make_everywhere(name)
    set_memory_limit(cgroups, "a/worker", 16 * MIB)
    stay_in(cgroups, workload, "a/main")
    daemon = start("--interval", "100ms", "--history", "off", "--detect", "off",
                   "--engine", engine)
    workload(*cgroups.join_everywhere("a/worker"), "hold", 64).finish(-signal.SIGKILL)

    ticks = daemon.status()["ticks"]
    wait_for(lambda: daemon.status()["ticks"] > ticks + 1)
    cgroups.remove("a/worker")
    assert daemon.one(cgroups.path("a"))["usage"]["memory_oom_kills"] == 1


def test_the_working_set_leaves_out_inactive_file_pages(start, cgroups, workload, cleanup):
    target = Path(f"/var/tmp{cgroups.root}")
    if os.major(os.stat(target.parent).st_dev) == 0:
        pytest.skip("/var/tmp is not plainly on a block device")
    cleanup.callback(target.unlink, missing_ok=True)
    cgroups.make_everywhere("a")
    procs = need(cgroups.file("a", "memory", "memory.stat", "memory.stat")).parent / "cgroup.procs"
    subprocess.run(["sh", "-c", 'echo $$ >"$0"; head -c 64M /dev/zero >"$1"', procs, target],
                   check=True)
    workload(*cgroups.join_everywhere("a"), "hold", 32, "say", "held", "wait").expect("held")

    daemon = start()
    wait_for(lambda: daemon.one(cgroups.path("a"))["usage"]["memory_file_bytes"] >= 63 * MIB)
    snapshot = daemon.stat()
    usage, host = snapshot["containers"][0]["usage"], snapshot["host"]["usage"]
    assert usage["memory_bytes"] == pytest.approx(98 * MIB, abs=3 * MIB)
    assert usage["memory_working_set_bytes"] == pytest.approx(34 * MIB, abs=3 * MIB)
    assert host["memory_anon_bytes"] < host["memory_working_set_bytes"] < host["memory_bytes"]

    wait_for(lambda: "newest_ns" in daemon.status()["history"])
    stored = daemon.one(cgroups.path("a"), "--at", "now", "--fields", "memory")["usage"]
    assert stored["memory_working_set_bytes"] == pytest.approx(34 * MIB, abs=3 * MIB)


def test_a_weight_is_lowered_only_by_a_best_effort_ancestor(start, cgroups):
    def set_weight(name, weight):
        file = need(cgroups.file(name, "cpu", "cpu.shares", "cpu.weight"))
        file.write_text(str(weight if file.name == "cpu.weight" else weight * 1024 // 100))

    def weight():
        return daemon.one(cgroups.path("pod/a"))["usage"]["cpu_weight"]

    cgroups.make_everywhere("pod/a")
    daemon = start(match="pod/*")
    for pods, own, expected in (100, 100, 100), (200, 400, 400), (50, 400, 50), (50, 25, 25):
        set_weight("pod", pods)
        set_weight("pod/a", own)
        assert weight() == expected
    need(cgroups.file("pod", "cpu", "cpu.idle", "cpu.idle")).write_text("1")
    assert weight() == 1


def test_memory_and_tasks(daemon, cgroups, workload):
    need(cgroups.file("a", "pids", "pids.max", "pids.max"))
    usage = daemon.one(cgroups.path("a"))["usage"]
    assert "memory_limit_bytes" not in usage and "tasks_limit" not in usage
    assert usage["missing"]["tasks_limit"] == "UNLIMITED"

    set_memory_limit(cgroups, "a", 256 * MIB)
    cgroups.file("a", "pids", "pids.max", "pids.max").write_text("7")
    for _ in range(2):
        workload(*cgroups.join_everywhere("a"), "hold", 32, "say", "held", "wait").expect("held")

    wait_for(lambda: daemon.one(cgroups.path("a"))["usage"]["memory_anon_bytes"] >= 63 * MIB)
    usage = daemon.one(cgroups.path("a"))["usage"]
    assert usage["memory_anon_bytes"] < 66 * MIB and 64 * MIB <= usage["memory_bytes"] < 72 * MIB
    assert usage["memory_file_bytes"] < 2 * MIB
    assert (usage["memory_limit_bytes"], usage["memory_oom_kills"]) == (256 * MIB, 0)
    assert (usage["tasks"], usage["tasks_limit"]) == (2, 7)


def test_the_ancestor_that_is_at_its_limit_on_memory(start, cgroups, workload):
    def levels_up():
        return daemon.one(cgroups.path("slice/pod/a"))["usage"]["memory_full_ancestor"]

    cgroups.make_everywhere("slice/pod/a")
    set_memory_limit(cgroups, "slice", 256 * MIB)
    daemon = start(match="slice/pod/*")
    workload(*cgroups.join_everywhere("slice/pod/a"), "hold", 128, "say", "in", "wait").expect("in")
    assert levels_up() == 0
    set_memory_limit(cgroups, "slice", 138 * MIB)
    assert levels_up() == 2
    set_memory_limit(cgroups, "slice/pod", 138 * MIB)
    assert levels_up() == 1


def test_io_is_right_or_absent_but_never_a_false_zero(daemon, cgroups, workload, cleanup):
    target = Path(f"/var/tmp{cgroups.root}")
    if os.major(os.stat(target.parent).st_dev) == 0:
        pytest.skip("/var/tmp is not plainly on a block device")
    cleanup.callback(target.unlink, missing_ok=True)
    before = daemon.stat()["host"]["usage"]
    workload(*cgroups.join_everywhere("a"), "write", target).finish()

    snapshot = daemon.stat()
    usage, host = snapshot["containers"][0]["usage"], snapshot["host"]["usage"]
    assert host["io_write_bytes"] - before["io_write_bytes"] >= 64 * MIB
    if "io" in usage["missing"]:
        assert usage["missing"]["io"] in ("NOT_COUNTED", "NO_CONTROLLER")
        assert not any(field.startswith("io_") and "_ns" not in field for field in usage)
    else:
        assert usage["io_write_bytes"] == pytest.approx(64 * MIB, rel=0.02)
        assert usage["io_write_ops"] >= 64
        disk = usage["io_devices"][0]
        assert disk["write_bytes"] == pytest.approx(64 * MIB, rel=0.02) and "io_limits" not in usage
        cgroups.file("a", "blkio", "blkio.throttle.write_iops_device", "io.max").write_text(
            f"{disk['major']}:{disk['minor']} {'' if 'blkio' in MOUNTS else 'wiops='}500")
        assert daemon.one(cgroups.path("a"))["usage"]["io_limits"] == [
            {"major": disk["major"], "minor": disk["minor"], "write_ops": 500}]
        cgroups.remove("a")
        wait_for(lambda: not daemon.containers())
        assert daemon.one(cgroups.path("a"), "--exited")["usage"]["io_devices"][0] == disk


def test_pressure(daemon, cgroups, workload):
    if "v2" not in MOUNTS or not os.path.exists("/proc/pressure/cpu"):
        pytest.skip("needs cgroup v2 and pressure accounting")
    cpu = min(os.sched_getaffinity(0))
    jobs = [workload("pin", cpu, *cgroups.join_everywhere("a"), "say", "in", "wait", "spin", 300)
            .expect("in") for _ in range(2)]
    for job in [job.resume() for job in jobs]:
        job.finish()

    kernels = Path(cgroups.folder("a", MOUNTS["v2"]), "cpu.pressure").read_text()
    usage = daemon.one(cgroups.path("a"))["usage"]
    assert usage["cpu_wait_ns"] > 100e6
    assert usage["cpu_wait_ns"] == pytest.approx(
        int(kernels.split("total=")[1].split()[0]) * 1000, rel=0.01)


def test_the_last_record_of_a_container_killed_for_memory(daemon, cgroups, workload):
    if len(Path("/proc/swaps").read_text().splitlines()) > 1:
        need(cgroups.file("a", "memory", "memory.swappiness", "memory.swap.max")).write_text("0")
    set_memory_limit(cgroups, "a", 16 * MIB)
    workload(*cgroups.join_everywhere("a"), "hold", 64).finish(-signal.SIGKILL)

    # Neither a tick nor this request reads memory: the daemon must have seen the cgroup empty.
    ticks = daemon.status()["ticks"]
    wait_for(lambda: daemon.status()["ticks"] > ticks + 1)
    with daemon.paused():
        cgroups.remove("a")

    assert not daemon.containers()
    last = daemon.one(cgroups.path("a"), "--exited")
    assert last["exited"] and last["usage"]["memory_oom_kills"] == 1 and last["usage"]["cpu_ns"] > 0
    for gauge in ("memory_bytes", "memory_limit_bytes", "tasks"):
        assert gauge not in last["usage"] and last["usage"]["missing"][gauge] == "REMOVED"


def test_usage_from_an_earlier_emptying_is_not_passed_off_as_the_last(daemon, cgroups, workload):
    workload(*cgroups.join_everywhere("a"), "spin", 50).finish()
    ticks = daemon.status()["ticks"]
    wait_for(lambda: daemon.status()["ticks"] > ticks + 1)
    with daemon.paused():
        workload(*cgroups.join_everywhere("a"), "spin", 200).finish()
        cgroups.remove("a")

    last = daemon.one(cgroups.path("a"), "--exited")
    assert last["usage"].pop("cpu_ns") == pytest.approx(250e6, rel=0.1)
    assert set(last["usage"].pop("missing").values()) == {"REMOVED"} and not last["usage"]
    assert last["cpus"] > 0


def test_the_last_record_is_of_the_last_emptying_however_brief(daemon, cgroups, workload):
    for _ in range(2):
        with daemon.paused():
            workload(*cgroups.join_everywhere("a"), "spin", 1).finish()
        ticks = daemon.status()["ticks"]
        wait_for(lambda: daemon.status()["ticks"] > ticks + 1)
    with daemon.paused():
        cgroups.remove("a")
    assert daemon.one(cgroups.path("a"), "--exited")["usage"]["cpu_ns"] >= 2e6


def test_the_host(daemon, workload):
    before = daemon.stat()["host"]
    workload("spin", 300).finish()
    host = daemon.stat()["host"]
    assert host["usage"]["cpu_ns"] - before["usage"]["cpu_ns"] >= 200e6
    assert host["usage"]["memory_limit_bytes"] == (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    assert 0 < host["usage"]["memory_anon_bytes"] < host["usage"]["memory_bytes"]
    assert host["usage"]["tasks"] > 2 and "id" not in host and "cgroup" not in host


@pytest.mark.parametrize("field, prefixes", [
    ("memory", ("memory_",)), ("tasks", ("tasks",)),
    ("io", ("io_read", "io_write", "io_devices", "io_limits")),
    ("cpu", ("cpu_",)), ("pressure", ("cpu_wait", "cpu_stall", "memory_", "io_wait", "io_stall")),
])
def test_a_request_gets_only_its_fields(daemon, cgroups, field, prefixes):
    snapshot = daemon.stat("--fields", field)
    for container in (snapshot["host"], *snapshot["containers"]):
        usage = container["usage"]
        names = {*usage, *usage.get("missing", {}), *usage.get("inherited", {})} - {
            "missing", "inherited", field}
        assert usage and all(name.startswith(prefixes) for name in names)
        assert "counters" not in container and ("cpus" in container) == (field == "cpu")
    assert "usage" not in daemon.one(cgroups.path("a"), "--fields", "counters")
