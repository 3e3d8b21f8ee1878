# SPDX-License-Identifier: MIT
"""The units as make install leaves them, under a real systemd."""

import json
import re

import pytest
from pytest import approx

from vm_guest import CAP_DAC_READ_SEARCH, CAP_PERFMON, CAP_SYS_ADMIN, Boot, totals

pytestmark = pytest.mark.usefixtures("guests")

CAP_IPC_LOCK = 1 << 14
CAP_SYS_PTRACE = 1 << 19
CAP_SYSLOG = 1 << 34

EVERYWHERE = "podman_container containerd_task killed"
BOOTS = {
    "v2": Boot(f"unit.sh clients hotplug reload {EVERYWHERE} watchdog hung journal outputs "
               "handover profile_service bad_settings", systemd_on="v2", smp=2),
    "v1": Boot(f"unit.sh {EVERYWHERE}", systemd_on="v1"),
    "hybrid": Boot(f"unit.sh {EVERYWHERE}", systemd_on="hybrid"),
}

only_on_v2 = pytest.mark.parametrize("layout", ["v2"])


@pytest.fixture(params=BOOTS)
def layout(request):
    return request.param


@pytest.fixture
def case(layout):
    return BOOTS[layout].case


def test_starts_through_its_socket(case, layout):
    install = case("install")
    status = install.json("status")

    assert install.text("socket") == "660 root cgperf"
    assert install.pairs("before", "=")["ActiveState"] == "inactive"
    assert install.pairs("after", "=")["ActiveState"] == "active"
    assert install.pairs("after", "=")["MainPID"] == str(status["pid"])
    assert (status["engine"], status["cgroup_layout"]) == ("bpf", layout)
    assert [text for text in status["warnings"] if not text.startswith("cache-")] == []


def test_runs_confined_as_its_own_user(case):
    process = case("install").pairs("process", ":")

    assert case("install").text("user") == "cgperfd"
    assert "0" not in process["Uid"].split()
    assert int(process["CapPrm"], 16) == CAP_DAC_READ_SEARCH | CAP_PERFMON | CAP_SYS_ADMIN
    assert int(process["CapAmb"], 16) == 0
    assert (process["NoNewPrivs"], process["Seccomp"]) == ("1", "2")


def test_filter_passes_counting_but_no_way_out(case):
    allowed = set(case("install").text("system_calls").split())

    assert {"bpf", "perf_event_open"} <= allowed
    assert not allowed & {"mount", "umount2", "fsopen", "fsmount", "move_mount", "open_tree",
                          "pivot_root", "setns", "unshare", "open_by_handle_at"}


@only_on_v2
def test_only_the_group_may_connect(case):
    assert case("clients").json("member")["engine"] == "bpf"
    assert "Permission denied" in case("clients").text("stranger")


@only_on_v2
def test_hears_of_cpus_in_its_sandbox(case):
    before, after = case("hotplug").json("before"), case("hotplug").json("after")

    assert (before["counted_cpus"], after["counted_cpus"]) == ("0-1", "0")
    assert before["ticks"] == after["ticks"]


@only_on_v2
def test_reloads_and_refuses_wrong_settings(case):
    reload = case("reload")

    assert reload.json("good")["interval_ns"] == reload.json("bad")["interval_ns"] == 2 * 10**9
    assert "failed with" in reload.text("refusal")
    assert reload.pairs("after", "=")["MainPID"] == reload.pairs("before", "=")["MainPID"]


def test_counts_a_podman_container(case):
    podman = case("podman_container")
    (container,) = podman.containers("after").values()

    assert (container["runtime"], container["id"]) == ("podman", podman.text("id"))
    assert (container["name"], container["cpi"]) == ("web", approx(2, rel=0.01))
    # The runtime's own work, in the container's cgroup, comes on top.
    assert 200e6 <= totals(container)["instructions"] <= 400e6
    assert container["usage"]["tasks"] == 1
    assert container["usage"]["memory_bytes"] > 0


def test_sees_into_the_private_folders_of_containerd(case):
    containers = case("containerd_task").containers("after")

    assert containers["/tenant/task"]["runtime"] == "containerd"


@only_on_v2
def test_serves_process_trees_and_metrics(case):
    (tree,) = case("outputs").json("tree")["containers"]
    cycles, instructions = (
        float(re.search(rf'^cgperf_host_events_total{{event="{event}"}} (\S+)$',
                        case("outputs").text("metrics"), re.M)[1])
        for event in ("cycles", "instructions"))

    assert tree["usage"]["tasks"] > 3 and tree["usage"]["cpu_ns"] > 0
    assert cycles >= instructions > 0


