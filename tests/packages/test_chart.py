# SPDX-License-Identifier: MIT
"""What the Helm chart renders. test_image.py runs its pod, and tests/kubernetes installs it."""
import json
import os
import re
import shutil

import pytest
import yaml

import tools
from charts import CHART, Refused, pod_spec, render
from harness import SOURCE
from hosts import output_of
from uses import VERSION

AWKWARD = 'a: "b" #c\n---\n{{ fail "d" }} \'$(HOME)\' \\ é'


@pytest.fixture(scope="module")
def defaults():
    return render({})


def host_mounts(spec, container):
    """Whether each of the node's folders that the container has is read-only."""
    paths = {each["name"]: each["hostPath"]["path"] for each in spec["volumes"]
             if "hostPath" in each}
    return {paths[each["name"]]: each.get("readOnly", False) for each in container["volumeMounts"]
            if each["name"] in paths}


def test_the_plain_manifest_is_the_charts():
    path = f"{os.path.dirname(tools.find('helm'))}:{os.environ['PATH']}"
    rendered = output_of("env", f"PATH={path}", CHART.with_name("render"))
    assert CHART.with_suffix(".yaml").read_text() == rendered, \
        "run: contrib/kubernetes/render >contrib/kubernetes/cgperfd.yaml"


def test_the_chart_has_the_projects_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (VERSION, VERSION)
    manual = (SOURCE / "docs/kubernetes.md").read_text()
    assert set(re.findall(r"cgperfd[:-](\d+\.\d+\.\d+)", manual)) == {VERSION}
    output_of(tools.find("helm"), "lint", "--strict", CHART)


def test_by_default_the_daemon_gets_no_secret_and_no_port(defaults):
    spec = pod_spec(defaults)
    daemon = spec["containers"][0]

    assert host_mounts(spec, daemon) == {"/sys/fs/cgroup": True, "/var/log/containers": True,
                                         "/var/lib/cgperfd": False, "/run/cgperfd": False}
    assert daemon["securityContext"]["capabilities"] == {
        "drop": ["ALL"], "add": ["BPF", "PERFMON", "SYS_ADMIN"]}
    assert not {"hostPID", "hostIPC", "hostNetwork"} & spec.keys()
    assert "privileged" not in daemon["securityContext"]
    assert daemon["args"] == ["--host-root=/host"]


@pytest.mark.parametrize("kubernetes, probe, expected", [
    ("1.30.9", False, {"readOnly": True}),
    ("1.31.2-eks-7f9249a", False, {"readOnly": True, "recursiveReadOnly": "IfPossible"}),
    ("1.34", True, {})])
def test_v1s_hierarchies_are_read_only_where_kubernetes_can(kubernetes, probe, expected):
    daemon = pod_spec(render({"allow": {"probe": probe}}, kubernetes=kubernetes))["containers"][0]
    assert {"name": "cgroups", "mountPath": "/sys/fs/cgroup", **expected} in daemon["volumeMounts"]


def test_no_probe_depends_on_the_port_that_others_can_crowd():
    daemon = pod_spec(render({"http": {"enabled": True}}))["containers"][0]
    assert [probe.get("exec") for key, probe in daemon.items() if key.endswith("Probe")] == [
        {"command": ["cgperf", "status"]}] * 2


def test_a_key_that_is_left_empty_changes_nothing(defaults):
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    assert render({key: None for key, value in values.items() if not value}) == defaults


def test_only_the_sidecar_gets_the_token(defaults):
    spec = pod_spec(defaults)
    (token,) = (each["name"] for each in spec["volumes"] if "projected" in each)

    assert spec["automountServiceAccountToken"] is False
    assert [each["name"] for each in spec["containers"]
            if token in (mount["name"] for mount in each["volumeMounts"])] == ["events"]

    without = render({"events": {"enabled": False}})
    assert list(without) == ["DaemonSet"]
    assert "serviceAccountToken" not in json.dumps(without)


def test_settings_become_flags():
    spec = pod_spec(render({"settings": {
        "budget": False, "cpus": 0, "detect": True, "events": ["default", "{cycles,branches}:u"],
        "history-size": "1GiB"}}))
    assert spec["containers"][0]["args"][1:] == [
        "--budget=off", "--cpus=0", "--detect=true", "--events=default",
        "--events={cycles,branches}:u", "--history-size=1GiB"]


