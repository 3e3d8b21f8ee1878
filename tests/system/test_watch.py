"""cgperf watch: what it prints, what it says, and how it ends."""
import contextlib
import json
import os
import re
import select
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest

from harness import BUILD, ONLY_TICKS, counter, faults, run, wait_for

N = 20_000


class Watch:
    """Runs in the background, with its output and its messages in files."""

    def __init__(self, daemon, *arguments, **options):
        self.output, self.log = (daemon.log_file.with_name(uuid.uuid4().hex) for _ in range(2))
        with open(self.output, "wb") as output, open(self.log, "wb") as log:
            self.process = subprocess.Popen(
                [BUILD / "cgperf", "--socket", daemon.socket, "watch", *arguments],
                **{"stdout": output, "stderr": log, **options})

    def snapshots(self):
        return [json.loads(line) for line in self.output.read_bytes().split(b"\n")[:-1]]

    def records(self, cgroup):
        return [container for snapshot in self.snapshots()
                for container in snapshot.get("containers", []) if container["cgroup"] == cgroup]

    def wait_for_exit_of(self, cgroup):
        wait_for(lambda: any(record.get("exited") for record in self.records(cgroup)))
        return self.records(cgroup)

    def wait_for_more(self, n=2):
        seen = len(self.snapshots())
        wait_for(lambda: len(self.snapshots()) >= seen + n)
        return self

    def messages(self):
        return self.log.read_text().splitlines()

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
        yield
        self.process.send_signal(signal.SIGCONT)

    def end(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(timeout=60)


def watcher(cleanup):
    def start_watch(*arguments, **options):
        started = Watch(*arguments, **options)
        cleanup.callback(started.end, signal.SIGKILL)
        return started
    return start_watch


@pytest.fixture
def watch(cleanup):
    return watcher(cleanup)


@pytest.fixture
def daemon(start, cgroups):
    cgroups.make("a")
    return start("--interval", "50ms")


def assert_deltas_add_up(records):
    for event in "page-faults", "context-switches":
        running = 0
        for record in records:
            running += counter(record, event).get("delta", 0)
            assert running == counter(record, event)["total"]


def test_deltas_add_up_exactly_to_the_totals(start, cgroups, workload, watch, engine):
    cgroups.make("a")
    daemon = start("--engine", engine, "--interval", "10ms")
    workload("join", cgroups.folder("a"), "faults", N).finish()
    watching = watch(daemon, "--json", "--interval", "30ms").wait_for_more()
    for _ in range(3):
        workload("join", cgroups.folder("a"), "faults", N).finish()
        daemon.stat()
    total = faults(daemon.one(cgroups.path("a")))
    wait_for(lambda: faults(watching.records(cgroups.path("a"))[-1]) == total)

    assert watching.end() == 0 and total == pytest.approx(4 * N, rel=0.01)
    assert_deltas_add_up(watching.records(cgroups.path("a")))


def test_a_container_that_lives_200_ms_comes_with_its_final_count(start, cgroups, workload, watch,
                                                                  engine):
    daemon = start("--engine", engine, "--interval", "1s")
    watching = watch(daemon, "--json").wait_for_more(1)
    cgroups.make("brief")
    if engine == "perf":  # which counts only from when the daemon has seen the cgroup
        wait_for(daemon.containers)
    workload("join", cgroups.folder("brief"), "faults", N, "spin", 150).finish()
    cgroups.remove("brief")
    watching.wait_for_exit_of(cgroups.path("brief"))

    *earlier, last = records = watching.wait_for_more(1).records(cgroups.path("brief"))
    assert last["exited"] and not any("exited" in record for record in earlier)
    assert faults(last) == pytest.approx(N, rel=0.01)
    assert_deltas_add_up(records)


def fill_buffers(daemon):
    """The kernel reckons each message in a socket at 512 bytes or more."""
    messages = int(Path("/proc/sys/net/core/wmem_default").read_text()) // 512
    ticks = daemon.status()["ticks"]
    wait_for(lambda: daemon.status()["ticks"] > ticks + messages + 60)


def test_a_stopped_watch_is_told_what_it_missed_and_loses_no_counts(start, cgroups, workload,
                                                                    watch):
    cgroups.make("a")
    daemon = start("--interval", "10ms")
    watching = watch(daemon, "--json").wait_for_more()
    with watching.paused():
        fill_buffers(daemon)
        workload("join", cgroups.folder("a"), "faults", N).finish()
        cgroups.remove("a")
    records = watching.wait_for_exit_of(cgroups.path("a"))
    assert watching.end() == 0

    dropped = [s["dropped"] for s in watching.snapshots() if s.get("dropped")]
    told = re.findall(r"missed (\d+) snapshot", watching.log.read_text())
    assert sum(dropped) > 30 and list(map(int, told)) == dropped
    assert faults(records[-1]) == pytest.approx(N, rel=0.01)
    assert_deltas_add_up(records)


def test_a_stopped_watch_is_told_of_exits_that_the_daemon_has_forgotten(start, cgroups, watch):
    cgroups.make(*(f"idle{i}" for i in range(40)))
    daemon = start("--interval", "10ms", *ONLY_TICKS)
    watching = watch(daemon, "--json", "--fields", "tasks").wait_for_more()
    with watching.paused():
        fill_buffers(daemon)
        for _ in range(11):
            cgroups.make(*map(str, range(100)))
            wait_for(lambda: daemon.status()["containers"] == 140)
            for name in range(100):
                os.rmdir(cgroups.folder(name))
            wait_for(lambda: daemon.status()["containers"] == 40)
    told = wait_for(lambda: re.search(r"missed (\d+) containers", watching.log.read_text()))
    assert watching.end() == 0

    sent = sum("exited" in c for snapshot in watching.snapshots() for c in snapshot["containers"])
    assert sent + int(told[1]) == 1100


def test_it_reconnects_and_says_so_once(daemon, start, cgroups, workload, watch):
    watching = watch(daemon, "--json").wait_for_more()
    daemon.stop()
    wait_for(watching.messages)
    start("--interval", "50ms")
    wait_for(lambda: "reconnected" in watching.log.read_text())
    workload("join", cgroups.folder("a"), "faults", N).finish()
    wait_for(lambda: faults(watching.records(cgroups.path("a"))[-1]) >= N)

    assert watching.end() == 0
    lost, back = (line for line in watching.messages() if "fell behind" not in line)
    assert f"lost cgperfd at {daemon.socket}" in lost and "reconnected" in back
    records = watching.records(cgroups.path("a"))
    assert records[0]["since_ns"] == records[-1]["since_ns"]
    assert_deltas_add_up([r for r in records if r["since_ns"] == records[-1]["since_ns"]])


def test_a_signal_ends_the_wait_for_the_daemon(daemon, watch):
    watching = watch(daemon, "--json").wait_for_more()
    daemon.stop()
    wait_for(lambda: "lost cgperfd" in watching.log.read_text())
    assert watching.end(signal.SIGINT) == 0


def test_tables_come_under_their_time(daemon, cgroups):
    before = time.time()
    result = daemon.cgperf("watch", "--count", "3", env={"TZ": "UTC"})
    stamps = re.findall(r"^(\S+ \S+)\.\d{3}.*\nCONTAINER .*\n.*/a ", result.stdout, re.MULTILINE)

    assert result.returncode == 0 and len(stamps) == 3
    first, last = (time.strftime("%F %T", time.gmtime(t)) for t in (before, time.time()))
    assert all(first <= stamp <= last for stamp in stamps)


@pytest.mark.parametrize("fields", [[], ["--fields", "cpu"]])
def test_only_the_first_table_is_headed_as_averages(daemon, fields):
    wait_for(lambda: daemon.status()["ticks"] > 2)
    output = daemon.cgperf("watch", "--count", "3", *fields).stdout
    assert re.findall(r"\.\d{3} *(.*)\nCONTAINER", output) == [
        "averages over each container's whole life", "", ""]


def test_it_says_when_the_daemon_hangs(daemon, watch):
    watching = watch(daemon, "--json").wait_for_more()
    with daemon.paused():
        wait_for(lambda: "gone silent" in watching.log.read_text())
    watching.wait_for_more()
    assert [line for line in watching.messages() if "fell behind" not in line] == [
        "cgperf: cgperfd has gone silent; waiting for it", "cgperf: cgperfd answers again"]


def test_a_long_interval_is_no_silence(start):
    result = start("--interval", "4s").cgperf("watch", "--count", "2")
    assert (result.returncode, result.stderr) == (0, "")


def test_count_interval_and_fields(daemon):
    result = daemon.cgperf("watch", "--json", "--count=3", "--interval=200ms", "--fields=cpu")
    first, _, last = map(json.loads, result.stdout.splitlines())

    assert result.returncode == 0 and "counters" not in last["host"] and "cpus" in last["host"]
    assert last["monotonic_ns"] - first["monotonic_ns"] > 300e6


def test_a_selector_is_waited_for(daemon, cgroups, watch):
    late = cgroups.path("late")
    watching = watch(daemon, "--json", late, cgroups.path("a")).wait_for_more(3)
    cgroups.make("late")
    wait_for(lambda: watching.records(late))
    cgroups.remove("late")
    watching.wait_for_exit_of(late)

    assert watching.wait_for_more().end() == 0
    assert [line for line in watching.messages() if "match" in line] == [
        f'cgperf: no container matches "{late}" yet; waiting for one']


def test_a_selector_that_never_matched_fails_at_the_end(daemon, cgroups):
    result = daemon.cgperf("watch", "--json", "--count", "3", cgroups.path("a"), "no\tsuch")
    assert (result.returncode, len(result.stdout.splitlines())) == (1, 3)
    assert result.stderr.endswith('cgperf: no container matched "no%09such"\n')


def test_a_refusal_at_the_start_is_a_failure(daemon):
    result = daemon.cgperf("watch", *map(str, range(1025)))
    assert result.returncode == 1 and "cannot subscribe" in result.stderr


@pytest.mark.parametrize("form", [[], ["--json"], ["-o", "-"]])
def test_output_that_cannot_be_written_ends_it(daemon, watch, form):
    with open("/dev/full", "wb") as full:
        watching = watch(daemon, *form, stdout=full)
    assert watching.process.wait(timeout=60) == 1
    assert watching.messages() == ["cgperf: cannot write the output: No space left on device"]

    watching = watch(daemon, *form, stdout=subprocess.PIPE)
    with watching.process.stdout as pipe:
        assert pipe.readline()
    assert watching.process.wait(timeout=60) == -signal.SIGPIPE
    assert all("fell behind" in line for line in watching.messages())


@pytest.mark.parametrize("is_read", [True, False])
def test_a_signal_in_the_middle_of_a_write(start, cgroups, watch, is_read):
    cgroups.make(*(f"{i}-{'x' * 240}" for i in range(100)))
    watching = watch(start(), "--json", stdout=subprocess.PIPE, pipesize=4096)
    with watching.process.stdout as pipe:
        assert select.select([pipe], [], [], 60)[0]  # the line is longer than the pipe
        watching.process.terminate()
        if is_read:
            assert len(json.loads(pipe.read())["containers"]) == 100
        assert watching.process.wait(timeout=60) == (0 if is_read else 1)
    assert ("nothing reads the output" in watching.log.read_text()) != is_read


@pytest.mark.parametrize("arguments, message", [
    (["--count", "0"], "--count takes"), (["--count", "2x"], "--count takes"),
    (["--interval", "1"], "--interval takes"), (["--fields", "disk"], "unknown field"),
    (["-o"], "-o needs a value"), (["--force"], "--force needs -o"),
    (["--replay", "file", "--fields", "cpu"], "--replay takes neither")])
def test_bad_usage(folder, arguments, message):
    result = run("cgperf", "--socket", folder / "none", "watch", *arguments)
    assert result.returncode == 2 and message in result.stderr
