# SPDX-License-Identifier: MIT
"""cgperf profile on programs whose profiles are known.

The programs work for a set CPU time, so the number of samples does not depend on the load.
"""
# flake8: noqa: F811
import fcntl
import os
import pty
import re
import select
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, frame as framed, remove_tree, run, wait_for
from profiling import CLOCK, DONE, NOBODY, READY, SOME, Profile, in_container
from profiling import built, contained, launch, profile_of, profiler, runc  # noqa: F401


def assert_split(profile):
    """Of 1,000 samples or more, a share of 0.25 has a standard error below 0.014."""
    assert len(profile.samples) == profile.closing()[0] > 1000
    assert profile.share("main") >= 0.99
    assert profile.share("main", "shop::checkout") == pytest.approx(0.75, abs=0.07)
    assert profile.share("main", "shop::audit") == pytest.approx(0.25, abs=0.07)
    assert max(len(sample.frames) for sample in profile.under("shop::audit")) > 75


def test_a_container_by_its_selector(runc, start, cgroups, launch, profiler):
    daemon = start(match=None)
    name = "c0ffee" + "0" * 58
    program = launch(*in_container(runc, cgroups.path("docker/" + name), "/shop", *READY,
                                   "split", 900, *DONE))
    recording = profiler("--socket", daemon.socket, "c0ffee", *CLOCK)
    program.resume().expect("done")
    profile = recording.finish(signal.SIGINT)

    assert_split(profile)
    assert {frame.binary for sample in profile.samples for frame in sample.frames
            if frame.name == "main"} == {"/shop"}


def test_a_container_that_exits_and_whose_files_go(runc, cgroups, launch, profiler):
    program = launch(*in_container(runc, cgroups.path("shop"), "/shop", *READY, "split", 900))
    recording = profiler(cgroups.path("shop"), *CLOCK)
    shutil.rmtree(runc.rootfs / "lib")
    (runc.rootfs / "shop").unlink()
    program.finish()
    profile = recording.finish()

    assert_split(profile)
    assert "is gone" in profile.log and "deleted" not in profile.text


def test_a_container_that_starts_during_the_recording(runc, cgroups, launch, profiler):
    cgroups.make("pod")
    recording = profiler(cgroups.path("pod"), *CLOCK)
    program = launch(*in_container(runc, cgroups.path("pod/shop"), "/shop", "child", 30, *READY))
    profile = recording.finish(signal.SIGTERM)
    program.finish()
    assert len(profile.under("main", "in_child")) > SOME


@pytest.mark.parametrize("by", ["cgroup", "pid"])
def test_what_is_started_or_loaded_is_named_even_if_it_is_gone_when_its_samples_are_read(
        by, built, cgroups, launch, profiler):
    cgroups.make("a")
    program = launch(built / "shop", "join", cgroups.folder("a"), *READY, "thread", 30, "child", 30,
                     "plugin", 30, "exec", built / "framed", "split", 30)
    recording = profiler(*([cgroups.path("a")] if by == "cgroup" else ["--pid", program.pid]),
                         "--event", "cpu-clock", "--frequency", 999, "--stack-kib", 32)
    recording.process.send_signal(signal.SIGSTOP)
    program.finish()
    recording.process.send_signal(signal.SIGCONT)
    profile = recording.finish(signal.SIGINT if by == "cgroup" else None)

    for stack in ["in_thread"], ["main", "in_child"], ["main", "in_plugin"], ["main", "split"]:
        assert len(profile.under(*stack, "shop::spin")) > SOME, stack
    assert {(s.thread, s.pid, s.tid == s.pid)
            for s in profile.under("in_thread", "shop::spin")} == {("helper", program.pid, False)}
    assert {s.thread for s in profile.under("split")} == {"framed"}
    assert program.pid not in {s.pid for s in profile.under("in_child")}