def test_each_of_the_daemons_settings_is_a_value_or_the_charts_own():
    keys = re.findall(r'^\t\{ "([a-z-]+)", "', (SOURCE / "daemon/settings.c").read_text(), re.M)
    schema = json.loads((CHART / "values.schema.json").read_text())
    taken = re.findall(r"[a-z-]+", " ".join(schema["properties"]["settings"]["patternProperties"]))

    assert set(keys) ^ set(taken) == {"host-root", "listen", "mesos-work-dir", "socket",
                                      "state-dir"}


def test_text_stays_text():
    objects = render({
        "settings": {"match": AWKWARD}, "stateFolder": "/var/" + AWKWARD,
        "priorityClassName": AWKWARD, "podAnnotations": {"note": AWKWARD},
        "podLabels": {"on": "010", "app.kubernetes.io/name": "other"}}, release="1e3")
    template = objects["DaemonSet"]["spec"]["template"]
    spec = template["spec"]

    assert spec["containers"][0]["args"][1:] == ["--match=" + AWKWARD.replace("$", "$$")]
    assert "/var/" + AWKWARD in host_mounts(spec, spec["containers"][0])
    assert spec["priorityClassName"] == template["metadata"]["annotations"]["note"] == AWKWARD
    assert template["metadata"]["labels"] == {
        "on": "010", "app.kubernetes.io/name": "cgperfd", "app.kubernetes.io/instance": "1e3"}


@pytest.mark.parametrize("values, named", [
    ({"podmonitor": {"enabled": True}}, "podmonitor"),
    ({"podMonitor": {"interval": "5m"}}, "interval"),
    ({"allow": {"profile": "false"}}, "profile"),
    ({"capabilities": ["CAP_BPF"]}, "capabilities"),
    ({"http": {"port": 80}}, "port"),
    ({"image": {"repository": "team/cgperfd:1"}}, "repository"),
    ({"image": {"tag": 1.1}}, "tag"),
    ({"settings": {"history_size": "1GiB"}}, "history_size"),
    ({"settings": {"interval": 5}}, "interval"),
    ({"settings": {"listen": ":80"}}, "listen"),
    ({"stateFolder": "/"}, "stateFolder"),
    ({"stateFolder": "/var/lib/.."}, "stateFolder"),
    ({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}, "maxSurge"),
])
def test_a_wrong_value_is_refused_by_name(values, named):
    with pytest.raises(Refused, match=named):
        render(values)


def test_the_pod_monitor_opens_the_port_that_it_scrapes():
    objects = render({"podMonitor": {"enabled": True}, "http": {"port": 9500}})
    daemon = pod_spec(objects)["containers"][0]
    (endpoint,) = objects["PodMonitor"]["spec"]["podMetricsEndpoints"]

    assert "--listen=:9500" in daemon["args"]
    assert daemon["ports"] == [{"name": endpoint["port"], "containerPort": 9500}]
    assert objects["PodMonitor"]["spec"]["selector"] == objects["DaemonSet"]["spec"]["selector"]


@pytest.mark.parametrize("peers", [[], [{"podSelector": {"matchLabels": {"app": "prometheus"}}}]])
def test_the_network_policy_admits_only_the_listed_peers(peers):
    spec = render({"networkPolicy": {"enabled": True, "from": peers}})["NetworkPolicy"]["spec"]

    assert spec["policyTypes"] == ["Ingress"]
    assert [rule["from"] for rule in spec.get("ingress", [])] == ([peers] if peers else [])


@pytest.mark.parametrize("files", [("rules", "alerts"), ("rules", "alerts", "norms")])
def test_a_packaged_chart_has_the_rules_and_the_dashboard_of_contrib(files, tmp_path):
    output_of(tools.find("helm"), "package", CHART, "--destination", tmp_path)
    objects = render({"prometheusRule": {"enabled": True, "norms": "norms" in files},
                      "dashboard": {"enabled": True}}, tmp_path / f"cgperfd-{VERSION}.tgz")
    texts = ((SOURCE / f"contrib/prometheus/cgperf.{name}.yml").read_text() for name in files)

    assert objects["PrometheusRule"]["spec"]["groups"] == [
        group for text in texts for group in yaml.safe_load(text)["groups"]]
    assert objects["ConfigMap"]["data"] == {
        "cgperfd.json": (SOURCE / "contrib/grafana/cgperfd.json").read_text()}


@pytest.mark.parametrize("part", ["prometheusRule", "dashboard"])
def test_a_copy_without_the_linked_files_says_how_to_copy(part, tmp_path):
    copy = shutil.copytree(CHART, tmp_path / "cgperfd",
                           ignore=shutil.ignore_patterns("grafana", "prometheus"))
    with pytest.raises(Refused, match="cp -RL"):
        render({part: {"enabled": True}}, copy)
