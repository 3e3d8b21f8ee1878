# SPDX-License-Identifier: MIT
"""Follows what cgperf profile advises, to the letter, until it has nothing more to advise."""
# flake8: noqa: F811
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BUILD
from profiling import DONE, NOBODY, READY, SOME, compile_program, conda, in_container, need
from profiling import built, launch, profiler, runc  # noqa: F401

RATE = ["--event", "cpu-clock", "--frequency", 299]

# Each warms up, says "ready", and after a line of input works again and says "done".
JAVA = """
import java.util.TreeMap;
public class App {
    static int fill() {
        TreeMap<Integer, Integer> map = new TreeMap<>();
        for (int i = 0; i < 2000; i++) map.put(i * 7919 % 2003, i);
        return map.size();
    }
    public static void main(String[] arguments) throws Exception {
        for (String word : new String[] {"ready", "done"}) {
            for (int i = 0; i < 5000; i++) fill();
            System.out.println(word);
            System.in.read();
        }
    }
}
"""
NODE = """
const fs = require("fs");
function fill(depth) {
    if (depth > 0) return fill(depth - 1) + 1;
    let x = 1;
    for (let i = 0; i < 200000; i++) x = (x * 31 + i) % 1000003;
    return x;
}
function serve() {
    for (const word of ["ready", "done"]) {
        for (let i = 0; i < 400; i++) fill(Number(process.argv[2] || 0));
        fs.writeSync(1, word + "\\n");
        fs.readSync(0, Buffer.alloc(1));
    }
}
serve();
"""
PYTHON = """
import sys
def fill():
    return sorted(i * 7919 % 2003 for i in range(2000))
def serve():
    for word, rounds in ("ready", 1), ("done", 2000):
        for _ in range(rounds):
            fill()
        print(word, flush=True)
        sys.stdin.readline()
serve()
"""


@pytest.fixture
def record(request, folder, cgroups, launch, profiler):
    """Profiles a runtime. `prepare` gets its pid on the host once it is warm."""
    def run(*words, place="host", options=(), prepare=None, read_only=()):
        target = None
        if place == "container":
            runc, target = request.getfixturevalue("runc"), cgroups.path("app")
            shutil.rmtree(runc.rootfs.parent / "bundle", ignore_errors=True)
            folders = {"/usr", "/lib", "/lib64", "/etc", Path(words[0]).resolve().parents[1],
                       folder / "app", *read_only}
            words = in_container(runc, target, *words,
                                 folders=sorted(filter(os.path.exists, map(str, folders))))
        program = launch(*words, cwd=folder)
        pid = int(Path(cgroups.folder("app"), "cgroup.procs").read_text()) if target else program.pid
        try:
            if prepare:
                prepare(pid)
            recording = profiler(*([target] if target else ["--pid", pid]), *RATE, *options)
            program.resume().expect("done")
            return recording.finish(signal.SIGINT)
        finally:
            program.stop()
            for pattern in f"perf-{pid}.map", f"isolate-*-{pid}-v8.log":
                for path in Path("/tmp").glob(pattern):
                    path.unlink()
    return run


def write(folder, name, text):
    (folder / "app").mkdir()
    (folder / "app" / name).write_text(text)
    return folder / "app" / name


def advice(profile):
    """All that it said but the figures, which a slow machine's lost samples are among."""
    return re.sub(r"cgperf: sampling .*\n|to lose none[^;]*", "", profile.log)


def assert_good(profile, *patterns):
    """Nearly all stacks of the program's own thread are whole and named, and nothing is advised."""
    taken, _, truncated, _ = profile.closing()
    found = [sample for sample in profile.samples
             if all(any(re.search(pattern, frame.name) for frame in sample.frames)
                    for pattern in patterns)]
    assert len(found) > max(SOME, taken / 2) and truncated < taken / 10, profile.log
    assert not re.search(r"lack the names|start |writable|--unwind fp", advice(profile))


@pytest.mark.slow
@pytest.mark.parametrize("place, unwind", [("host", "dwarf"), ("host", "fp"), ("container", "dwarf")])
def test_java(built, folder, record, place, unwind):
    source = write(folder, "App.java", JAVA)
    subprocess.run([need("javac", "default-jdk-headless"), source], check=True)
    java = Path(shutil.which("java")).resolve()
    program = ["-cp", source.parent, "App"]
    how = {"place": place, "options": ["--unwind", unwind]}

    said = advice(record(java, *program, **how))
    assert not re.search(r" -f|--unwind fp", said)
    flag = re.search(r"start java with (\S+?)[;\n]", said)[1]
    command = re.search(r"run (jcmd PID \S+)", said)[1]

    def write_map(pid):
        subprocess.run(command.replace("PID", str(pid)).split(), check=True)
    assert_good(record(java, flag, *program, prepare=write_map, **how), r"App\.fill|TreeMap\.put",
                "JavaCalls::call_helper")


