# SPDX-License-Identifier: MIT
"""The counters of jobs in /metrics, which outlive the containers."""
import json
import uuid

import pytest

from fault_rig import SECOND, FaultRig
from harness import Workload, faults, wait_for
from test_prometheus import needs_prometheus, promtool
from web import Web, samples


def by_job(text, metric="events", **labels):
    if metric == "events":
        labels["event"] = "page-faults"
    return {found.get("container_job"): value
            for found, value in samples(text, f"cgperf_job_{metric}_total", **labels)}


def work(cgroups, name, n, *steps):
    Workload("join", cgroups.folder(name), "faults", n, *steps).finish()


def after_a_tick(web):
    ticks = web.daemon.status()["ticks"]
    wait_for(lambda: web.daemon.status()["ticks"] > ticks + 1)
    return web.get("/metrics")


@needs_prometheus
def test_a_job_has_all_the_work_of_its_brief_containers(start, cgroups, bpf):
    web = Web(start, "--engine", bpf, "--interval", "20ms", match=None)
    seen = [0]
    for i in range(100):
        name = "lxc/ci"
        cgroups.make(name)
        work(cgroups, name, 200 + i)
        if i % 25 == 10:
            seen.append(by_job(web.get("/metrics")).get("ci", 0))
        cgroups.remove(name)
    text = web.get("/metrics")
    exited = web.daemon.stat("--exited")["containers"]
    promtool("check", "metrics", input=text)

    total = sum(map(faults, exited))
    assert len(exited) == 100 and 24_950 <= total < 24_950 + 100 * 30
    assert by_job(text) == {None: 0, "ci": total} and seen == sorted(seen) and seen[-1] < total
    assert by_job(text, "cpu_seconds")["ci"] == pytest.approx(
        sum(each["cpus"] * each["window_ns"] for each in exited) / SECOND, rel=1e-3)
    if "runqueue" in exited[0]:
        assert by_job(text, "runqueue_seconds")["ci"] == pytest.approx(
            sum(each["runqueue"]["total_ns"] for each in exited) / SECOND)


def test_nested_unnamed_and_late_named_containers_count_once(start, cgroups, folder, engine):
    late, nameless = (uuid.uuid4().hex * 2 for _ in range(2))
    names = "lxc/outer/lxc/inner", f"docker/{late}", f"docker/{nameless}"
    web = Web(start, "--engine", engine, "--interval", "20ms", "--host-root", folder, match=None)
    config = folder / f"var/lib/docker/containers/{late}/config.v2.json"
    config.parent.mkdir(parents=True)
    cgroups.make(*names)
    web.daemon.containers()
    for name, n in zip(names, (1000, 2000, 4000)):
        work(cgroups, name, n)
    assert by_job(after_a_tick(web)) == pytest.approx({"outer": 1000, None: 6000}, abs=60)

    config.write_text(json.dumps({"Name": "/web"}))
    wait_for(lambda: web.daemon.one(late).get("job"))
    for name in names:
        work(cgroups, name, 500)
        cgroups.remove(name)
    assert by_job(after_a_tick(web)) == pytest.approx(
        {"outer": 1500, "web": 500, None: 6500}, abs=90)


def test_work_before_a_restart_is_not_counted_again(start, cgroups):
    cgroups.make("lxc/a")
    web = Web(start, "--interval", "20ms", match=None)
    work(cgroups, "lxc/a", 5000)
    web.daemon.stop()
    web = Web(start, "--interval", "20ms", match=None)
    work(cgroups, "lxc/a", 1000)
    assert by_job(after_a_tick(web))["a"] == pytest.approx(1000, abs=30)
    assert faults(web.daemon.one("a")) == pytest.approx(6000, abs=60)


@pytest.mark.slow
def test_a_tenant_cannot_fill_the_table_of_jobs(folder, cgroups, cleanup, pb):
    rig = FaultRig(folder, cgroups, cleanup, pb)
    names = [f"user.slice/user-1.slice/lxc/{i}" for i in range(260)]
    cgroups.make(*names, "lxc/other")

    def launch(*arguments):
        rig.launch(*arguments).wait_until_serving()
        return rig.daemon
    web = Web(launch)
    for name in *names[1:], "lxc/other":
        work(cgroups, name, 100)
    jobs = by_job(after_a_tick(web))
    assert len(jobs) == 256 + 2 and jobs["other"] >= 100 and 300 <= jobs[None] < 400
    assert sum(jobs.values()) == sum(map(faults, web.daemon.containers().values()))

    rig.control.monotonic_shift_ns += 601 * SECOND
    work(cgroups, names[0], 100)
    jobs = by_job(after_a_tick(web))
    assert len(jobs) == 256 + 2 and {"other", cgroups.path(names[0])} <= set(jobs)

    rig.control.monotonic_shift_ns += 25 * 3600 * SECOND
    assert by_job(after_a_tick(web)) == {None: jobs[None]}