def test_a_process_that_moves_in_is_included_a_neighbour_never(built, cgroups, launch, profiler):
    """They hand one CPU back and forth. test_unwind.c has a sample in the middle of a switch."""
    cgroups.make("a", "b")
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0)), built / "shop"]
    own = launch(*pinned, *READY, "join", cgroups.folder("a"), "yield", 100, "split", 30)
    neighbour = launch(*pinned, "join", cgroups.folder("b"), *READY, "yield", 100)
    recording = profiler(cgroups.path("a"), "--event", "cpu-clock", "--frequency", 4999,
                         "--stack-kib", 8)
    own.resume()
    neighbour.finish()
    own.finish()
    profile = recording.finish(signal.SIGINT)

    assert {sample.pid for sample in profile.samples} == {own.pid}
    assert len(profile.under("main", "shop::checkout")) > SOME


@pytest.mark.parametrize("children", [True, False])
def test_cgroups_below(children, built, cgroups, launch, profiler):
    cgroups.make("a/below")
    program = launch(built / "shop", "join", cgroups.folder("a"), *READY, "child", 30,
                     "join", cgroups.folder("a/below"), "read", 30, "thread", 30)
    recording = profiler(cgroups.path("a"), *CLOCK, *([] if children else ["--no-children"]))
    program.finish()
    profile = recording.finish(signal.SIGINT)

    assert len(profile.under("in_child")) > SOME
    for function in "read_zeros", "in_thread":
        assert len(profile.under(function)) > SOME if children else not profile.under(function)


@pytest.mark.parametrize("children", [True, False])
def test_descendants(children, built, launch, profiler):
    """One child is there before the recording, and one comes during it."""
    program = launch(built / "shop", "fork", 6, *READY, "clock", 30, "wait", "-",
                     "child", 30, "thread", 30)
    recording = profiler("--pid", program.pid, *CLOCK, *([] if children else ["--no-children"]))
    program.finish()
    profile = recording.finish()

    assert len(profile.under("in_thread")) > SOME
    for function in "read_clock", "in_child":
        assert len(profile.under(function)) > SOME if children else not profile.under(function)


def test_it_says_so_if_a_pid_spends_its_time_in_brief_processes(built, launch, profiler):
    """Each has 5 ms, and the first sample is due after 20."""
    program = launch(built / "shop", *READY, *["child", 5] * 50)
    recording = profiler("--pid", program.pid, "--event", "cpu-clock", "--frequency", 50)
    program.finish()
    log = recording.process.communicate(timeout=120)[1]

    assert re.search(r"about \d\d samples were due.*profile the cgroup", log)
    assert "idle" not in log


def test_stacks_pass_through_the_vdso_the_kernel_and_a_signal(built, profile_of):
    profile = profile_of(built / "shop", "clock", 30, "read", 30, "handler", 30)

    assert sum(s.frames[0].binary == "[vdso]" for s in profile.under("main", "read_clock")) > SOME
    assert len(profile.under("main", "raise_signal", "in_handler", "shop::spin")) > SOME
    in_kernel = [frame for sample in profile.under("main", "read_zeros") for frame in sample.frames
                 if "kernel" in frame.binary]
    assert len(in_kernel) > SOME
    assert {frame.address for frame in in_kernel} == {0}
    assert not re.search(r"ffff[0-9a-f]{12}", profile.text)


@pytest.mark.parametrize("without", ["-syslog", "-bpf,-sys_admin", "-bpf,-sys_admin,-syslog"])
def test_kernel_frames_are_named_where_that_is_allowed(built, launch, profiler, without):
    """By BPF, or else by /proc/kallsyms."""
    wrapper = ["setpriv", f"--bounding-set={without}"]
    symbol = subprocess.check_output([*wrapper, "grep", "-m1", " vfs_read$", "/proc/kallsyms"])
    by_bpf = ("bpf" not in without and "#define ENABLE_BPF" in (BUILD / "config.h").read_text()
              and tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (5, 13))
    allowed = by_bpf or int(symbol.split()[0], 16) != 0
    program = launch(built / "shop", *READY, "read", 30)
    recording = profiler("--pid", program.pid, *CLOCK, wrapper=wrapper)
    program.finish()
    profile = recording.finish()

    assert ("kernel frames have no names" in profile.log) != allowed
    assert len(profile.under("main", "read_zeros", "vfs_read" if allowed else "[unknown]")) > SOME
    assert not re.search(r"ffff[0-9a-f]{12}", profile.text)


