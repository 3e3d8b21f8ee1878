# SPDX-License-Identifier: MIT
"""cgperf-events, between scripted incidents and a stand-in for the API server on loopback."""
import http.server
import json
import os
import re
import shutil
import signal
import ssl
import threading
import time

import pytest

from clients import Clock, check_peak
from harness import BUILD, run, wait_for
from kubernetes_node import NODE, Pod, Sender, make_certificate
from test_incidents import report, staged  # noqa: F401 (fixtures)

pytestmark = pytest.mark.skipif(not (BUILD / "cgperf-events").exists(),
                                reason="built with --disable-kubernetes")

S = 10**9
WEB, CACHE, HOG = Pod("shop/web-0"), Pod("shop/cache-0"), Pod("batch/etl-7")


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((time.monotonic(), self.path))
        status, answer = self.server.answer(self, body)
        if self.server.answers_to_lose and status < 300 and body:
            self.server.answers_to_lose -= 1
            self.close_connection = True
            return
        text = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(text))
        if status == 429:
            self.send_header("Retry-After", 2)
        self.end_headers()
        self.wfile.write(text)

    do_PATCH = do_POST

    def log_message(self, *_):
        pass


class ApiServer(http.server.ThreadingHTTPServer):
    """Creates and patches Events. `refusals` has a status for a namespace, or for "*"."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.events, self.requests, self.refusals, self.answers_to_lose = {}, [], {}, 0
        self.folder, self.account = folder, folder / "account"
        self.account.mkdir()
        self.issue_token("first")
        self.trust(self.present("cluster"))
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def issue_token(self, token):
        self.token = token
        (self.account / "token").write_text(token + "\n")

    def present(self, name, **options):
        files = make_certificate(self.folder, name, **options)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*files)
        self.context = context
        return files[0]

    def trust(self, certificate):
        shutil.copy(certificate, self.account / "ca.crt")

    def get_request(self):
        client, address = super().get_request()
        return self.context.wrap_socket(client, server_side=True), address

    def answer(self, request, body):
        namespace, name = re.fullmatch(r"/api/v1/namespaces/([a-z-]+)/events(?:/(.+))?",
                                       request.path).groups()
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return 401, {"message": "Unauthorized"}
        if status := self.refusals.get(namespace) or self.refusals.get("*"):
            return status, {"message": "as scripted"}
        if request.command == "POST":
            assert body["metadata"]["namespace"] == body["involvedObject"]["namespace"] == namespace
            stored = self.events.setdefault(body["metadata"]["name"], body)
            return (201, body) if stored is body else (409, {"message": "already exists"})
        assert request.headers["Content-Type"] == "application/merge-patch+json"
        stored = self.events[name]
        stored.update(body, metadata={**stored["metadata"], **body.get("metadata", {})})
        return 200, stored

    def on(self, pod, reason=None):
        return [event for event in list(self.events.values())
                if event["involvedObject"]["uid"] == pod.uid and reason in (None, event["reason"])]

    def one(self, pod, reason, count=1):
        wait_for(lambda: any(event["count"] >= count for event in self.on(pod, reason)))
        (event,) = self.on(pod, reason)
        assert event["count"] == count
        return event

    def stop(self):
        self.shutdown()
        self.server_close()


class Rig:
    def __init__(self, folder, own, start_daemon, report_now):
        self.own, self.report = own, report_now
        self.start_daemon = lambda: start_daemon("--log-level", "error", "--history", "off",
                                                 "--host-root", folder, match=None)
        self.server = own(ApiServer(folder))
        self.daemon = self.start_daemon()

    def send(self, *arguments, **options):
        self.sender = self.own(Sender(self.daemon.socket, self.server.server_port,
                                      self.server.account, *arguments, **options))
        self.await_log("cgperfd at")

    def await_log(self, text):
        wait_for(lambda: text in self.sender.log())

    def settle(self):
        """Returns once all that was reported before has been dealt with."""
        last = Pod("last/one")
        self.report(incident(last))
        self.server.one(last, "Slowed")
        del self.server.events[self.server.on(last)[0]["metadata"]["name"]]


@pytest.fixture
def rig(folder, own, staged, report):  # noqa: F811
    return Rig(folder, own, staged, report)


def suspect(pod, **fields):
    return {"id": pod.id, "name": pod.name, "job": pod.name, "cgroup": "/" + pod.path,
            "wait_ns": 2 * S, **fields}


def incident(victim, /, *suspects, age_s=60, **fields):
    since_ns = time.time_ns() - age_s * S
    return {"id": f"{victim.pod}-{since_ns}", "since_ns": since_ns, "time_ns": since_ns + 10 * S,
            "state": "OPEN", "victim": victim.id, "victim_name": victim.name,
            "victim_cgroup": "/" + victim.path, "harm": "CPU_WAIT", "slowdown": 1.5,
            "cause": "NEIGHBOUR" if suspects else "OWN_QUOTA",
            "evidence": {"measure": "cpu_wait", "observed": 0.3, "window_ns": 10 * S,
                         "ran_ns": 4 * S, "wait_ns": 3 * S, "lost_ns": 2 * S},
            "suspects": [each if isinstance(each, dict) else suspect(each) for each in suspects],
            **fields}


def later(message, state, **fields):
    return {**message, "state": state, "time_ns": message["time_ns"] + 10 * S, **fields}


FIGURES = "(in 10 s it ran 4000 ms, and lost 2000 ms of the 3000 ms that it waited for a CPU)"


def test_both_pods_hear_when_an_incident_opens_and_closes(rig):
    rig.send()
    rig.report(opened := incident(WEB, CACHE))
    event = rig.server.one(WEB, "Slowed")
    assert event["involvedObject"] == {"apiVersion": "v1", "kind": "Pod", "namespace": "shop",
                                       "name": "web-0", "uid": WEB.uid}
    assert (event["type"], event["source"]["host"]) == ("Warning", NODE)
    assert event["lastTimestamp"] == time.strftime("%FT%TZ", time.gmtime(opened["time_ns"] // S))
    assert event["message"] == (
        f"shop/web-0/app is 50% slower {FIGURES} because of shop/cache-0/app (2000 ms).")
    assert rig.server.one(CACHE, "SlowsNeighbour")["message"] == (
        f"shop/cache-0/app slows shop/web-0/app, which is 50% slower {FIGURES}.")

    rig.report(later(opened, "CLOSED"))
    assert "was up to 50% slower" in rig.server.one(WEB, "NoLongerSlowed")["message"]
    assert rig.server.one(CACHE, "NoLongerSlowsNeighbour")["type"] == "Normal"
    rig.settle()
    assert len(rig.server.events) == 4


@pytest.mark.parametrize("allowed", [False, True])
def test_another_namespace_is_named_only_if_that_is_allowed(rig, allowed):
    rig.send(*["--name-other-namespaces"] * allowed)
    nameless = Pod("batch/late")
    opened = incident(WEB, suspect(HOG, whole_job=True), suspect(nameless, name=""),
                      {"id": "backup.service", "cgroup": "/system.slice/backup.service"})
    rig.report(opened)
    rig.report(later(opened, "CLOSED"))
    rig.settle()

    assert len(rig.server.events) == 4
    for reader, secrets in [(WEB, [HOG.name, nameless.id, "backup"]), (HOG, [WEB.name, "4000 ms"])]:
        for event in rig.server.on(reader):
            assert all((secret in json.dumps(event)) == allowed for secret in secrets)
    if not allowed:
        assert not re.search(f"batch|etl|{HOG.uid}|{HOG.id}", json.dumps(rig.server.on(WEB)))
        assert not re.search(f"shop|web|{WEB.uid}|{WEB.id}", json.dumps(rig.server.on(HOG)))
        assert rig.server.one(HOG, "SlowsNeighbour")["message"] == (
            "batch/etl-7/app, with others of its job, slows a pod in another namespace, which is "
            "50% slower (waiting for a CPU).")


def test_the_uid_is_found_in_every_layout_and_only_pods_get_events(rig):
    rig.send()
    static, sliced, inside = Pod("kube-system/etcd-n.1", "0f" * 16), Pod("a/b"), Pod("a/c")
    long = Pod("a/" + "x" * 239 + ".y" * 7)
    sliced.path = ("kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod"
                   f"{sliced.uid.replace('-', '_')}.slice/cri-containerd-{sliced.id}.scope")
    inside.path = ("system.slice/containerd.service/kubepods-besteffort-pod"
                   f"{inside.uid.replace('-', '_')}.slice:cri-containerd:{inside.id}")
    rig.report(*map(incident, [static, sliced, inside, long]),
               incident(WEB, victim_cgroup=f"/docker/{WEB.id}"),
               incident(WEB, victim_name="../web/app"), incident(WEB, victim_name="a/b?c/d"),
               incident(WEB, victim=f"/user.slice/{WEB.path}"))
    rig.settle()
    assert [event["involvedObject"]["uid"] for event in rig.server.events.values()] == [
        static.uid, sliced.uid, inside.uid, long.uid]
    assert "own CPU quota. Raise the quota" in rig.server.one(static, "Slowed")["message"]
    assert re.fullmatch(r"x{239}\.[0-9a-f]{8}", rig.server.one(long, "Slowed")["metadata"]["name"])


def test_a_nested_suspect_counts_for_its_pod_and_a_lookalike_does_not(rig, cgroups, folder):
    for pod in HOG, CACHE:
        pod.create(cgroups, folder)
        wait_for(lambda: rig.daemon.cgperf("stat", pod.name).returncode == 0)
    rig.send()
    paths = cgroups.path(f"{HOG.path}/docker/inner"), cgroups.path(f"user.slice/{CACHE.path}")
    rig.report(incident(WEB, *({"id": path, "cgroup": path} for path in paths)))
    rig.settle()
    assert rig.server.one(HOG, "SlowsNeighbour")["message"].startswith("batch/etl-7/app slows")
    assert not rig.server.on(CACHE) and "cache" not in rig.server.one(WEB, "Slowed")["message"]


def test_a_suspect_that_is_cleared_hears_of_it(rig):
    rig.send()
    rig.report(opened := incident(WEB, HOG))
    rig.server.one(HOG, "SlowsNeighbour")
    rig.report(later(opened, "UPDATED", suspects=[suspect(CACHE)]))
    rig.server.one(CACHE, "SlowsNeighbour")
    assert rig.server.one(HOG, "NoLongerSlowsNeighbour")["message"] == (
        "batch/etl-7/app no longer slows a pod in another namespace.")


def test_each_member_that_stands_for_a_job_hears_of_both_start_and_end(rig):
    rig.send()
    last = Pod("batch/etl-8")
    rig.report(opened := incident(WEB, suspect(HOG, whole_job=True)))
    rig.server.one(HOG, "SlowsNeighbour")
    rig.report(later(opened, "CLOSED", suspects=[suspect(last, whole_job=True)]))
    rig.settle()
    for pod in HOG, last:
        assert [event["reason"] for event in rig.server.on(pod)] == [
            "SlowsNeighbour", "NoLongerSlowsNeighbour"]


def test_repeats_are_counted_once_each_across_restarts_and_lost_answers(rig):
    first, second, third = (incident(WEB, HOG, age_s=age) for age in (300, 200, 100))
    ancient = incident(CACHE, HOG, age_s=4000, state="CLOSED")
    rig.report(ancient, later(first, "CLOSED"))
    rig.server.answers_to_lose = 1
    rig.send()
    rig.server.one(WEB, "NoLongerSlowed")
    rig.report(second)
    rig.server.one(WEB, "Slowed", 2)
    rig.report(later(second, "UPDATED", slowdown=1.8))
    wait_for(lambda: "80% slower" in rig.server.one(WEB, "Slowed", 2)["message"])

    rig.sender.stop()
    rig.report(later(second, "CLOSED"), third)
    rig.send()
    rig.settle()
    assert {event["reason"]: event["count"] for event in rig.server.events.values()} == {
        "Slowed": 3, "SlowsNeighbour": 3, "NoLongerSlowed": 2, "NoLongerSlowsNeighbour": 2}
    assert len(rig.server.events) == 4


def test_it_outlasts_the_daemon(rig):
    rig.daemon.stop()
    rig.send()
    rig.daemon = rig.start_daemon()
    goes_on, is_lost = incident(WEB), incident(CACHE)
    rig.report(goes_on, is_lost)
    rig.settle()

    rig.daemon.process.kill()
    rig.daemon.process.wait()
    shutil.rmtree(rig.daemon.state, ignore_errors=True)
    wait_for(lambda: rig.sender.log().count("waiting for cgperfd") >= 2)
    # A daemon takes up its incidents before it serves, but the script can only do so after.
    rig.sender.process.send_signal(signal.SIGSTOP)
    try:
        rig.daemon = rig.start_daemon()
        rig.report(goes_on)
    finally:
        rig.sender.process.send_signal(signal.SIGCONT)
    assert "may still be" in rig.server.one(CACHE, "IncidentInterrupted")["message"]
    rig.settle()
    assert rig.server.on(WEB) == [rig.server.one(WEB, "Slowed")]


def test_what_happens_while_the_server_is_away_comes_when_it_is_back(rig):
    rig.server.refusals["*"] = 503
    rig.send()
    for age_s in 300, 200, 100:
        rig.report(opened := incident(WEB, HOG, age_s=age_s))
        rig.report(later(opened, "CLOSED"))
    rig.await_log("status 503: as scripted")
    rig.server.refusals.clear()
    for pod, reason in (WEB, "Slowed"), (WEB, "NoLongerSlowed"), (HOG, "SlowsNeighbour"):
        rig.server.one(pod, reason, 3)
    assert rig.sender.log().count("will try again") == 1


@pytest.mark.parametrize("status, is_retried", [(403, True), (404, False), (422, False)])
def test_a_namespace_that_refuses_holds_up_no_other(rig, status, is_retried):
    rig.server.refusals["shop"] = status
    rig.send()
    rig.report(*(incident(Pod(f"shop/pod-{i}")) for i in range(10)), incident(WEB, HOG))
    rig.server.one(HOG, "SlowsNeighbour")
    assert len(rig.server.requests) == 12
    assert f"status {status}" in rig.sender.log()
    rig.server.refusals.clear()
    rig.sender.stop()
    assert bool(rig.server.on(WEB)) == is_retried


@pytest.mark.slow
def test_it_waits_as_long_as_the_server_asks(rig):
    rig.server.refusals["*"] = 429
    rig.send()
    rig.report(incident(WEB))
    rig.await_log("status 429")
    rig.server.refusals.clear()
    rig.server.one(WEB, "Slowed")
    assert rig.server.requests[1][0] - rig.server.requests[0][0] >= 2


def test_the_token_is_read_again(rig):
    rig.send()
    rig.settle()
    rig.server.issue_token("second")
    rig.settle()
    assert "401" not in rig.sender.log()


def test_a_new_reason_for_failing_is_logged_at_once(rig):
    rig.server.refusals["*"] = 503
    rig.send()
    rig.report(incident(WEB))
    rig.await_log("status 503")
    rig.server.present("other")
    rig.await_log("certificate")


@pytest.mark.parametrize("flaw", ["authority", "address"])
def test_a_wrong_certificate_gets_no_request(rig, flaw):
    if flaw == "address":
        rig.server.trust(rig.server.present("other", address="127.0.0.2"))
    else:
        rig.server.present("other")
    rig.send()
    rig.report(incident(WEB))
    rig.await_log("will try again")
    assert "certificate" in rig.sender.log() and not rig.server.requests

    rig.server.trust(rig.server.present("renewed"))
    rig.server.one(WEB, "Slowed")


@pytest.mark.slow
def test_a_flood_is_paced_and_bounded_and_costs_only_its_own_namespace(rig):
    rig.send()
    rig.await_log("following")
    flood = [incident(Pod(f"flood/pod-{i}")) for i in range(2200)]
    began = time.monotonic()
    rig.report(*flood[:100], incident(WEB), *flood[100:])
    rig.await_log("the oldest of namespace flood are lost")
    rig.server.one(WEB, "Slowed")
    wait_for(lambda: len(rig.server.requests) > 21)
    assert len(rig.server.requests) <= 20 + 2 * (time.monotonic() - began)
    check_peak(rig.sender.process, 28)
    rig.server.refusals["*"] = 503
    rig.sender.stop()
    assert int(re.search(r"with (\d+) Events unsent", rig.sender.log())[1]) <= 2000


def test_the_events_of_a_long_incident_are_renewed(rig, folder):
    clock = Clock(folder)
    clock.stop()
    rig.send("--verbose", env=clock.variables)
    rig.report(incident(WEB))
    rig.await_log("Slowed on shop/web-0")
    rig.server.events.clear()
    clock.advance(1201)
    rig.settle()
    rig.server.one(WEB, "Slowed")


@pytest.mark.parametrize("arguments, status, words", [
    ([], 2, "give --server"),
    (["--server", "http://127.0.0.1:1", "--node", "n"], 2, "https://"),
    (["--server", "https://127.0.0.1:1"], 2, "NODE_NAME"),
    (["--server", "https://127.0.0.1:1", "--node", "n"], 1, "/token: No such file"),
    (["more"], 2, "unexpected argument")])
def test_what_is_missing_is_named(folder, arguments, status, words):
    result = run("cgperf-events", "--account-dir", folder, "--socket", os.devnull, *arguments,
                 env={})
    assert result.returncode == status and words in result.stderr
