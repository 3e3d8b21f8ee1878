# SPDX-License-Identifier: MIT
"""cgperf-profiled on a socket of the test's own. tests/vm has it under systemd."""
import collections
import contextlib
import gzip
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from clients import Clock, cap, dial, is_closed, is_readable
from harness import BUILD, run, wait_for
from profiles import check_stacks, pprof_top, titled_counts

PAGE = "/debug/pprof/profile"
Reply = collections.namedtuple("Reply", "code headers body")


def parse(data):
    head, body = data.split(b"\r\n\r\n", 1)
    status, *lines = head.decode().split("\r\n")
    return Reply(int(status.split()[1]), dict(line.split(": ", 1) for line in lines), body)


class Service:
    def __init__(self, folder, *arguments, variables=None):
        if not (shutil.which("systemd-socket-activate") and shutil.which("curl")):
            pytest.skip("needs the packages systemd and curl")
        self.socket = str(folder / "profile.sock")
        self.log = folder / "profile.log"
        with open(self.log, "wb") as log:
            self.process = subprocess.Popen(
                ["systemd-socket-activate", "-l", self.socket,
                 *(f"--setenv={name}={value}" for name, value in (variables or {}).items()),
                 BUILD / "cgperf-profiled", "--socket", folder / "sock", *arguments], stderr=log)
        wait_for(lambda: "Listening on" in self.log.read_text())
        assert self.get("", "/").code == 404

    def get(self, query, page=PAGE, *options):
        return parse(subprocess.run(
            ["curl", "-qsSig", "--noproxy", "*", "--max-time", "60", "--unix-socket", self.socket,
             *options, f"http://localhost{page}?{query}"],
            check=True, stdout=subprocess.PIPE).stdout)

    def begin(self, query, more=""):
        """Returns the connection and the worker's pid, once that is sampling."""
        caller = socket.socket(socket.AF_UNIX)
        caller.settimeout(60)
        caller.connect(self.socket)
        caller.sendall(f"GET {PAGE}?{query} HTTP/1.1\r\n{more}\r\n".encode())
        (worker,) = wait_for(self.workers)
        wait_for(lambda: "perf_event" in Path(f"/proc/{worker}/maps").read_text())
        return caller, worker

    def workers(self):
        pid = self.process.pid
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def stop(self):
        if self.process.returncode is None:
            self.process.terminate()
            assert self.process.wait(timeout=60) == 0, self.log.read_text()


def read_reply(caller):
    with caller, caller.makefile("rb") as stream:
        return parse(stream.read())


