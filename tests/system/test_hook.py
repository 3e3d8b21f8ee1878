# SPDX-License-Identifier: MIT
"""contrib/cap-suspect.py on real cgroups, with the test in the place of cgperf incidents."""
import contextlib
import importlib.util
import json
import math
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ALL_MOUNTS, COUNTING, SOURCE

HOOK = SOURCE / "contrib/cap-suspect.py"


class Hook:
    def __init__(self, folder, *arguments):
        cgperf = folder / "cgperf"
        # A probe prints whatever the test puts into the pipe "result".
        cgperf.write_text('#!/bin/sh\n[ "$*" = "incidents --follow --json" ] && exec cat\n'
                          f'echo "$*" >&2; exec grep . {folder}/result\n')
        cgperf.chmod(0o755)
        self.process = subprocess.Popen(
            [sys.executable, HOOK, "--cgperf", cgperf, "--state", folder / "caps", *arguments],
            stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)

    def send(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        return self

    def accuse(self, *suspects, state="OPEN", harm="CPU_WAIT"):
        return self.send(json.dumps({"victim": "web", "victim_cgroup": "/web", "state": state,
                                     "harm": harm, "suspects": suspects}))

    def expect(self, words):
        assert select.select([self.process.stderr], [], [], 60)[0], "it said nothing"
        assert words in self.process.stderr.readline().decode()
        return self

    def end(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def close(self):
        self.process.kill()
        with contextlib.suppress(ValueError):
            self.process.communicate()


class Job:
    """A cgroup with a quota of 0.8 CPUs."""

    def __init__(self, cgroups, name, spelled=None):
        cgroups.make_everywhere(name)
        self.file = cgroups.file(name, "cpu", "cpu.cfs_quota_us", "cpu.max")
        if not self.file.exists():
            pytest.skip("there is no cpu controller")
        self.file.write_text("80000")
        self.suspect = {"cgroup": cgroups.path(spelled or name),
                        "cgroup_id": os.stat(cgroups.folder(name, COUNTING)).st_ino}

    def quota(self):
        return int(self.file.read_text().split()[0])


@pytest.fixture
def hook(cleanup, folder):
    return lambda *arguments: cleanup.enter_context(contextlib.closing(Hook(folder, *arguments)))


@pytest.fixture
def job(cgroups):
    return Job(cgroups, "50% é", "50%25 é")


def test_it_is_a_dry_run_unless_told_otherwise(hook, job, folder):
    running = hook().accuse(job.suspect).expect(f"would cap {job.suspect['cgroup']!a} at")
    assert job.quota() == 80000 and running.end() == 0 and not list(folder.glob("caps*"))


def test_no_cpu_is_capped_for_stalls_on_disks_or_memory(hook, job, cgroups):
    other = Job(cgroups, "other")
    running = hook("--apply").accuse(job.suspect, harm="IO_WAIT")
    running.accuse(job.suspect, harm="MEMORY_WAIT").accuse(other.suspect).expect("other")
    assert job.quota() == 80000


def test_harm_to_cpi_is_confirmed_before_a_cap(hook, job, cgroups, folder):
    suspect = {**job.suspect, "id": "job"}
    verdict = {"id": "job", "confirmed": True, "slowdown": 1.9}
    os.mkfifo(folder / "result")
    running = hook("--apply", "--confirm")

    for result in (None, {"suspects": [{**verdict, "confirmed": False}]},
                   {"suspects": [{**verdict, "id": "other"}]}):
        running.accuse(suspect, harm="EFFICIENCY").expect(f"probe --json -- /web {cgroups.root}")
        running.accuse(suspect, harm="EFFICIENCY").expect("it is being probed")
        (folder / "result").write_text(json.dumps(result) if result else "")
        running.expect("did not confirm")
        assert job.quota() == 80000

    running.accuse(suspect, harm="EFFICIENCY").expect("probe --json")
    running.accuse(Job(cgroups, "hog").suspect, harm="CPU_WAIT").expect("capped")
    (folder / "result").write_text(json.dumps({"suspects": [verdict]}))
    running.expect("by a factor of 1.90").accuse(suspect, harm="EFFICIENCY").expect("capped")
    assert job.quota() == 5000

    running.accuse(Job(cgroups, "last").suspect, harm="EFFICIENCY").expect("probe --json")
    assert running.end() == 0 and job.quota() == 80000


def test_a_dry_run_probes_nobody(hook, job):
    hook("--confirm").accuse(job.suspect, harm="EFFICIENCY").expect("would probe, then cap")


def test_a_cap_ends_on_time(hook, job):
    hook("--apply", "--seconds", "0.05").accuse(job.suspect).expect("capped").expect("restored")
    assert job.quota() == 80000


@pytest.mark.parametrize("ending, status", [
    (lambda running: running.end(signal.SIGINT), 0),
    (lambda running: running.end(signal.SIGHUP), 0),
    (lambda running: running.send("no JSON"), 1),
    (lambda running: running.send("[]"), 1),
    (lambda running: running.process.stdin.close(), 1),
], ids=["interrupt", "hangup", "error", "bug", "cgperf ends"])
def test_every_ending_restores_the_limit(hook, job, ending, status):
    running = hook("--apply").accuse(job.suspect).expect("capped")
    assert job.quota() == 5000
    ending(running)
    assert running.process.wait(60) == status and job.quota() == 80000


def test_overlapping_incidents_keep_the_first_old_limit(hook, job, cgroups):
    second = Job(cgroups, "second")
    running = hook("--apply", "--cpus", "0.2").accuse(second.suspect, state="CLOSED").accuse()
    for state in "OPEN", "UPDATED":
        running.accuse(job.suspect, second.suspect, state=state).expect("capped")
    assert (job.quota(), second.quota()) == (20000, 80000)
    assert running.end() == 0 and job.quota() == 80000


def test_the_next_start_undoes_a_kill_but_a_second_hook_does_nothing(hook, job):
    first = hook("--apply").accuse(job.suspect).expect("capped")
    assert hook("--apply").expect("another hook").process.wait(60) == 1
    first.end(signal.SIGKILL)
    assert job.quota() == 5000
    hook("--apply").expect("restored")
    assert job.quota() == 80000


def test_what_is_not_the_suspects_or_ours_is_left_alone(hook, job, cgroups):
    running = hook("--apply")
    running.accuse({**job.suspect, "cgroup_id": 1}).expect("another cgroup has its name")
    running.accuse({"cgroup": job.suspect["cgroup"]}).expect("not capping")
    running.accuse({**job.suspect, "cgroup": cgroups.path("a/../50%25 é")}).expect("no container")
    job.file.write_text("2000")
    running.accuse(job.suspect).expect("its own limit is no higher")

    resized, replaced = Job(cgroups, "resized"), Job(cgroups, "replaced")
    running.accuse(resized.suspect).expect("capped").accuse(replaced.suspect).expect("capped")
    resized.file.write_text("30000")
    for mount in ALL_MOUNTS:
        os.rmdir(cgroups.folder("replaced", mount))
    Job(cgroups, "replaced").file.write_text("5000")
    assert running.end() == 0
    assert (job.quota(), resized.quota(), replaced.quota()) == (2000, 30000, 5000)


def test_a_child_and_its_parent_are_both_restored(hook, cgroups):
    parent, child = Job(cgroups, "pod"), Job(cgroups, "pod/child")
    running = hook("--apply").accuse(child.suspect).expect("capped")
    assert running.accuse(parent.suspect).expect("capped").end() == 0
    assert (parent.quota(), child.quota()) == (80000, 80000)


def test_nothing_is_capped_unless_it_can_be_recorded(hook, job, folder):
    (folder / "caps.new").mkdir()
    hook("--apply").accuse(job.suspect).expect("not capping")
    assert job.quota() == 80000


def test_a_damaged_state_file_is_kept(hook, folder):
    (folder / "caps").write_text("[{")
    assert hook("--apply").expect("is damaged").process.wait(60) == 1
    assert (folder / "caps").read_text() == "[{"


def caps_below(folder, *arguments, mounts="none {0} cgroup2 rw"):
    """The hook's own class, with hierarchies in the folder."""
    spec = importlib.util.spec_from_file_location("cap_suspect", HOOK)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    options = module.parse_options(["--apply", "--state", str(folder / "caps"), *arguments])
    return module.Caps(options, module.parse_mounts(mounts.format(folder)))


@pytest.mark.parametrize("cgroup, arguments, quota", [
    ("system.slice/kubelet.service", [], "max"),
    ("system.slice/system-etl.slice/etl@1.service", [], "max"),
    ("system.slice/kubelet.service", ["--services"], "5000"),
    ("system.slice/docker-1.scope/a-tenants.service", [], "5000")])
def test_the_hosts_services_are_spared(folder, cgroup, arguments, quota):
    (folder / cgroup).mkdir(parents=True)
    (folder / cgroup / "cpu.max").write_text("max 100000")
    caps_below(folder, *arguments).impose(
        {"cgroup": "/" + cgroup, "cgroup_id": (folder / cgroup).stat().st_ino}, "a test")
    assert (folder / cgroup / "cpu.max").read_text() == quota + " 100000"


@pytest.mark.parametrize("files, capped", [
    ({"cpu.max": "max 50000"}, "2500 50000"),
    ({"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "10000"}, "1000"),
], ids=["v2", "v1"])
def test_both_versions_of_cgroups_whichever_this_host_has(folder, files, capped):
    (folder / "job").mkdir()
    for name, text in files.items():
        Path(folder, "job", name).write_text(text + "\n")
    name, old = next(iter(files.items()))

    caps = caps_below(folder)
    caps.impose({"cgroup": "/job", "cgroup_id": (folder / "job").stat().st_ino}, "a test")
    assert (folder / "job" / name).read_text() == capped
    caps.lift(math.inf)
    assert (folder / "job" / name).read_text() == old


@pytest.mark.parametrize("others, id_from, quota", [
    (["unified"], "unified", "5000"), (["unified"], "cpu", "-1"),
    (["unified", "perf_event"], "perf_event", "5000"), (["unified", "perf_event"], "unified", "-1"),
    ([], "cpu", "5000")])
def test_the_same_number_in_another_hierarchy_is_another_cgroup(folder, others, id_from, quota):
    mounts = ""
    for name in "cpu", *others:
        (folder / name / "job").mkdir(parents=True)
        mounts += f"none {{0}}/{name} {'cgroup2' if name == 'unified' else 'cgroup'} rw,{name}\n"
    (folder / "cpu/job/cpu.cfs_quota_us").write_text("-1")
    (folder / "cpu/job/cpu.cfs_period_us").write_text("100000")
    caps_below(folder, mounts=mounts).impose(
        {"cgroup": "/job", "cgroup_id": (folder / id_from / "job").stat().st_ino}, "a test")
    assert (folder / "cpu/job/cpu.cfs_quota_us").read_text() == quota