@only_on_v2
def test_saves_norms_in_its_state_directory(case):
    assert case("outputs").text("state").splitlines() == ["700 cgperfd", "600 cgperfd"]


@only_on_v2
def test_outlives_its_watchdog(case):
    watchdog = case("watchdog")

    assert watchdog.pairs("before", "=")["WatchdogUSec"] == "30s"
    assert watchdog.pairs("after", "=") == watchdog.pairs("before", "=")


@pytest.mark.parametrize("layout, name", [*((each, "killed") for each in BOOTS), ("v2", "hung")])
def test_returns_by_itself(case, name):
    before, after = case(name).pairs("before", "="), case(name).pairs("after", "=")

    assert int(after["NRestarts"]) == int(before["NRestarts"]) + 1
    assert case(name).json("snapshot")["engine"] == "bpf"
    ids = [each["id"] for each in case(name).containers("snapshot").values()]
    assert case("podman_container").text("id") in ids


@only_on_v2
def test_a_restart_or_a_kill_leaves_no_gap_and_a_stop_leaves_nothing(case):
    handover = case("handover")
    before = handover.containers("first")["/kept/a"]

    for n, name in enumerate(("restarted", "killed"), 1):
        after = handover.containers(name)["/kept/a"]
        assert after["since_ns"] == before["since_ns"]
        grown = totals(after)["instructions"] - totals(before)["instructions"]
        assert grown == approx(n * 200_000_000, rel=0.02)
        assert handover.json(f"{name}_status")["gap_ns"] == 0
    assert int(handover.text("held")) > 0 == int(handover.text("left"))
    assert handover.json("stopped_status")["gap_ns"] > 0


@only_on_v2
def test_logs_with_journal_fields(case):
    entries = [json.loads(line) for line in case("journal").text("entries").splitlines()]
    logged = {(e.get("CGPERF_TOPIC"), e["PRIORITY"], e["MESSAGE"]) for e in entries}

    assert ("service", "6", "serving on the socket from systemd") in logged
    assert ("config", "6", "reloaded") in logged
    assert any(topic == "config" and priority == "3" and "/etc/cgperfd.conf:1" in message
               for topic, priority, message in logged)


@only_on_v2
def test_wrong_settings_are_not_tried_again(case):
    unit = case("bad_settings").pairs("after", "=")

    assert (unit["ActiveState"], unit["ExecMainStatus"], unit["NRestarts"]) == ("failed", "2", "0")


@pytest.fixture
def serve():
    return BOOTS["v2"].case("profile_service")


def test_profiles_are_off_until_their_socket_is_started(serve):
    assert serve.text("default").split() == ["disabled", "cgperfd.sock"]
    assert serve.text("socket") == "660 root cgperf-profile"


def test_only_their_own_group_may_ask_for_profiles(serve):
    assert "Permission denied" in serve.text("stranger_log")
    assert "HTTP/1.1" not in serve.text("stranger")
    assert "HTTP/1.1 404" in serve.text("unknown")
    assert "uid 65534" in serve.text("log")


def test_profiles_name_user_and_kernel_frames_from_the_sandbox(serve):
    reply = serve.text("member")
    stacks = re.findall(r"^server;(.*) (\d+)$", reply, re.M)
    (report,) = re.findall(r"Cgperf-Report: (.*)", reply)
    taken = int(re.match(r"(\d+) samples of cycles", report)[1])

    assert sum(int(count) for _, count in stacks) == taken >= 10
    assert sum(int(count) for stack, count in stacks if ";main;" in stack) >= 0.9 * taken
    assert "handle_mm_fault_[k]" in reply


def test_the_profile_service_runs_confined_as_its_own_user(serve):
    process = serve.pairs("process", ":")
    allowed = set(serve.text("system_calls").split())

    assert serve.text("user") == "cgperf-profiled"
    assert int(process["CapBnd"], 16) == (CAP_DAC_READ_SEARCH | CAP_IPC_LOCK | CAP_PERFMON
                                          | CAP_SYS_ADMIN | CAP_SYS_PTRACE | CAP_SYSLOG)
    assert (process["NoNewPrivs"], process["Seccomp"]) == ("1", "2")
    assert {"perf_event_open", "openat2"} <= allowed
    assert not allowed & {"mount", "setns", "unshare", "open_by_handle_at", "bpf", "ptrace",
                          "process_vm_readv", "process_vm_writev", "pidfd_getfd", "syslog"}
