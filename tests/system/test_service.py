# SPDX-License-Identifier: MIT
"""Starting, settings, reloading, and what systemd is told."""
import contextlib
import os
import re
import shutil
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUILD, Daemon, counter, faults, run, wait_for


def fails_to_start(folder, cgroups, *arguments, **options):
    daemon = Daemon(folder, ["--root", cgroups.root, *arguments], **options)
    try:
        return daemon.process.wait(timeout=30), daemon.log()
    finally:
        daemon.process.kill()


@pytest.mark.parametrize("line, words", [
    ("interval = 5", ["interval", "such as 1s"]),
    ("interval = 9ms", ["from 10ms"]),
    ("events = cycles,instrucions", ['"instrucions"', "generic name"]),
    ("events = cycles:period=1000", ["sampling"]),
    ("events = " + ",".join(f"r{i:x}" for i in range(33)), ["limit is 32"]),
    ("engine = fast", ["auto, bpf or perf"]),
    ("match = jobs/*", ["start with a slash"]),
    ("cpus = 8000", ["online"]),
    ("intervall = 1s", ['did you mean "interval"']),
    ("just words", ["key = value"]),
])
def test_a_wrong_value_stops_the_start_and_the_check_alike(folder, cgroups, line, words):
    config = folder / "conf"
    config.write_text(f"# Settings\n\n{line}\n")
    status, log = fails_to_start(folder, cgroups, "--config", config)
    check = run("cgperfd", "--config", config, "--check-config")

    assert (status, log) == (2, check.stderr) and check.returncode == 2
    assert all(word in log for word in [f"{config}:3: ", *words])
    assert not (folder / "sock").exists()


def test_a_root_that_is_not_there_yet_is_worth_another_start(folder, cgroups):
    status, log = fails_to_start(folder, cgroups, "--root", cgroups.path("late"))
    assert status == 1 and "create it first" in log


def test_status_tells_of_settings_that_are_not_in_force(start, folder):
    config = folder / "conf"
    config.write_text("")
    daemon = start("--config", config)
    usual = daemon.status().get("warnings", [])
    for text, notice in [("intervall = 1s", "not reloaded, so the old settings stand"),
                         ("events = cpu-clock\nengine = perf", "events, engine have changed")]:
        config.write_text(text)
        assert daemon.reload().count(notice) == 1
        *others, last = daemon.status()["warnings"]
        assert others == usual and last.startswith(notice) and daemon.log().count(notice) == 1

    config.write_text("")
    daemon.reload()
    assert daemon.status().get("warnings", []) == usual


@pytest.mark.parametrize("arguments, words", [
    (["--interval", "soon"], "--interval: "), (["--bogus"], "unknown option --bogus"),
    (["--root"], "--root needs a value"), (["extra"], "unexpected argument"),
    (["--config", "/no/such/file"], "cannot open /no/such/file"),
])
def test_wrong_flags(arguments, words):
    result = run("cgperfd", "--config", os.devnull, "--check-config", *arguments)
    assert result.returncode == 2 and words in result.stderr


def test_checking_starts_nothing(folder):
    result = run("cgperfd", "--config", os.devnull, "--socket", folder / "sock", "--check-config")
    assert result.returncode == 0 and "valid" in result.stdout and not list(folder.iterdir())


def test_flags_win_over_the_file(start, folder):
    (folder / "conf").write_text("interval = 2s\nevents = minor-faults\nengine = perf\n")
    status = start("--config", folder / "conf", "--events", "PAGE-FAULTS:u").status()
    assert (status["interval_ns"], status["engine"]) == (2e9, "perf")
    # Whether libpfm4 also excludes the hypervisor depends on the CPU.
    assert status["events"] in [
        [{"event": "PAGE-FAULTS:u", "encoding": "type=1,config=0x2,exclude_kernel=1" + hypervisor}]
        for hypervisor in ("", ",exclude_hv=1")]


def test_reloading(start, cgroups, workload, folder, engine):
    def fault_in(name):
        workload("join", cgroups.folder(name), "faults", 20_000).finish()

    config = folder / "conf"
    config.write_text(f"match = {cgroups.path('kept')}\nmatch = {cgroups.path('gone')}\n")
    cgroups.make("kept/new", "gone")
    daemon = start("--config", config, "--engine", engine, match=None)
    fault_in("kept/new")
    before = daemon.one(cgroups.path("kept"))

    config.write_text(f"match = {cgroups.path('kept')}\nmatch = {cgroups.path('*/new')}\n"
                      "interval = 250ms\nevents = cpu-clock\ncpus = all\n")
    log = daemon.reload()
    assert "events has changed, which needs a restart" in log and log.count("restart") == 1
    assert daemon.status()["interval_ns"] == 250e6

    fault_in("kept/new")
    found = daemon.containers("--exited")
    assert {path: faults(c) for path, c in found.items()} == {
        cgroups.path("kept"): pytest.approx(40_000, rel=0.01),
        cgroups.path("kept/new"): pytest.approx(20_000, rel=0.01)}
    assert found[cgroups.path("kept")]["since_ns"] == before["since_ns"]

    config.write_text(f"interval = 1s\nmatch = {cgroups.path('gone')}\nengine = wrong\n")
    assert f"the old settings stand: {config}:3: " in daemon.reload()
    assert daemon.status()["interval_ns"] == 250e6 and set(daemon.containers()) == set(found)


