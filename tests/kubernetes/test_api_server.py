# SPDX-License-Identifier: MIT
"""The chart in a real API server, and the Events of a real hog under the chart's own account."""
import contextlib
import json
import os
import re
import shutil
import subprocess

import pytest

from control_plane import ControlPlane
from harness import SOURCE, wait_for
from kubernetes_node import NODE, Pod, Sender

pytestmark = pytest.mark.slow

CPU = max(os.sched_getaffinity(0))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        plane = ControlPlane(tmp_path_factory.mktemp("cluster"), stack)
        plane.run("helm", "install", "cgperfd", SOURCE / "contrib/kubernetes/cgperfd",
                  "--namespace", "cgperfd", "--create-namespace")
        yield plane


@pytest.fixture(scope="module")
def pod_spec(cluster):
    (daemon_set,) = cluster.get("daemonsets", "-n", "cgperfd")["items"]
    return daemon_set["spec"]["template"]["spec"]


@pytest.fixture(scope="module")
def token(cluster, pod_spec):
    return cluster.run("kubectl", "create", "token", "-n", "cgperfd",
                       pod_spec["serviceAccountName"]).strip()


def add_pod(cluster, full_name, static_uid=None):
    namespace, name = full_name.split("/")
    cluster.create("Namespace", {"name": namespace})
    cluster.create("ServiceAccount", {"name": "default", "namespace": namespace})
    annotations = {"kubernetes.io/config.mirror": static_uid} if static_uid else {}
    made = cluster.create("Pod", {"name": name, "namespace": namespace, "annotations": annotations},
                          spec={"nodeName": NODE, "containers": [{"name": "app", "image": "app"}]})
    return Pod(full_name, static_uid or made["metadata"]["uid"])


def test_the_account_may_write_events_and_nothing_else(cluster, token):
    as_account = cluster.environment_for("account", token)

    def rights(namespace, *arguments, **options):
        return {" ".join(line.split()) for line in cluster.run(
            "kubectl", "auth", "can-i", "--list", "-n", namespace, *arguments,
            **options).splitlines()}

    for namespace in "cgperfd", "kube-system", "default":
        everybody = rights(namespace, "--as", "system:serviceaccount:default:other")
        assert rights(namespace, env=as_account) - everybody == {"events [] [] [create patch]"}
    for attempt in ["get pods -A", "get events -A", "get secrets -n cgperfd", "get nodes",
                    "delete event any", "create configmap any", "delete daemonset any -n cgperfd"]:
        refusal = cluster.attempt("kubectl", *attempt.split(), env=as_account).stderr
        assert "is forbidden" in refusal


def test_describe_shows_who_delays_a_pod(cluster, pod_spec, token, bpf, cgroups, folder, start,
                                         workload, own):
    def describe(pod):
        text = cluster.run("kubectl", "describe", "pod", "-n", pod.namespace, pod.pod)
        return text[text.index("\nEvents:"):]

    def await_event(pod, pattern):
        try:
            wait_for(lambda: re.search(pattern, describe(pod)), seconds=90, pause=1)
        finally:
            print(describe(pod), sender.log())

    def send(*more):
        (container,) = (each for each in pod_spec["containers"]
                        if each["command"] == ["cgperf-events"])
        return own(Sender(daemon.socket, cluster.port, account, *container.get("args", []), *more))

    def run_both():
        return [workload(*cgroups.join_everywhere(pod.path), "pin", CPU, *steps)
                for pod, steps in [(web, ["pulse", "2000,4000"]), (hog, ["spin", 600_000])]]

    web = add_pod(cluster, "shop/web-node-1", static_uid="5e" * 16).create(cgroups, folder)
    hog = add_pod(cluster, "batch/etl-7").create(cgroups, folder)
    account = folder / "account"
    account.mkdir()
    (account / "token").write_text(token)
    shutil.copy(cluster.certificate, account / "ca.crt")
    daemon = start("--host-root", folder, "--interval", "200ms", "--detect-interval", "200ms",
                   match=None)
    # Whatever else runs on the machine must not become the cause.
    cgroups.file("", "cpu", "cpu.shares", "cpu.weight").write_text("10000")
    sender = send()

    tasks = run_both()
    await_event(web, r"Warning +Slowed .* cgperf-events +shop/web-node-1/app is [\d.]+(%| times) "
                     r"slower .* because of a pod in another namespace \(\d+ ms\)")
    await_event(hog, r"Warning +SlowsNeighbour .* batch/etl-7/app slows a pod in another namespace")
    assert "etl" not in describe(web) and "shop" not in describe(hog)

    # A new sender finds its Events, and counts nothing again.
    sender.stop()
    sender = send("--verbose")
    wait_for(lambda: "Slowed on shop" in sender.log() and "Neighbour on batch" in sender.log())
    sender.stop()
    assert {event["count"] for event in cluster.get("events", "-n", "shop")["items"]} == {1}

    # The incident ends while the API server is away.
    cluster.api_server.kill()
    cluster.api_server.wait()
    sender = send("--name-other-namespaces")
    for task in tasks:
        task.stop()
    wait_for(lambda: "will try again" in sender.log())
    wait_for(lambda: "OPEN" not in (listed := daemon.cgperf("incidents", web.name).stdout)
             and "UPDATED" not in listed, seconds=90, pause=0.5)
    cluster.start_api_server()
    await_event(web, r"Normal +NoLongerSlowed .* because of batch/etl-7/app .* That is over")
    await_event(hog, r"Normal +NoLongerSlowsNeighbour .* no longer slows shop/web-node-1/app")

    # The same happens again, and is folded.
    run_both()
    await_event(web, r"Warning +Slowed .*\(x2 over .* because of batch/etl-7/app")


def test_the_manuals_loop_turns_the_condition_into_a_taint(cluster):
    loop = re.search(r"```sh\n(.*?)```", (SOURCE / "docs/scheduler.md").read_text(), re.S)[1]
    plugin = json.loads((SOURCE / "contrib/node-problem-detector/cgperf.json").read_text())

    def is_tainted_when(status):
        conditions = [{"type": plugin["rules"][0]["condition"], "status": status}]
        cluster.run("kubectl", "patch", "node", NODE, "--subresource", "status", "-p",
                    json.dumps({"status": {"conditions": conditions}}))
        subprocess.run(["sh", "-ec", loop], env=cluster.env, check=True)
        return any(taint["effect"] == "PreferNoSchedule"
                   for taint in cluster.get("node", NODE)["spec"]["taints"])

    cluster.create("Node", {"name": NODE})
    assert [is_tainted_when(status) for status in ("False", "True", "True", "Unknown")] == [
        False, True, True, False]
