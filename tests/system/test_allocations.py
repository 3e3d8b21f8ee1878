# SPDX-License-Identifier: MIT
"""Each allocation fails in turn: each call stack that allocates, in the daemon or a library."""
import gzip
import http.client
import json
import re
import signal
import subprocess
import uuid

import pytest

from faulty import FAIL_ONCE, FAIL_STUCK, SECOND, SPARE, new_day, page_faults
from harness import wait_for
from web import samples

# With the second, all allocations fail from that one on, until the scene is over.
fates = pytest.mark.parametrize("fate", [FAIL_ONCE, FAIL_STUCK], ids=["once", "stuck"])
day = pytest.fixture(new_day, name="day")


def in_turn(day, scene, fate=FAIL_ONCE, afterwards=lambda: None):
    """Plays the scene until it has no allocation left that has not failed."""
    while True:
        day.panel.fate = fate
        try:
            scene()
        except (ConnectionError, http.client.HTTPException, Refused):
            if day.panel.fate == fate:
                raise
        spared, day.panel.fate = day.panel.fate == fate, SPARE
        afterwards()
        if spared:
            assert day.panel.n_points > 0, "nothing is being made to fail"
            return


class Refused(Exception):
    """An error or a closed connection, which is fair once an allocation has failed."""


def answer(client):
    response = client.receive()
    if response is None:
        raise Refused
    if response.HasField("error"):
        assert response.error.code == response.error.INTERNAL and response.done, response
        raise Refused
    return response


def ask(day, **body):
    with day.connect() as client:
        return answer(client.send(day.pb.Request(**body)))


def await_looks(day, n):
    goal = ask(day, status={}).status.detector.looks + n
    wait_for(lambda: ask(day, status={}).status.detector.looks >= goal, pause=0.005)


def settings(day):
    """With all that there is to start."""
    (day.folder / "fleet").write_text("job,cpu_model,mean,deviation\nweb,Any,1.2,0.1\n")
    (day.folder / "conf").write_text(
        f"listen = 0\nfleet-norms = {day.folder}/fleet\nmatch = {day.cgroups.path('job-*')}\n")
    return "--config", day.folder / "conf"


@pytest.mark.plain  # hundreds of starts
def test_at_the_start(day):
    def start():
        day.launch(*settings(day), "--engine", engine)
        if day.comes_up():
            wait_for(lambda: ask(day, status={}).status.detector.looks, pause=0.002)

    def recover():
        if day.daemon.process.returncode is None:
            day.recover()
            day.stop()
        day.check_norms()

    # What asking takes need not cost a start each.
    day.start(*settings(day), "--engine", "perf")
    in_turn(day, lambda: await_looks(day, 2))
    day.stop()
    for engine in "perf", "auto":
        in_turn(day, start, afterwards=recover)


@fates
def test_in_requests(day, cleanup, fate):
    def snapshot():
        found = ask(day, snapshot={}).snapshot
        day.check(found)
        assert len(found.containers) == len(day.names)
        assert all(page_faults(each).HasField("total") for each in found.containers)

    def selection():
        selectors = [day.names[day.steady], "image=nginx", "web-*", day.cgroups.path("job-0"), "no"]
        found = ask(day, snapshot={"selectors": selectors, "exited": True}).snapshot
        day.check(found)
        assert len(found.containers) == 2 and found.unmatched == ["no"]

    def tasks():
        (tree,) = ask(day, snapshot={"pids": [shell.pid]}).snapshot.containers
        return tree.usage.tasks

    def tree():
        assert tasks() in (0, 3)

    def status():
        assert ask(day, status={}).status.containers == len(day.names)

    def subscription():
        with day.connect() as client:
            client.send(day.pb.Request(id=1, subscribe={"selectors": ["web-*"]}))
            pushes = [answer(client).snapshot for _ in range(2)]
            client.send(day.pb.Request(id=2, cancel={"id": 1}))
            while not answer(client).done:
                continue
        for push in pushes:
            day.check(push)
        assert sum(page_faults(push.containers[0]).delta for push in pushes) == page_faults(
            pushes[-1].containers[0]).total

    def incidents():
        for follow in False, True:
            assert ask(day, incidents={"follow": follow}).done != follow

    def reload():
        before = day.daemon.log().count("reloaded")
        with open(day.folder / "conf", "a") as file:
            file.write(f"match = {day.cgroups.path(uuid.uuid4().hex)}\n")
        day.daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: day.daemon.log().count("reloaded") > before, pause=0.002)

    shell = cleanup.enter_context(subprocess.Popen("cat | cat", shell=True, stdin=subprocess.PIPE))
    day.add("job-0")
    day.start(*settings(day))
    day.work_in(day.steady, "job-0")
    day.recover()
    wait_for(lambda: tasks() == 3)
    for scene in snapshot, selection, tree, status, subscription, incidents, reload:
        in_turn(day, scene, fate)
    day.recover()
    day.stop()