def test_a_reload_that_puts_a_container_above_another(start, cgroups, workload, folder, engine):
    config = folder / "conf"
    config.write_text("")
    cgroups.make("pod/lxc/web")
    daemon = start("--config", config, "--engine", engine, match=None)
    workload("join", cgroups.folder("pod/lxc/web"), "faults", 50_000).finish()

    config.write_text(f"match = {cgroups.path('pod')}\n")
    daemon.reload()
    workload("join", cgroups.folder("pod/lxc/web"), "faults", 20_000).finish()
    assert [(c["id"], c.get("parent"), faults(c)) for c in daemon.stat()["containers"]] == [
        (cgroups.path("pod"), None, pytest.approx(20_000, rel=0.01)),
        (cgroups.path("pod/lxc/web"), cgroups.path("pod"), pytest.approx(20_000, rel=0.01))]


def test_a_reload_costs_no_newborn_its_counts(start, cgroups, workload, folder, bpf):
    config = folder / "conf"
    config.write_text("")
    cgroups.make("old")
    daemon = start("--config", config, "--engine", bpf, match=None)
    config.write_text(f"match = {cgroups.path('old')}\n")
    cgroups.make("old/young")
    with daemon.paused():
        daemon.process.send_signal(signal.SIGHUP)
        cgroups.make("lxc/newborn")
        workload("join", cgroups.folder("lxc/newborn"), "faults", 20_000).finish()
    wait_for(lambda: "reloaded" in daemon.log())

    workload("join", cgroups.folder("old/young"), "faults", 30_000).finish()
    assert faults(daemon.one(cgroups.path("old"))) == pytest.approx(30_000, rel=0.01)
    assert faults(daemon.one("newborn")) == pytest.approx(20_000, rel=0.01)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_socket_is_for_its_group_and_goes_with_the_daemon(start, stop):
    daemon = start(umask=0)
    assert stat.S_IMODE(os.stat(daemon.socket).st_mode) == 0o660
    daemon.process.send_signal(stop)
    assert daemon.process.wait(timeout=30) == 0 and not os.path.exists(daemon.socket)


def test_a_sighup_during_the_start_brings_a_reload(folder, cgroups, own):
    config = folder / "conf"
    os.mkfifo(config)
    daemon = own(Daemon(folder, ["--root", cgroups.root, "--config", config]))
    # This returns once the daemon has opened the pipe, which it then reads until it is closed.
    with open(config, "w", encoding="ascii") as pipe:
        pipe.write("interval = 2s\n")
        config.unlink()
        config.write_text("interval = 3s\n")
        daemon.process.send_signal(signal.SIGHUP)

    daemon.wait_until_serving()
    wait_for(lambda: "reloaded" in daemon.log())
    assert daemon.status()["interval_ns"] == 3e9


def signal_at(call, name):
    """Options for a daemon that gets the signal whenever it makes the system call."""
    return {"wrapper": ["strace", "-D", "-o", os.devnull, f"--trace={call}",
                        f"--inject={call}:signal={name}"],
            "env": {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}}


@pytest.mark.parametrize("name", ["TERM", "INT"])
def test_a_stop_during_the_start_leaves_no_socket(folder, cgroups, name):
    status, log = fails_to_start(folder, cgroups, **signal_at("listen", name))
    assert status == 0 and not (folder / "sock").exists(), log


@pytest.mark.parametrize("name", ["HUP", "TERM", "INT"])
def test_a_signal_does_not_cut_the_cleanup_short(start, name):
    # The daemon removes its socket after it has given up its signal handlers.
    daemon = start(**signal_at("?unlink,unlinkat", name))
    daemon.stop()
    assert not os.path.exists(daemon.socket)


def test_only_the_main_thread_takes_signals(start):
    daemon = start()
    handled = sum(1 << number - 1 for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM))

    def blocked_by(thread):
        status = Path(f"/proc/{daemon.process.pid}/task/{thread}/status").read_text()
        return int(re.search(r"SigBlk:\s*(\w+)", status)[1], 16) & handled

    # It blocks them for the moment in which it starts a thread.
    wait_for(lambda: blocked_by(daemon.process.pid) == 0)
    blocked = set()
    for thread in set(os.listdir(f"/proc/{daemon.process.pid}/task")) - {str(daemon.process.pid)}:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            blocked.add(blocked_by(thread))
    assert blocked == {handled}