@pytest.mark.parametrize("program, step, options, remedy", [
    ("shop", "split", ["--stack-kib", 8], "raise --stack-kib"),
    ("shop", "huge", [], "larger than the 60 KiB"),
    ("shop", "hollow", [], "not in memory"),
    ("shop", "recurse", [], "more than 1024 frames"),
    ("shop", "split", ["--unwind", "fp"], "without frame pointers"),
    ("framed", "recurse", ["--unwind", "fp"], "sysctl kernel.perf_event_max_stack=1024")])
def test_truncated_stacks_are_marked_and_counted(built, profile_of, program, step, options, remedy):
    profile = profile_of(built / program, step, 80, options=options)
    taken, _, truncated, remedies = profile.closing()

    assert remedy in remedies
    assert taken >= truncated == len(profile.under("[truncated]")) > SOME
    assert not profile.under("main", "[truncated]")


@pytest.mark.parametrize("step, options", [
    ("huge", ["--unwind", "fp"]), ("huge", []), ("hollow", []), ("split", ["--stack-kib", 8])])
def test_frame_pointers_pass_a_stack_of_any_size(built, profile_of, step, options):
    profile = profile_of(built / "framed", step, 50, options=options)
    assert profile.share("main") > (0.5 if "fp" in options else 0.9)


def test_no_address_is_shown_that_is_not_in_a_binary(built, profile_of):
    """Without frame pointers, the kernel takes whatever is on the stack for return addresses."""
    profile = profile_of(built / "shop", "split", 30, "clock", 30, "handler", 30, "read", 30,
                         options=["--unwind", "fp"])
    assert max(frame.address for s in profile.samples for frame in s.frames) < 1 << 24


def test_code_made_at_run_time_is_named_by_the_containers_own_pid(contained):
    profile = contained("/shop", "jit", 30)
    made = [frame for sample in profile.under("main", "run_made_code", "shop::spin")
            for frame in sample.frames if frame.binary == "/tmp/perf-1.map"]
    assert len(made) > SOME and {frame.name for frame in made} == {"Script:total cart.js"}


def split_off_debug_file(source, root, place):
    """Leaves root/app stripped. `place` may hold its build id."""
    notes = subprocess.check_output(["readelf", "-n", source], text=True)
    build_id = "".join(re.findall(r"Build ID: (\w+)", notes))
    debug = root / place.format(id=f"{build_id[:2]}/{build_id[2:]}")
    debug.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["objcopy", "--only-keep-debug", source, debug], check=True)
    link = [] if "{id}" in place else [f"--add-gnu-debuglink={debug}"]
    subprocess.run(["objcopy", "--strip-all", *link, source, root / "app"], check=True)
    return debug


def assert_unnamed_but_whole(profile):
    assert not profile.under("main")
    assert sum([f.binary for f in s.frames].count("/app") >= 4 for s in profile.samples) > SOME


@pytest.mark.parametrize("program, place", [
    ("shop", "usr/lib/debug/.build-id/{id}.debug"), ("shop", ".debug/app.debug"),
    ("framed", "usr/lib/debug/app.debug")])
def test_separate_debug_files(built, runc, contained, program, place):
    split_off_debug_file(built / program, runc.rootfs, place)
    assert len(contained("/app", "child", 30).under("main", "in_child")) > SOME


