# SPDX-License-Identifier: MIT
"""A selector means the same in every subcommand: live, in the history and in a recording."""
import json
import os

import pytest

from harness import run, wait_for
from test_history import QUICK, await_store, rfc3339
from test_incidents import STAGED, incident
from test_profile_service import Service
from test_top import Top

IDS = {name: f"3f9a{i:x}" + "0" * 59 for i, name in enumerate([
    "shop/redis-0/redis", "shop/redis-0/exporter", "shop/redis-1/redis", "shop/api-0/web", "web",
    "shop/api-0/POD", "lab/cache/memcached", "lab/site-0/cache"])}
REDIS_0, EXPORTER, REDIS_1, API, WEB, SANDBOX, MEMCACHED, CACHE = IDS

# A selector, and the names that it chooses.
CASES = {
    "redis": [REDIS_0, REDIS_1],
    "redis-0": [REDIS_0, EXPORTER],
    "shop/redis-0": [REDIS_0, EXPORTER],
    "pod/redis-0": [REDIS_0, EXPORTER],
    "redis-0/redis": [REDIS_0],
    "redis-?": [REDIS_0, EXPORTER, REDIS_1],
    "api-0": [API, SANDBOX],
    "shop/redis/redis": [REDIS_0, REDIS_1],
    f"containerd://{IDS[REDIS_1]}": [REDIS_1],
    f"docker://{IDS[WEB]}": [WEB],
    f"cri-o://{IDS[API]}": [API],
    f"containerd://{IDS[API]:.13}": [API],
    "container=web": [API],
    "web": [WEB],
    "cache": [MEMCACHED, CACHE],  # A container's name hides no pod.
    **{nothing: [] for nothing in (
        "redi", "edis", "shop", "lab/redis-0", "shop/redis", "docker://web", "docker://", "inner",
        "lxc/inner", "web/inner", "inn*")},
}


@pytest.fixture
def node(start, cgroups, folder):
    """A daemon with those containers, and with nested ones that Docker's web named after them."""
    for name, container_id in IDS.items():
        if name == WEB:
            path = f"var/lib/docker/containers/{container_id}/config.v2.json"
            content = {"Name": "/web", "Config": {}}
            cgroups.make(*(f"docker/{container_id}/lxc/{nested}"
                           for nested in ("inner", "redis", "redis-0")))
        else:
            namespace, pod, own = name.split("/")
            path = ("run/containerd/io.containerd.runtime.v2.task/k8s.io/"
                    f"{container_id}/config.json")
            content = {"annotations": {f"io.kubernetes.cri.{key}": value for key, value in {
                "sandbox-namespace": namespace, "sandbox-name": pod,
                **({"container-type": "sandbox"} if own == "POD" else
                   {"container-type": "container", "container-name": own})}.items()}}
            cgroups.make(cgroup_of(name))
        (folder / path).parent.mkdir(parents=True)
        (folder / path).write_text(json.dumps(content))

    daemon = start(*QUICK, "--detect-interval", "50ms", "--host-root", folder, match=None,
                   program=STAGED, env={**os.environ, "STAGE_SCRIPT": str(folder / "script")})
    wait_for(lambda: set(IDS) <= {c.get("name") for c in daemon.containers().values()})
    return daemon


def cgroup_of(name):
    uid = name.split("/")[1].encode().hex().ljust(32, "0")
    return f"kubepods/burstable/pod{uid}/cri-containerd-{IDS[name]}.scope"


def names_in(output):
    """Of the last snapshot."""
    return sorted(c.get("name", c["id"])
                  for c in json.loads(output.splitlines()[-1]).get("containers", []))


@pytest.mark.parametrize("source", ["live", "history", "recording"])
def test_what_each_form_chooses(node, folder, cgroups, source):
    assert node.cgperf("watch", "--count", "1", "-o", folder / "all").returncode == 0
    command = {"live": ["stat"], "history": ["stat", "--at", rfc3339(await_store(node))],
               "recording": ["watch", "--replay", folder / "all"]}[source]
    nested = cgroups.path(f"docker/{IDS[WEB]}/lxc/inner")

    for selector, wanted in {**CASES, nested: [nested], f"docker://{nested}": []}.items():
        result = node.cgperf(*command, "--json", selector)
        assert (names_in(result.stdout), result.returncode) == (sorted(wanted), int(not wanted)), \
            selector
    assert "begins more than one id" in node.cgperf(*command, "containerd://3f9a").stderr