@fates
def test_over_http(day, fate):
    def get(path, **headers):
        day.let_pass(1)  # for the limit on snapshots a second
        with day.http() as connection:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            body = response.read()
        if response.status in (500, 503):
            raise Refused
        assert response.status == 200
        return (gzip.decompress(body) if response.getheader("Content-Encoding") else body).decode()

    def metrics(**headers):
        text = get("/metrics?window=1s", **headers)
        ((_, total),) = samples(text, "cgperf_container_events_total", event="page-faults")
        assert total == faults and text.endswith("\n")
        assert all(re.fullmatch(r"# .*|cgperf_\w+({.*})? \S+", line) for line in text.splitlines())
        for _, seconds in samples(text, "cgperf_container_cpu_seconds_total"):
            day.check_cpu_ns(day.steady, seconds * SECOND, slack_ns=1000)

    def mesos():
        (container,) = json.loads(get("/monitor/statistics"))
        assert container["statistics"].get("mem_limit_bytes", 1 << 30) == 1 << 30

    def health():
        assert get("/healthz") == "ok\n"

    day.start("--listen", "0")
    day.recover()
    faults = page_faults(day.snapshot().containers[0]).total
    for scene in metrics, lambda: metrics(**{"Accept-Encoding": "gzip"}), mesos, health:
        in_turn(day, scene, fate)
    metrics()
    day.recover()
    day.stop()


@pytest.mark.parametrize("fate, engines", [(FAIL_ONCE, ["auto", "perf"]), (FAIL_STUCK, ["auto"])],
                         ids=["once", "stuck"])
def test_while_containers_come_and_go(day, fate, engines):
    """With ticks, looks, the runtimes' files, and a subscriber."""
    def come():
        born[:] = day.add_docker(), day.add(f"{day.steady}/lxc/{uuid.uuid4().hex}")
        day.work_in(*born)
        day.check(ask(day, snapshot={}).snapshot)
        await_looks(day, 1)

    def go():
        for cgroup in born:
            day.remove(cgroup)
        day.check(ask(day, snapshot={"exited": True}).snapshot)
        await_looks(day, 1)

    def clear():
        day.await_health()
        for cgroup in born:
            day.remove(cgroup)

    def refill():
        day.await_health()
        come()

    born = []
    for engine in engines:
        day.start("--engine", engine)
        in_turn(day, lambda: await_looks(day, 1) or ask(day, snapshot={}), fate)
        day.recover()
        in_turn(day, come, fate, clear)
        come()
        in_turn(day, go, fate, refill)
        clear()
        day.recover()
        day.stop()


@fates
def test_while_norms_are_saved(day, fate):
    def save():
        day.restore_norms()
        day.let_pass(301)
        wait_for(lambda: day.panel.fate != fate or day.norms.read_text() != day.NORMS, pause=0.002)

    def settle():
        saved_ns = day.wall_ns()
        wait_for(lambda: day.let_pass(301) or day.status().detector.norms_saved_ns > saved_ns,
                 pause=0.002)
        day.check_norms()

    day.start("--engine", "perf")
    day.recover()
    in_turn(day, save, fate, settle)
    day.stop()