def test_a_debug_file_from_before_bin_moved_into_usr(built, runc, contained):
    split_off_debug_file(built / "framed", runc.rootfs, "usr/lib/debug/libexec/app.debug")
    (runc.rootfs / "usr/libexec").mkdir()
    (runc.rootfs / "app").rename(runc.rootfs / "usr/libexec/app")
    assert len(contained("/usr/libexec/app", "child", 30).under("main", "in_child")) > SOME


@pytest.mark.parametrize("spoil", ["fifo", "outside", "another build"])
def test_a_bad_debug_file_leaves_frames_unnamed(built, runc, folder, contained, spoil):
    debug = split_off_debug_file(built / "shop", runc.rootfs, "app.debug")
    outside = debug.rename(folder / "outside.debug")
    {"fifo": lambda: os.mkfifo(debug),
     "outside": lambda: debug.symlink_to(outside),
     "another build": lambda: shutil.copy(built / "libplugin.so", debug)}[spoil]()
    assert_unnamed_but_whole(contained("/app", "child", 30))


def test_a_binary_whose_sections_are_damaged_is_still_unwound(built, runc, contained):
    image = bytearray((built / "shop").read_bytes())
    sections = int.from_bytes(image[0x28:0x30], "little")
    image[sections:] = b"\xfe" * (len(image) - sections)
    (runc.rootfs / "app").write_bytes(image)
    (runc.rootfs / "app").chmod(0o755)
    assert_unnamed_but_whole(contained("/app", "child", 30))


def test_absurd_rules_take_no_memory(built, launch, profiler):
    """Left to itself, libdw would take 1.75 GiB."""
    program = launch(built / "shop", *READY, "absurd", 30, *DONE)
    recording = profiler("--pid", program.pid, *CLOCK,
                         wrapper=["env", "ASAN_OPTIONS=allocator_may_return_null=1"])
    program.resume().expect("done")
    recording.process.send_signal(signal.SIGINT)
    usage = recording.usage()
    profile = recording.finish()

    assert usage.ru_maxrss < 1 << 20
    assert len(profile.under("in_absurd_frame", "[truncated]")) > SOME
    assert "could not be unwound" in profile.closing()[3]


@pytest.mark.parametrize("spoil", ["fifo", "outside", "owner", "sparse"])
def test_a_bad_perf_map_leaves_frames_unnamed(spoil, runc, folder, cgroups, launch, profiler):
    program = launch(*in_container(runc, cgroups.path("shop"), "/shop", *READY, "jit", 30, *DONE))
    pid = Path(cgroups.folder("shop"), "cgroup.procs").read_text().strip()
    path = Path(f"/proc/{pid}/root/tmp/perf-1.map")
    everything = "0 7fffffffffffffff wrong\n"
    if spoil == "fifo":
        os.mkfifo(path)
    elif spoil == "outside":
        (folder / "map").write_text(everything)
        path.symlink_to(folder / "map")
    else:
        with open(path, "w") as file:
            file.seek(1 << 40 if spoil == "sparse" else 0)
            file.write("\n" + everything)
        os.chown(path, 65534 if spoil == "owner" else 0, 0)
    recording = profiler(cgroups.path("shop"), *CLOCK)
    program.resume().expect("done")
    profile = recording.finish(signal.SIGINT)

    assert len(profile.under("main", "run_made_code", "[unknown]")) > SOME
    assert "wrong" not in profile.text


def test_another_event(built, profile_of):
    profile = profile_of(built / "shop", "split", 30, "faults", 100_000,
                         options=["--event", "page-faults"])
    assert profile.under("main", "shop::touch") and " page-faults:" in profile.text
    assert not profile.under("shop::spin")


