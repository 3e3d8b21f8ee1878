# SPDX-License-Identifier: MIT
"""Usage on a pure v2 and a pure v1 host, and under Podman."""

import pytest
from pytest import approx

from vm_guest import MIB, MS, Boot

pytestmark = pytest.mark.usefixtures("guests")

BOOTS = {(layout, psi): Boot(f"usage.sh {layout} {cases}", shift=2, append=f"psi={psi}")
         for layout, psi, cases in [("v2", 1, "limits throttling levels io oom local_events"),
                                    ("v1", 1, "limits throttling levels io oom"),
                                    ("v2", 0, "throttling")]}
BOOTS["podman"] = Boot("crun.sh", systemd_on="v2")
GAUGES = ["memory_bytes", "memory_anon_bytes", "memory_file_bytes", "memory_limit_bytes",
          "cpu_quota_ns", "tasks"]


def usage_case(layout, name, psi=1):
    return BOOTS[layout, psi].case(name)


def usage_of(case, cgroup, record="after"):
    return case.containers(record)[cgroup]["usage"]


def test_memory_tasks_and_cpu_time(layout):
    case = usage_case(layout, "limits")
    usage = usage_of(case, "/test/limited")

    assert case.json("status")["cgroup_layout"] == layout
    assert usage["memory_anon_bytes"] == approx(32 * MIB, abs=MIB)
    assert usage["memory_file_bytes"] == approx(8 * MIB, abs=MIB)
    assert usage["memory_bytes"] == approx(41 * MIB, abs=MIB)
    assert usage["memory_limit_bytes"] == 96 * MIB
    assert usage["memory_oom_kills"] == 0
    assert (usage["tasks"], usage["tasks_limit"]) == (2, 20)
    assert usage["cpu_user_ns"] == approx(300 * MS, rel=0.4)
    assert usage["cpu_ns"] >= 290 * MS
    assert usage["cpu_user_ns"] + usage["cpu_system_ns"] == approx(usage["cpu_ns"], abs=30 * MS)


def test_no_limit_is_not_a_number(layout):
    usage = usage_of(usage_case(layout, "limits"), "/test/free")

    for field in "memory_limit_bytes", "cpu_quota_ns", "tasks_limit":
        assert field not in usage
        assert usage["missing"][field] == "UNLIMITED"
    assert usage["cpu_ns"] == usage["tasks"] == 0


def test_throttling_by_own_quota_and_by_a_parents(layout):
    case = usage_case(layout, "throttling")
    own, pod, inner = (usage_of(case, f"/test/{name}") for name in ("own", "pod", "pod/inner"))

    for usage in own, pod:
        assert (usage["cpu_quota_ns"], usage["cpu_period_ns"]) == (20 * MS, 100 * MS)
        assert usage["cpu_ns"] == approx(200 * MS, rel=0.1)
        assert usage["cpu_throttled_ns"] == approx(750 * MS, rel=0.2)
        assert 8 <= usage["cpu_throttled_periods"] <= min(11, usage["cpu_periods"])
        assert usage["cpu_throttled_above_ns"] == 0
    assert inner["cpu_throttled_ns"] == 0
    assert inner["cpu_throttled_above_ns"] == pod["cpu_throttled_ns"]


def test_limits_throttling_and_kills_at_other_levels(layout):
    usage = usage_of(usage_case(layout, "levels"), "/test/pod/app")
    (io_limits,) = usage["io_limits"]

    assert (usage["cpu_quota_ns"], usage["cpu_period_ns"]) == (20 * MS, 100 * MS)
    assert (usage["memory_limit_bytes"], usage["tasks_limit"]) == (32 * MIB, 50)
    assert usage["cpu_throttled_ns"] > 600 * MS and usage["cpu_throttled_periods"] >= 8
    assert usage["memory_oom_kills"] == 1
    assert io_limits["write_bytes"] == 1 << 40
    if layout == "v2":
        assert (usage["memory_high_bytes"], io_limits["read_ops"]) == (40 * MIB, 700)
        assert usage["inherited"] == {"memory_high_bytes": 1, "io_limits": 1}
    else:
        assert "read_ops" not in io_limits, "a rule of v1 holds only for its own cgroup's tasks"
        assert "inherited" not in usage


def test_kills_are_added_up_where_v2_does_not():
    case = usage_case("v2", "local_events")

    assert case.pairs("events", " ")["oom_kill"] == "0"
    assert usage_of(case, "/test/greedy")["memory_oom_kills"] == 1


def test_a_limited_container_of_podman_and_crun():
    case = BOOTS["podman"].case("limited")
    (container,) = case.containers("after").values()
    usage, kernels = container["usage"], case.pairs("cpu_stat", " ")

    assert case.text("cgroup") == f"0::{container['cgroup']}/container"
    assert (usage["cpu_quota_ns"], usage["cpu_period_ns"]) == (20 * MS, 100 * MS)
    assert (usage["memory_limit_bytes"], usage["tasks_limit"]) == (64 * MIB, 50)
    assert usage["cpu_throttled_ns"] == int(kernels["throttled_usec"]) * 1000 > 600 * MS
    assert usage["cpu_throttled_periods"] == int(kernels["nr_throttled"])
    assert 16 * MIB < usage["memory_working_set_bytes"] <= usage["memory_bytes"]


def test_pressure_includes_throttling():
    own = usage_of(usage_case("v2", "throttling"), "/test/own")

    assert own["cpu_wait_ns"] == approx(own["cpu_throttled_ns"], rel=0.1)


@pytest.mark.parametrize("layout, psi", [("v2", 0), ("v1", 1)])
def test_only_pressure_is_absent_without_psi(layout, psi):
    usage = usage_of(usage_case(layout, "throttling", psi), "/test/own")

    assert usage["missing"]["pressure"] == "NOT_SUPPORTED"
    assert not [field for field in usage if field.endswith(("_wait_ns", "_stall_ns"))]
    assert {"cpu_ns", "memory_bytes", "tasks"} <= set(usage)


@pytest.mark.parametrize("cgroup", ["/test/disk", "/test/volume"])
def test_written_bytes_count_once(layout, cgroup):
    usage = usage_of(usage_case(layout, "io"), cgroup)

    assert usage["io_write_bytes"] == 64 * MIB
    assert usage["io_write_ops"] >= 64
    assert usage["io_read_bytes"] == 0


def test_io_that_the_kernel_ignores_is_not_zero(layout):
    usage = usage_of(usage_case(layout, "io"), "/test/no_rule")
    reason = usage["missing"].get("io") or usage["missing"].get("io_write_bytes")

    assert usage.get("io_write_bytes") == 64 * MIB or (layout, reason) == ("v1", "NOT_COUNTED")


def test_the_kernel_does_list_each_layer(layout):
    """Or the volume would prove nothing."""
    lines = usage_case(layout, "io").text("layers").splitlines()

    assert len({line.split()[0] for line in lines if ":" in line and str(64 * MIB) in line}) == 2


def test_last_record_has_the_oom_kill_and_no_gauges(layout):
    case = usage_case(layout, "oom")
    greedy = case.containers("exited")["/test/greedy"]

    assert case.containers("live") == {}
    assert greedy["exited"] is True
    assert greedy["usage"]["memory_oom_kills"] == 1
    assert greedy["usage"]["cpu_ns"] > 0
    assert not set(GAUGES) & set(greedy["usage"])
    assert greedy["usage"]["missing"]["memory_bytes"] == "REMOVED"