def test_a_name_that_an_owner_gave_is_selected_only_as_that_owners(folder):
    (folder / "recording").write_text(json.dumps({"time_ns": 1, "containers": [
        {"id": "a", "name": API},
        {"id": "/user/b", "tenant": "/user", "name": "alice//web", "job": "/user//web"}]}) + "\n")

    for selector, wanted in [("web", API), ("*/web", API), ("*web", API),
                             ("alice//web", "alice//web"), ("*//web", "alice//web")]:
        assert names_in(run("cgperf", "watch", "--json", "--replay", folder / "recording",
                            selector).stdout) == [wanted], selector


def test_subscriptions_exports_and_top_take_a_pod(node, folder, cleanup):
    assert node.cgperf("watch", "--count", "1", "-o", folder / "all").returncode == 0
    await_store(node)
    for options in ["--count", "1"], ["--since", "1h"]:
        assert names_in(node.cgperf("watch", "--json", *options, "redis-0").stdout) == \
            [EXPORTER, REDIS_0]

    top = Top(folder, ["--replay", folder / "all", "redis-0"], (120, 24), {})
    cleanup.callback(top.tmux, "kill-server")
    assert REDIS_1 not in top.until(lambda screen: EXPORTER in screen and REDIS_0 in screen)


def test_why_explains_the_container_that_does_a_pods_work(node, cgroups, workload):
    workload("join", cgroups.folder(cgroup_of(EXPORTER)), "spin", 100).finish()
    for past in [], ["--at", rfc3339(await_store(node))]:
        lines = node.cgperf("why", *past, "redis-0").stdout.splitlines()[bool(past):]
        assert [line.split()[0] for line in lines[:3]] == ["CONTAINER", "exporter", "redis"]
        assert lines[4].startswith(f"{EXPORTER}, last ")
        assert node.cgperf("why", *past, "api-0").stdout.splitlines()[bool(past)].startswith(
            f"{API}, last ")


def test_profile_and_probe_list_the_choices(node, folder, cleanup):
    service = Service(folder)
    cleanup.callback(service.stop)

    for selector in "redis", "redis-0":
        for message in (*(node.cgperf(verb, selector).stderr for verb in ("profile", "probe")),
                        service.get(f"container={selector}").body.decode()):
            start, choices = message.strip().split("; choose one: ")
            assert start.endswith(f'"{selector}" matches 2 containers')
            assert sorted(choices.split(", ")) == sorted(CASES[selector])
    assert f"sampling {API} on" in node.cgperf("profile", "--seconds", "0.1", "api-0").stderr


def test_incidents_are_chosen_by_the_same_rule(node, folder):
    def victims(*arguments):
        result = node.cgperf("incidents", "--json", *arguments)
        assert result.returncode == 0, result.stderr
        return sorted(json.loads(line)["victim_name"] for line in result.stdout.splitlines())

    gone = "shop/gone-0/worker"
    now_ns = node.stat()["time_ns"]
    (folder / "draft").write_text("".join(json.dumps(incident(
        str(i), time_ns=now_ns, since_ns=now_ns, victim=IDS.get(name, "gone"), victim_name=name,
        victim_job=name.replace("-0", "").replace("-1", ""))) + "\n"
        for i, name in enumerate([REDIS_0, REDIS_1, API, WEB, gone])))
    (folder / "draft").rename(folder / "script")
    wait_for(victims)

    for selector, wanted in {
            "web": [WEB], "redis": [REDIS_0, REDIS_1], "redis-0": [REDIS_0], "container=web": [API],
            f"cri-o://{IDS[API]}": [API], "gone-0": [gone], "shop/gone/worker": [gone],
            "redi": []}.items():
        assert victims(selector) == victims("--since", "1h", selector) == wanted, selector
    result = node.cgperf("incidents", "3f9a")
    assert result.returncode == 1 and result.stderr.count("begins more than one id") == 1