def test_only_between_two_signals(built, launch, profiler):
    program = launch(built / "shop", *READY, "child", 30, "exec", built / "framed", *DONE,
                     "split", 30, *DONE)
    recording = profiler("--pid", program.pid, *CLOCK, "--wait-for-signal", first="waiting")
    program.resume().expect("done")
    recording.process.send_signal(signal.SIGUSR1)
    recording.expect("sampling")
    program.resume().expect("done")
    profile = recording.finish(signal.SIGUSR1)

    assert not profile.under("in_child")
    assert len(profile.under("main", "split")) > SOME
    assert {sample.thread for sample in profile.samples} == {"framed"}


def test_small_buffers_and_lost_samples(built, launch, profiler):
    """Frozen, the profiler cannot empty its buffers, and misses the exec as well."""
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() == "-1":
        pytest.skip("locked memory has no limit here")
    program = launch("taskset", "-c", min(os.sched_getaffinity(0)), built / "shop", *READY,
                     "split", 100, "exec", built / "framed", *DONE, "child", 200, *DONE)
    recording = profiler("--pid", program.pid, *CLOCK, wrapper=[
        "prlimit", "--memlock=1048576", "setpriv", "--bounding-set=-ipc_lock"])
    recording.process.send_signal(signal.SIGSTOP)
    program.resume().expect("done")
    recording.process.send_signal(signal.SIGCONT)
    wait_for(lambda: "poll" in Path(f"/proc/{recording.process.pid}/wchan").read_text())
    program.resume().expect("done")
    profile = recording.finish(signal.SIGINT)

    _, lost, _, remedies = profile.closing()
    assert lost > 100 and "ulimit -l" in remedies
    assert profile.under("main", "in_child")


def test_a_user_profiles_their_own_process_without_the_kernel(built, folder, launch, profiler):
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
        pytest.skip("kernel.perf_event_paranoid is not 2")
    os.chown(folder, 65534, 65534)
    program = launch(*NOBODY, shutil.copy(built / "shop", folder), *READY, "child", 30, "read", 30)
    recording = profiler("--pid", program.pid, "--frequency", 999, wrapper=NOBODY,
                         program=shutil.copy(BUILD / "cgperf", folder))
    program.finish()
    profile = recording.finish()

    assert profile.under("main", "in_child") and "kernel" not in profile.text
    assert "time in the kernel is left out" in profile.log


@pytest.fixture
def busy(cgroups, workload):
    cgroups.make("busy 100%")
    workload("join", cgroups.folder("busy 100%"), "say", "ready", "spin", 100_000).expect("ready")
    return cgroups.path("busy 100%")


def test_standard_output_gets_only_the_profile(busy):
    result = run("cgperf", "profile", busy, "--seconds", ".3", "--frequency", "1999",
                 "--format", "stacks", "-o", "-")
    profile = Profile(result.stdout, result.stderr)
    assert len(profile.samples) == profile.closing()[0] and profile.under("step_spin")
    assert "\r" not in result.stderr


def test_on_a_terminal_it_shows_progress_and_then_the_hottest_functions(busy, cleanup):
    terminal, child = pty.openpty()
    cleanup.callback(os.close, terminal)
    process = subprocess.Popen(
        ["setsid", "--ctty", BUILD / "cgperf", "profile", busy.replace("%", "%25")],
        stdin=child, stdout=child, stderr=child)
    cleanup.callback(process.kill)
    cleanup.callback(os.close, child)

    def read_until(pattern, seen=b""):
        while not re.search(pattern, seen):
            seen += os.read(terminal, 4096)
        return seen
    assert b"at 99 Hz for 1m" in read_until(rb"s of 1m: [1-9]\d* samples, 0 lost")
    os.write(terminal, b"\x03")
    assert b"step_spin" in read_until(rb"truncated")
    assert process.wait(timeout=60) == 0


def test_a_pipe_that_takes_no_more_does_not_hold_it(built, folder, cleanup, launch, profiler):
    os.mkfifo(folder / "out.stacks")
    reader = os.open(folder / "out.stacks", os.O_RDONLY | os.O_NONBLOCK)
    cleanup.callback(os.close, reader)
    fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
    program = launch(built / "shop", *READY, "recurse", 30)
    recording = profiler("--pid", program.pid, *CLOCK)
    program.finish()

    assert select.select([reader], [], [], 60)[0]
    recording.process.terminate()
    assert recording.process.wait(timeout=60) == -signal.SIGTERM