def has_ended(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return "\nState:\tZ" in Path(f"/proc/{pid}/status").read_text()
    return True


@pytest.fixture
def serve(cleanup, folder):
    def start_service(*arguments, **options):
        started = Service(folder, *arguments, **options)
        cleanup.callback(started.stop)
        return started
    return start_service


@pytest.fixture
def web(cgroups, workload):
    cgroups.make("lxc/web", "lxc/idle", "plain")
    return workload("join", cgroups.folder("lxc/web"), "say", "ready", "spin", 60_000).expect(
        "ready")


@pytest.fixture
def service(web, start, serve):
    start(match=None)
    return serve()


def reported(reply):
    assert reply.code == 200, reply.body
    return int(re.match(r"(\d+) samples of \S+ in \S+, \d+ lost",
                        reply.headers["Cgperf-Report"])[1])


def test_every_format(service, folder):
    reply = service.get("container=web&seconds=0.4")
    (folder / "profile").write_bytes(reply.body)
    total, functions = pprof_top(folder / "profile")
    assert total == reported(reply) and functions["main"][1] > 0

    reply = service.get("format=stacks.gz&container=w%2A&seconds=0.4&event=task-clock&unwind=fp")
    samples = check_stacks(gzip.decompress(reply.body))
    assert (len(samples), samples[0].event) == (reported(reply), "task-clock")
    assert reply.headers["Content-Type"] == "application/gzip"

    reply = service.get("container=web&seconds=.4&format=folded")
    assert sum(int(line.split()[-1]) for line in reply.body.splitlines()) == reported(reply)

    reply = service.get("container=web&seconds=0.4&format=svg")
    assert titled_counts(reply.body)["workload"] == reported(reply)
    assert reply.headers["Content-Type"] == "image/svg+xml"
    assert re.search(r"uid 0, pid \d+ asks for container=web&seconds=0.4&format=svg",
                     service.log.read_text())


def expect_refusal(reply, code, text):
    assert (reply.code, reply.headers["Content-Type"]) == (code, "text/plain; charset=utf-8")
    assert text in reply.body.decode() and re.fullmatch(rb"[ -~]+\n", reply.body)


def test_bad_requests_need_no_daemon(serve):
    service = serve("--max-seconds", "10")
    for query, text in [
            ("", "name a container"),
            ("container", "container needs a value"),
            ("container=a&container=b", "container is given twice"),
            ("container=a%00b", "container takes no %00"),
            ("container=a&pid=1", 'unknown parameter "pid"'),
            ("container=a&seconds=10.1", "seconds may be at most 10"),
            *((f"container=a&seconds={text}", "seconds takes a number above zero")
              for text in ("0", "-1", "5m", "1e3", "1.2.3", "9" * 25, "9" * 99)),
            ("container=a&format=png", "format takes stacks, folded, pprof or svg"),
            ("container=a&unwind=lbr", "unwind takes dwarf or fp")]:
        expect_refusal(service.get(query), 400, text)

    expect_refusal(service.get("", "/debug/pprof/heap"), 404, f"the only page is {PAGE}")
    expect_refusal(service.get("container=a", PAGE, "-d", "x"), 405, "only GET")
    assert service.get("container=a", PAGE, "--head")[::2] == (405, b"")
    assert service.get("container=" + "a" * 20_000).code in (400, 413)
    expect_refusal(service.get("container=a"), 503, "cannot reach cgperfd at")


def test_only_one_container_with_samples_has_a_profile(service, cgroups):
    for query, code, text in [
            ("container=%1B[2J%0Ax", 404, 'no container matches "%1B[2J%0Ax"'),
            ("container=--pid=1", 404, "no container matches"),
            (f"container={cgroups.path('plain')}", 404, "no container matches"),
            ("container=*", 409, "matches 2 containers"),
            ("container=web&event=cylces", 400, "cylces"),
            ("container=idle", 422, "idle was idle")]:
        expect_refusal(service.get(f"{query}&seconds=0.1"), code, text)


def test_one_at_a_time_and_only_while_the_caller_stays(service):
    wait_for(lambda: service.get("").code == 400)
    at_rest = service.descriptors()

    for more, leave in [("", lambda caller: caller.close()),
                        ("", lambda caller: caller.shutdown(socket.SHUT_WR)),
                        ("Content-Length: 2\r\n\r\nbody", lambda caller: caller.close())]:
        caller, _ = service.begin("container=web&seconds=300", more)
        with caller:
            busy = service.get("container=idle&seconds=1")
            expect_refusal(busy, 429, "another profile is being taken")
            assert 200 < int(busy.headers["Retry-After"]) <= 300
            leave(caller)
            wait_for(lambda: not service.workers())

    assert reported(service.get("container=web&seconds=0.4")) > 0
    wait_for(lambda: service.descriptors() <= at_rest)


def test_the_profile_ends_with_its_container(service, web, cgroups):
    def ticks():
        return sum(map(int, Path(f"/proc/{web.process.pid}/stat").read_text().split()[13:15]))

    caller, _ = service.begin("container=web&seconds=300", "Connection: keep-alive\r\n")
    before = ticks()
    wait_for(lambda: ticks() > before + 40)
    web.stop()
    cgroups.remove("lxc/web")
    assert reported(read_reply(caller)) > 0


def test_it_outlives_a_worker(service):
    caller, worker = service.begin("container=web&seconds=300")
    os.kill(worker, signal.SIGKILL)
    expect_refusal(read_reply(caller), 500, "the worker was ended by signal 9")
    assert service.get("container=none").code == 404


@pytest.fixture
def timed(serve, folder):
    """A service whose clock stands still, and a function that moves it."""
    clock = Clock(folder)
    service = serve(variables=clock.variables)
    clock.stop()

    def advance(seconds):
        for step in 0, seconds:
            clock.advance(step)
            assert service.get("", "/").code == 404
    return service, advance


def test_a_worker_that_hangs_is_ended_a_minute_late(timed, folder, cleanup):
    service, advance = timed
    with socket.socket(socket.AF_UNIX) as silent_daemon:
        silent_daemon.bind(str(folder / "sock"))
        silent_daemon.listen()
        for _ in range(2):
            caller = dial(cleanup, service.socket,
                          f"GET {PAGE}?container=web&seconds=1 HTTP/1.1\r\n\r\n".encode())
            advance(60.9)
            assert not is_readable(caller)
            advance(0.2)
            expect_refusal(read_reply(caller), 504, "a minute after its end")
            wait_for(lambda: not service.workers())


def test_the_limits_on_callers(timed, cleanup):
    service, advance = timed
    cap(service.process, 8, 2)
    for size, code in (16384, 404), (16385, 400):
        request = b"GET / HTTP/1.1\r\nLong: ".ljust(size + 2, b"x") + b"\r\n\r\n"
        assert read_reply(dial(cleanup, service.socket, request)).code == code

    callers = []
    for _ in range(32):
        callers.append(dial(cleanup, service.socket, b"GET"))
    advance(4.9)
    assert sum(map(is_closed, callers)) == 1
    advance(0.2)
    assert all(map(is_closed, callers))


def test_a_caller_has_a_minute_to_read(web, start, serve, folder):
    start(match=None)
    clock = Clock(folder)
    service = serve(variables=clock.variables)
    caller, worker = service.begin("container=web&seconds=1&format=folded")
    with caller:
        # Padded, so that the socket cannot take it all.
        os.truncate(f"/proc/{worker}/fd/1", 16 << 20)
        assert caller.recv(12) == b"HTTP/1.1 200"
        clock.stop()
        for seconds, code in (45, 429), (15, 404):
            clock.advance(seconds)
            service.get("", "/")
            assert is_closed(caller) == (code != 429)
            assert service.get("container=none").code == code


def test_a_caller_bound_to_a_long_path(serve, folder):
    service = serve()
    with socket.socket(socket.AF_UNIX) as caller:
        caller.settimeout(60)
        caller.bind(f"{folder}/".ljust(107, "x"))
        caller.connect(service.socket)
        caller.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert read_reply(caller).code == 404


@pytest.mark.parametrize("how, status", [(signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_no_worker_outlives_it(service, how, status):
    caller, worker = service.begin("container=web&seconds=300")
    with caller:
        service.process.send_signal(how)
        assert service.process.wait(timeout=60) == status, service.log.read_text()
        wait_for(lambda: has_ended(worker))


def test_it_serves_on_no_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = subprocess.run(
            ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" 3<&0', BUILD / "cgperf-profiled"],
            stdin=listener, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == 2 and "one listening Unix socket" in result.stderr


def test_options():
    for wrong in "--max-seconds=0", "--max-seconds=3601", "--max-seconds=5m", "--port", "web":
        result = run("cgperf-profiled", wrong)
        assert result.returncode == 2 and wrong.split("=")[0] in result.stderr
    options, _examples = run("cgperf-profiled", "--help").stdout.split("\nExamples:\n")
    assert set(re.findall(r"--([a-z-]+)", options)) == set(
        re.findall(r"Fl -([a-z-]+)", (BUILD / "man/cgperf-profiled.8").read_text()))
