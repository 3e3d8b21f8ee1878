# SPDX-License-Identifier: MIT
"""The dashboard, the alerts and the manual's queries, on a real hog among pods."""
import json
import os
import re
import time
import urllib.parse

import pytest

from harness import SOURCE, wait_for
from prometheus_server import STAND_INS, Prometheus
from test_prometheus import name_by_log_link
from web import Web

DASHBOARD = json.loads((SOURCE / "contrib/grafana/cgperfd.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
VICTIM, HOG, IDLE = "shop/web-0/app", "batch/etl-0/crunch", "shop/db-0/app"
POD_MONITOR = {"node": "node-1", "namespace": "ops", "pod": "cgperfd-x2x9z", "container": "cgperfd"}
NEED_A_PMU = {"CPI by job and CPU model", "CPI", "Cache misses on the node"}

# The queries in the manual of 0.1.0, and a label that each must give.
RELEASED = {
    "sum by (label_namespace) (rate(cgperf_container_cpu_seconds_total[5m])"
    ' * on (instance, id) group_left (label_namespace) cgperf_container_info{parent=""})': "batch",
    "cgperf_incident_slowdown_ratio * on (instance, id) group_left (name) cgperf_container_info":
        VICTIM,
}


class Viewer:
    """Sends the dashboard's queries as Grafana would."""

    def __init__(self, prometheus):
        self.prometheus = prometheus
        self.select()

    def select(self, **chosen):
        """A variable that is not chosen is All, or else its first option."""
        self.values, self.options = {"__rate_interval": "2m"}, {}
        for variable in DASHBOARD["templating"]["list"][1:]:
            name, query = variable["name"], self.expand(variable["query"])
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", query).groups()
            options = self.prometheus.ask(f"label/{label}/values", {"match[]": series})
            value = chosen.get(name, "All" if variable.get("includeAll") else options[0])
            assert value in ["All", *options]
            self.options[name] = options
            self.values[name] = variable["allValue"] if value == "All" else value

    def expand(self, query):
        return re.sub(r"\$(\w+)", lambda match: self.values[match[1]], query)

    def rows(self, title):
        return self.prometheus.query(self.expand(PANELS[title]["targets"][0]["expr"]))

    def click(self, title, column, row):
        (url,) = (override["properties"][0]["value"][0]["url"]
                  for override in PANELS[title]["fieldConfig"]["overrides"]
                  if override["matcher"]["options"] == column)
        assert url.startswith(f"/d/{DASHBOARD['uid']}?")
        url = re.sub(r"\$\{__data\.fields\.(\w+):percentencode\}",
                     lambda match: urllib.parse.quote(row[match[1]], safe=""), url)
        self.select(**{key.removeprefix("var-"): value
                       for key, value in urllib.parse.parse_qsl(url)})

    def legends(self, title):
        """Those of each of a graph's queries."""
        now = time.time()
        return [{re.sub(r"\{\{(\w+)\}\}", lambda match: row["metric"].get(match[1], ""),
                        target["legendFormat"])
                 for row in self.prometheus.ask("query_range", {
                     "query": self.expand(target["expr"]), "start": now - 300, "end": now,
                     "step": 1})["result"]}
                for target in PANELS[title]["targets"]]


@pytest.fixture
def web(bpf, start, cgroups, workload, folder):
    """A daemon that has found a hog, which has four threads and four times the weight."""
    def run(name, weight, *steps):
        pod = f"kubepods/pod{os.urandom(16).hex()}"
        path = f"{pod}/{name_by_log_link(folder / 'host', name)}"
        cgroups.make_everywhere(path)
        file = cgroups.file(pod, "cpu", "cpu.shares", "cpu.weight")
        file.write_text(str(weight * int(file.read_text())))
        workload(*cgroups.join_everywhere(path), "pin", max(os.sched_getaffinity(0)), "say", "in",
                 *steps).expect("in")

    cgroups.make_everywhere("lxc/legacy")
    run(IDLE, 1, "hold", 8, "wait")
    run(VICTIM, 1, "faults", 10**12)
    web = Web(start, "--host-root", folder / "host", "--interval", "200ms", "--detect-interval",
              "200ms", "--events", ",".join(STAND_INS.values()), match=None)
    if reason := web.daemon.status().get("runqueue_reason"):
        pytest.skip(reason)
    if "cpu_wait_ns" not in web.daemon.one("legacy")["usage"]:
        pytest.skip("this kernel does not measure pressure")
    run(HOG, 4, "threads", 4, "faults", 10**12)
    return web


def go_from_the_fleet_to_the_culprit(viewer, node):
    def first(title):
        return viewer.rows(title)[0][0]

    assert viewer.options == {"namespace": ["batch", "shop"], "pod": ["db-0", "etl-0", "web-0"],
                              "node": [node], "name": viewer.options["name"]}
    assert {VICTIM, HOG, IDLE, "legacy"} <= set(viewer.options["name"])
    assert viewer.rows("Nodes") == viewer.rows("Nodes that measure waiting") == [({}, 1)]
    assert viewer.rows("Incidents caused by neighbours")[0][1] >= 1
    assert {"node": node, "name": VICTIM, "harm": "CPU_WAIT", "cause": "NEIGHBOUR",
            "suspect_name": HOG} in [labels for labels, _ in viewer.rows("Open incidents")]

    title = "Nodes where containers delay each other"
    assert first(title) == {"node": node}
    viewer.click(title, "node", first(title))
    assert first("CPUs used on the node") == {"name": HOG}
    assert {"node": node, "neighbour_name": HOG} in [
        labels for labels, _ in viewer.rows("Containers that delay their neighbours")]

    title = "Containers that neighbours delay"
    (row,) = (labels for labels, _ in viewer.rows(title) if labels["name"] == VICTIM)
    viewer.click(title, "name", row)
    assert first("Who delays it") == {"node": node, "name": VICTIM, "neighbour_name": HOG}
    viewer.click("Who delays it", "neighbour_name", first("Who delays it"))
    assert viewer.legends("CPUs used") == [{HOG}]


def look_at_the_victims_pod(viewer, has_cpi):
    viewer.select(namespace="shop", pod="web-0")
    assert viewer.options["pod"] == ["db-0", "web-0"] and viewer.options["name"] == [VICTIM]
    assert viewer.rows("Nodes with CPI") == [({}, has_cpi)]

    # What each query of each graph must show, among other things or, in a set, alone.
    expected = {
        "Namespaces that are delayed": ["shop"],
        "Jobs that delay others": [{"batch/etl/crunch"}],
        "CPI by job and CPU model": ["shop/web/app on "],
        "CPUs used on the node": [HOG],
        "Waiting on the node, by cause": ["NEIGHBOUR"],
        "Pressure on the node": [{"CPU"}, {"memory"}, {"I/O"}],
        "Why it waits for a CPU": ["NEIGHBOUR"],
        "Length of a wait, 99th percentile": [{VICTIM}],
        "CPI": [{VICTIM}, {"usual for shop/web/app"}],
        "CPUs used": [{VICTIM}],
        "Pressure": [{f"{VICTIM} CPU"}, {f"{VICTIM} memory"}, {f"{VICTIM} I/O"}],
        "Working set": [{VICTIM}],
        "Incidents and their suspects": [f"{HOG} slows {VICTIM} (CPU_WAIT)"],
        "Waiting behind each neighbour": [{HOG}],
        "CPUs used by those neighbours": [{HOG}],
        "Cache misses on the node": [HOG],
    }
    assert set(expected) == {title for title in PANELS if PANELS[title]["type"] == "timeseries"}
    for title, wanted in expected.items():
        for legends, legend in zip(viewer.legends(title), wanted, strict=True):
            if title in NEED_A_PMU and not has_cpi:
                assert not legends, title
            elif isinstance(legend, set):
                assert legends == legend, title
            else:
                assert any(each.startswith(legend) for each in legends), (title, legends)


def read_the_alerts_and_the_manual(prometheus, node):
    alerts = prometheus.ask("alerts")["alerts"]
    assert f"{HOG} is slowing {VICTIM} on {node}." in [a["annotations"]["summary"] for a in alerts]
    assert all([alert["labels"].pop("id") for alert in alerts])  # Routes of 0.1.0 may match it.
    assert not re.search(r"[0-9a-f]{64}|Cgperfd|cgperfd-x2x9z", json.dumps(alerts))
    assert not [rule for group in prometheus.ask("rules")["groups"] for rule in group["rules"]
                if rule["health"] != "ok"]

    for query, label in RELEASED.items():
        assert any(label in labels.values() for labels, _ in prometheus.query(query)), query
    queries = re.findall(r"```promql\n(.*?)```", (SOURCE / "docs/prometheus.md").read_text(), re.S)
    assert len(queries) > 3
    for query in queries:
        assert prometheus.query(query), query


@pytest.mark.slow
@pytest.mark.parametrize("labels, events", [
    (POD_MONITOR, None), ({}, {**STAND_INS, "cache_misses": "page-faults"})],
    ids=["pod monitor without a PMU", "static target with a PMU"])
def test_a_hog_among_pods(web, folder, cleanup, labels, events):
    prometheus = Prometheus(folder, cleanup, web.target, events, labels)
    node = labels.get("node", web.target)
    wait_for(lambda: prometheus.query(
        "count_over_time(container:cgperf_runqueue_neighbour_seconds:rate5m[1m]) > 2"
        f' and on (name) ALERTS{{name="{VICTIM}", suspect_name="{HOG}"}}'), 120, pause=0.3)

    viewer = Viewer(prometheus)
    go_from_the_fleet_to_the_culprit(viewer, node)
    look_at_the_victims_pod(viewer, has_cpi=bool(events))
    read_the_alerts_and_the_manual(prometheus, node)