def test_an_idle_target_leaves_the_former_file_alone(cgroups, folder):
    cgroups.make("idle")
    (folder / "a.svg").write_text("former")
    result = run("cgperf", "profile", cgroups.path("idle"), "--seconds", "10ms", "-o",
                 folder / "a.svg")
    assert result.returncode == 1 and "no samples" in result.stderr
    assert [path.read_text() for path in folder.iterdir()] == ["former"]


def test_processes_outside_the_pid_namespace_are_not_called_idle(cgroups, workload):
    cgroups.make("a")
    workload("join", cgroups.folder("a"), "say", "ready", "spin", 60000).expect("ready")
    result = subprocess.run(["unshare", "--pid", "--fork", "--mount-proc", BUILD / "cgperf",
                             "profile", cgroups.path("a"), "--seconds", "1"],
                            capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "outside this pid namespace" in result.stderr and "idle" not in result.stderr


def test_a_selector_must_match_one_container(start, cgroups):
    cgroups.make("a", "b")
    daemon = start()
    for selector, complaint in (cgroups.path("*"), "matches 2"), ("nothing", "no container"):
        result = daemon.cgperf("profile", selector)
        assert result.returncode == 1 and complaint in result.stderr


def test_a_cgroup_that_was_made_anew_after_the_daemon_answered_is_refused(pb, cgroups, folder):
    cgroups.make("a")
    former_id = os.stat(cgroups.folder("a")).st_ino
    remove_tree(cgroups.folder("a"))
    cgroups.make("a")

    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(folder / "sock"))
        server.listen()
        server.settimeout(60)
        client = subprocess.Popen([BUILD / "cgperf", "--socket", folder / "sock", "profile", "web"],
                                  stderr=subprocess.PIPE, text=True)
        with server.accept()[0] as connection:
            request = pb.Request.FromString(connection.recv(127)[1:])
            web = pb.Container(id="web", cgroup=cgroups.path("a"), cgroup_id=former_id)
            connection.sendall(framed(pb.Response(id=request.id, done=True,
                                                  snapshot=pb.Snapshot(containers=[web]))))
            assert "no longer the one" in client.communicate(timeout=60)[1]
    assert client.returncode == 1


@pytest.mark.parametrize("arguments, status, complaint", [
    ("", 2, "name one"), ("a b", 2, "name one"), ("CGROUP --pid 1", 2, "name one"),
    ("--pid 1x", 2, "--pid takes"), ("CGROUP --seconds 0", 2, "--seconds takes"),
    ("CGROUP --frequency 0", 2, "--frequency takes"), ("CGROUP --stack-kib 61", 2, "1 to 60"),
    ("CGROUP --unwind lbr", 2, "dwarf or fp"), ("CGROUP --unwind fp --stack-kib 8", 2, "only for"),
    ("CGROUP --format png", 2, "unknown format"), ("CGROUP -o a.png", 2, "give --format"),
    ("CGROUP -o missing/a.svg", 1, "cannot write"), ("CGROUP --event cyles", 1, "cyles"),
    ("CGROUP/missing", 1, "no cgroup"), ("CGROUP/../..", 1, "no cgroup"),
    ("--pid 2147483647", 1, "no process"), ("--socket missing web", 1, "cannot reach")])
def test_mistakes_are_refused_before_the_recording(cgroups, folder, arguments, status, complaint):
    words = arguments.replace("CGROUP", cgroups.root).split()
    result = run("cgperf", "profile", *words, cwd=folder)
    assert (result.returncode, result.stdout) == (status, "")
    assert complaint in result.stderr and result.stderr.count("\n") == 1
