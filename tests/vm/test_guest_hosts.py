# SPDX-License-Identifier: MIT
"""Hosts whose mounts or sysctls are in the daemon's way."""

import pytest
from pytest import approx

from vm_guest import (CAP_DAC_READ_SEARCH, CAP_PERFMON, CAP_SYS_ADMIN, LAYOUTS, MS, Boot,
                      counters, totals)

pytestmark = pytest.mark.usefixtures("guests")

BOOTS = {layout: Boot(f"hosts.sh {layout}") for layout in LAYOUTS}
FAULTS = approx(2000, rel=0.01)


def assert_counts_a_new_container(case, engine):
    busy = case.containers("after")["/test/busy"]

    assert case.json("after")["engine"] == engine
    assert totals(busy)["page-faults"] == FAULTS
    assert busy["cpi"] == approx(2, rel=0.01)


def test_no_btf_falls_back_and_says_why(layout):
    case = BOOTS[layout].case("no_btf")

    assert_counts_a_new_container(case, "perf")
    assert "CONFIG_DEBUG_INFO_BTF" in case.json("status")["engine_reason"]
    assert case.text("log").count("CONFIG_DEBUG_INFO_BTF") == 1


def test_doctors_remedy_for_a_bare_cgroup2_mount_works():
    case = BOOTS["v2"].case("no_controller")
    before = case.containers("before")["/test/busy"]
    remedy = "echo +pids > /sys/fs/cgroup/cgroup.subtree_control"

    assert counters(before)["page-faults"] == {"event": "page-faults", "missing": "NO_CONTROLLER"}
    assert before["cpi_missing"] == "NO_CONTROLLER"
    assert "cpu_ns" in before["usage"]
    assert case.json("before_status")["left_out"] == [
        {"id": "/test/busy", "missing": "NO_CONTROLLER"}]
    assert remedy in case.warnings("before_status")
    assert remedy in case.text("doctor")

    assert totals(case.containers("after")["/test/busy"])["page-faults"] == FAULTS
    assert remedy not in case.warnings("after_status")


def test_v1_cgroup_outside_perf_event_has_usage_only(engine):
    containers = BOOTS["v1"].case(f"no_perf_event_cgroup.{engine}").containers("after")
    child = containers["/test/parent/child"]

    assert totals(containers["/test/parent"])["page-faults"] == FAULTS
    assert set(totals(child).values()) == {None}
    assert counters(child)["page-faults"]["missing"] == child["cpi_missing"] == "NO_CGROUP"
    assert child["usage"]["cpu_ns"] >= 95 * MS


@pytest.mark.parametrize("name, sysctl, n", [("overflow", "fs.inotify.max_queued_events", 40),
                                             ("no_watches", "fs.inotify.max_user_watches", 41)])
def test_inotify_limits_lose_no_container(layout, name, sysctl, n):
    case = BOOTS[layout].case(name)

    assert set(case.containers("after")) == {f"/test/{i}/inner" for i in range(1, n + 1)}
    assert sysctl in case.warnings("status")
    assert case.text("log").count(sysctl) == 1


@pytest.mark.parametrize("view, name", [("namespace", "/app"), ("subtree", "/test/inside/app")])
def test_partial_view_names_cgroups_as_proc_does(layout, engine, view, name):
    case = BOOTS[layout].case(f"{view}.{engine}")
    containers = case.containers("after")

    assert totals(containers[name])["page-faults"] == FAULTS
    assert containers[name]["usage"]["cpu_ns"] > 0
    assert set(containers) <= {name, "/test/inside"}
    assert "only part of the host's cgroups" in case.warnings("status")


@pytest.mark.parametrize("level, extra", [(3, CAP_SYS_ADMIN), (2, 0)], ids=["3", "2"])
def test_keeps_only_the_capabilities_that_paranoia_demands(layout, engine, level, extra):
    case = BOOTS[layout].case(f"paranoid{level}.{engine}")
    process = case.pairs("process", ":")

    for kind in "CapPrm", "CapEff":
        assert int(process[kind], 16) == CAP_DAC_READ_SEARCH | CAP_PERFMON | extra
    assert "only part" not in case.warnings("status")
    assert_counts_a_new_container(case, engine)
