# SPDX-License-Identifier: MIT
"""/metrics as Prometheus and promtool see it, the rules, and the page that lists the metrics."""
import os
import re
import shutil
import subprocess

import pytest

from harness import SOURCE, wait_for
from prometheus_server import STAND_INS, Prometheus
from web import Web, samples, value

N = 50_000
CONTRIB = SOURCE / "contrib/prometheus"
AWKWARD = {'say "hi"': 'say "hi"', "back\\slash\\n": "back\\slash\\n", "a},b=é": "a},b=é",
           "tab\t%": "tab%09%25", "\udcff": "%FF"}

needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="install prometheus")


def promtool(*arguments, **options):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, check=False,
                            **options)
    assert result.returncode == 0, result.stdout + result.stderr


def name_by_log_link(host_root, name):
    """Does what the kubelet does for NAMESPACE/POD/CONTAINER, and returns the container's id."""
    namespace, pod, container = name.split("/")
    container_id = os.urandom(32).hex()
    link = host_root / f"var/log/containers/{pod}_{namespace}_{container}-{container_id}.log"
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to("0.log")
    return container_id


def metrics_in_the_source():
    source = (SOURCE / "daemon/server/http/prometheus.c").read_text()
    snapshot = re.findall(r'^\t\{ "(\w+)"', source, re.M)
    status = re.findall(r'^\t\t\{ "(\w+)"', source, re.M)
    others = re.findall(r'\bout,\s+"(cgperf_\w+)"', source)
    return {*(f"cgperf_container_{name}" for name in snapshot),
            *(f"cgperf_daemon_{name}" for name in status), *others}


def as_container(names):
    return {name.replace("cgperf_host_", "cgperf_container_") for name in names}


@needs_prometheus
def test_promtool_accepts_awkward_names(start, cgroups, engine):
    for name in AWKWARD:
        cgroups.make_everywhere(name)
    text = Web(start, "--engine", engine).get("/metrics")
    promtool("check", "metrics", input=text)

    assert {labels["cgroup"] for labels, _ in samples(text, "cgperf_container_info")} == {
        cgroups.path(name) for name in AWKWARD.values()}
    assert value(text, "cgperf_daemon_info", engine=engine) == 1
    assert value(text, "cgperf_daemon_healthy") == 1
    assert value(text, "cgperf_daemon_containers_left_out") == 0
    series = [line.rsplit(" ", 1)[0] for line in text.splitlines() if line[0] != "#"]
    assert len(series) == len(set(series))


def test_values_are_those_of_the_socket_and_missing_ones_have_no_series(start, cgroups, workload):
    cgroups.make_everywhere("a")
    web = Web(start)
    workload(*cgroups.join_everywhere("a"), "faults", N, "spin", 20).finish()

    def agree():
        text, container = web.get("/metrics"), web.daemon.one(cgroups.path("a"))
        assert not samples(text, "cgperf_container_memory_limit_bytes")
        assert value(text, "cgperf_container_counting_start_time_seconds") == pytest.approx(
            container["since_ns"] / 1e9, abs=1e-3)
        totals = {labels["event"]: total
                  for labels, total in samples(text, "cgperf_container_events_total")}
        return totals == {c["event"]: c["total"] for c in container["counters"] if "total" in c} \
            and value(text, "cgperf_container_cpu_seconds_total") == pytest.approx(
                container["usage"]["cpu_ns"] / 1e9)

    wait_for(agree)


@pytest.mark.parametrize("events, roles", [
    ("CPU-CYCLES,instructions,page-faults",
     {"CPU-CYCLES": "CYCLES", "instructions": "INSTRUCTIONS"}),
    ("cycles,cycles:u,instructions:u", {"cycles:u": "CYCLES", "instructions:u": "INSTRUCTIONS"}),
    ("cycles:u,instructions", {"instructions": "INSTRUCTIONS"}),
])
def test_the_roles_of_events(start, events, roles):
    found = samples(Web(start, "--events", events).get("/metrics"), "cgperf_daemon_event_info")
    assert {labels["event"]: labels["role"] for labels, _ in found} == roles


def test_names_tell_the_type_and_the_unit(start, cgroups):
    cgroups.make_everywhere("a")
    text = Web(start).get("/metrics")
    metrics = re.findall(r"^# TYPE (\w+) (\w+)\n.* (\S+)$", text, re.M)
    assert len(metrics) > 30
    for name, kind, number in metrics:
        if name.endswith("_runqueue_wait_seconds"):
            assert kind == "histogram"
            continue
        assert kind == ("counter" if name.endswith("_total") else "gauge"), name
        assert ("_seconds" in name) == bool(re.fullmatch(r"\d+\.\d{9}", number)) \
            or name.endswith(("_ratio", "_cpus")), name


def test_the_page_lists_every_metric_and_names_no_other(start, cgroups):
    page = (SOURCE / "docs/prometheus.md").read_text()
    listed = set(re.findall(r"^\| `(cgperf_\w+)` \|", page, re.M))
    assert listed == metrics_in_the_source()

    cgroups.make_everywhere("a")
    served = re.findall(r"^# TYPE (\w+)", Web(start).get("/metrics"), re.M)
    assert len(served) > 30 and as_container(served) <= listed

    rules = "".join(path.read_text() for path in CONTRIB.glob("cgperf.[ra]*.yml"))
    mentioned = re.findall(r"\bcgperf_(?:host|container|daemon)_\w+", page + rules)
    assert as_container(name.removesuffix("_bucket") for name in mentioned) <= listed
    for rule in re.findall(r"(?:alert:|record:(?! container_job.*(?:cycles|instr))) (\S+)", rules):
        assert f"`{rule}`" in page


@needs_prometheus
def test_the_rules():
    promtool("test", "rules", CONTRIB / "cgperf.test.yml")


def test_prometheus_scrapes_a_known_count(start, cgroups, workload, folder, cleanup):
    cgroups.make("lxc/web", "lxc/idle")
    web = Web(start, match=None)
    workload("join", cgroups.folder("lxc/web"), "faults", N).finish()

    prometheus = Prometheus(folder, cleanup, web.target)
    found = wait_for(lambda: prometheus.query(
        'cgperf_container_events_total{event="page-faults"}'
        ' * on (instance, id) group_left (runtime) container:cgperf_info:joined'), 120)
    assert {(labels["runtime"], labels["id"]): count for labels, count in found} == {
        ("lxc", "web"): pytest.approx(N, rel=0.01), ("lxc", "idle"): 0}


@pytest.mark.slow
def test_a_pod_below_containerds_service_has_a_cpi(start, cgroups, workload, folder, cleanup):
    path = (f"system.slice/containerd.service/kubepods-burstable-pod{os.urandom(16).hex()}.slice"
            f":cri-containerd:{name_by_log_link(folder / 'host', 'shop/web-0/app')}")
    cgroups.make_everywhere(path)
    web = Web(start, "--host-root", folder / "host", "--events", ",".join(STAND_INS.values()),
              match=None)
    workload(*cgroups.join_everywhere(path), "faults", 10**12)

    prometheus = Prometheus(folder, cleanup, web.target, STAND_INS)
    for series in "rate5m", "mean1d":
        wait_for(lambda: prometheus.query(
            f'container_job_cpu_model:cgperf_cpi:{series}{{container_job="shop/web/app"}} > 0'),
            60, pause=0.3)
    assert [labels["name"] for labels, _ in prometheus.query(
        "container:cgperf_cpu_seconds:rate5m > 0")] == ["shop/web-0/app"]