@pytest.mark.slow
@pytest.mark.parametrize("place", ["host", "container"])
def test_node(built, folder, record, place):
    node, source = Path(need("node", "nodejs")).resolve(), write(folder, "app.js", NODE)
    flags = re.search(r"start node with (.*)", advice(record(node, source, place=place)))[1]
    assert_good(record(node, *flags.split(), source, place=place), r"fill ", r"serve ")


@pytest.mark.slow
@pytest.mark.parametrize("unwind", ["dwarf", "fp"])
def test_node_too_deep_for_both_unwinders(built, folder, record, unwind):
    if int(Path("/proc/sys/kernel/perf_event_max_stack").read_text()) > 900:
        pytest.skip("kernel.perf_event_max_stack has been raised")
    said = advice(record(need("node", "nodejs"), write(folder, "app.js", NODE), 950,
                         options=["--unwind", unwind]))
    assert "sysctl kernel.perf_event_max_stack=1024" in said
    assert not re.search(r"-fno-omit|--unwind fp", said)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["host", "container"])
def test_python(built, tmp_path_factory, folder, record, place):
    python = conda(tmp_path_factory, "python=3.12") / "bin/python3"
    source = write(folder, "app.py", PYTHON)
    flags = re.search(r"start Python 3.12 or later with (.*)",
                      advice(record(python, source, place=place)))[1]
    assert_good(record(python, *flags.split(), source, place=place), "py::fill", "py::serve")


@pytest.mark.slow
@pytest.mark.parametrize("read_only", [[], ["/tmp"]])
def test_a_read_only_tmp_is_named(built, folder, record, read_only):
    profile = record("/usr/bin/python3", write(folder, "app.py", PYTHON), place="container",
                     read_only=read_only)
    assert "lack the names of Python" in profile.log
    assert ("give it a writable /tmp" in profile.log) == bool(read_only)


def with_only(user, capabilities):
    names = "-all" + "".join(",+" + name[4:].lower() for name in capabilities)
    return ([*NOBODY, f"--inh-caps={names}", f"--ambient-caps={names}"] if user == "nobody"
            else ["setpriv", f"--bounding-set={names}"])


@pytest.mark.parametrize("user, held, binary, by", [
    ("nobody", "", "private", "pid"), ("nobody", "", "private", "cgroup"),
    ("nobody", "PERFMON", "private", "cgroup"), ("nobody", "PERFMON SYSLOG", "public", "pid"),
    ("root", "PERFMON SYSLOG", "static", "pid"),
    ("nobody", "PERFMON SYSLOG SYS_PTRACE", "private", "pid"),
    ("nobody", "PERFMON SYSLOG", "deleted", "pid")])
def test_missing_capabilities_are_named_at_once(built, folder, cgroups, launch, profiler, user,
                                                held, binary, by):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        pytest.skip("kernel.perf_event_paranoid is not 2")
    folder.chmod(0o777)
    (folder / "bin").mkdir(0o700 if binary == "private" else 0o755)
    app = folder / "bin/shop"
    compile_program(app, "-static", "-w") if binary == "static" else shutil.copy(built / "shop", app)
    cgperf = shutil.copy(BUILD / "cgperf", folder)
    cgroups.make("a")
    program = launch(app, "join", cgroups.folder("a"), *READY,
                     *["split", 100, "read", 30, *DONE] * 2)
    if binary == "deleted":
        app.unlink()
    target = ["--pid", program.pid] if by == "pid" else [cgroups.path("a")]

    def attempt(capabilities):
        recording = profiler(*target, *RATE, first="", program=cgperf,
                             wrapper=["env", "ASAN_OPTIONS=detect_leaks=0",
                                      *with_only(user, capabilities)])
        if "cannot sample" in recording.log:
            return recording.log, None
        program.resume().expect("done")
        profile = recording.finish(signal.SIGINT)
        return advice(profile), profile

    held = ["CAP_" + name for name in held.split()]
    said, profile = attempt(held)
    named = re.findall(r"CAP_\w+", said)
    assert named and not set(named) & set(held) and "build" not in said
    assert ("run as root" in said) == (user != "root")
    if profile:
        assert "could not be opened" in profile.closing()[3] and profile.closing()[2] > SOME

    said, profile = attempt(held + named)
    assert "CAP_" not in said and "could not be opened" not in said
    assert profile.share("main") > 0.9 and profile.under("vfs_read")