def test_a_stale_socket_is_replaced(start):
    killed = start()
    killed.process.kill()
    killed.process.wait()
    assert os.path.exists(killed.socket)
    daemon = start()
    assert daemon.status()["pid"] == daemon.process.pid


def test_a_live_socket_is_left_alone(start, folder, cgroups):
    daemon = start()
    with daemon.paused():
        status, log = fails_to_start(folder, cgroups)
    assert status == 1 and f"another program is serving {daemon.socket}" in log
    assert daemon.status()["pid"] == daemon.process.pid


def test_a_file_in_the_sockets_place_is_left_alone(folder, cgroups):
    (folder / "sock").write_text("precious")
    status, log = fails_to_start(folder, cgroups)
    assert status == 2 and "not a socket" in log and (folder / "sock").read_text() == "precious"


def test_readiness_watchdog_and_stopping(start, folder, cleanup):
    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(str(folder / "notify"))
    manager.settimeout(30)

    def next_other_than_a_ping():
        return next(m for m in iter(lambda: manager.recv(4096), b"") if m != b"WATCHDOG=1")

    daemon = start(env={"NOTIFY_SOCKET": str(folder / "notify"), "WATCHDOG_USEC": "1500000"})
    assert manager.recv(4096).startswith(b"READY=1\n")
    assert [manager.recv(4096) for _ in range(2)] == [b"WATCHDOG=1"] * 2
    daemon.process.send_signal(signal.SIGHUP)
    assert next_other_than_a_ping().startswith(b"RELOADING=1\n")
    assert next_other_than_a_ping().startswith(b"READY=1\n")
    daemon.stop()
    assert next_other_than_a_ping() == b"STOPPING=1"


def test_a_passed_socket_is_used_and_left_in_place(start, folder, cleanup):
    listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    listener.bind(str(folder / "sock"))
    listener.listen()
    activate = ("import os, sys; os.dup2(0, 3); "
                "os.execve(sys.argv[1], sys.argv[1:], "
                "{'LISTEN_FDS': '1', 'LISTEN_PID': str(os.getpid())})")
    daemon = start(wrapper=[sys.executable, "-c", activate], stdin=listener)
    assert daemon.status()["pid"] == daemon.process.pid
    daemon.stop()
    assert os.path.exists(daemon.socket)


@pytest.mark.parametrize("name", ["cgperfd", "cgperf-profiled"])
def test_the_units_exposure_is_low(name):
    if not shutil.which("systemd-analyze"):
        pytest.skip("install systemd")
    report = subprocess.run(
        ["systemd-analyze", "security", "--offline=yes", BUILD / f"systemd/{name}.service"],
        check=True, stdout=subprocess.PIPE, text=True).stdout
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 2.5


def without(*capabilities):
    return ["setpriv", "--bounding-set", ",".join(f"-{name}" for name in capabilities)]


def test_the_bpf_engine_refuses_to_start_without_its_capability(folder, cgroups, bpf):
    with open("/proc/sys/kernel/perf_event_paranoid") as paranoid:
        if int(paranoid.read()) > 2:
            pytest.skip("here, counting at all takes the capability that also allows BPF")
    status, log = fails_to_start(folder, cgroups, "--engine", bpf,
                                 wrapper=without("bpf", "sys_admin"))
    assert status == 1 and "CAP_BPF" in log


def test_without_privileges_there_is_still_usage(start, cgroups, workload):
    with open("/proc/sys/kernel/perf_event_paranoid") as paranoid:
        if int(paranoid.read()) < 1:
            pytest.skip("here, anyone may count")
    cgroups.make_everywhere("a")
    daemon = start("--interval", "20ms", wrapper=without("all"))
    workload(*cgroups.join_everywhere("a"), "spin", 100).finish()

    container = daemon.one(cgroups.path("a"))
    assert counter(container) == {"event": "page-faults", "missing": "NO_PERMISSION"}
    assert container["usage"]["cpu_ns"] >= 100e6 and "not permitted" in daemon.log()
    wait_for(lambda: daemon.one(cgroups.path("a"))["cpus"] == 0)


def test_it_writes_to_no_cgroup(start, cgroups, workload, folder):
    trace = folder / "trace"
    cgroups.make_everywhere("a")
    # LeakSanitizer does not work under a tracer.
    daemon = start(wrapper=["strace", "-D", "-o", trace, "-e", "trace=%file"],
                   env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    workload(*cgroups.join_everywhere("a"), "spin", 10).finish()
    daemon.stat()
    daemon.stop()
    wait_for(lambda: "exited with 0" in trace.read_text())

    calls = trace.read_text().splitlines()
    assert any("cpu.stat" in call for call in calls) and str(BUILD) in calls[0]
    assert not [call for call in calls if re.search("O_WRONLY|O_RDWR", call)
                and ".gcda" not in call]  # a build for coverage writes those
    assert not [call for call in calls if call.startswith(("mkdir", "rmdir")) and "/sys/" in call]
