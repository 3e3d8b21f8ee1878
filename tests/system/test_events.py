# SPDX-License-Identifier: MIT
"""Events by CPU model and in perf's syntax, on machines that a mount namespace makes up."""
import json
import os
import pathlib
import re
import signal
import subprocess

import pytest

from harness import BUILD, counter, faults, wait_for

PMUS = pathlib.Path("/sys/bus/event_source/devices")
CPU_PMU = {"type": "4", "format/event": "config:0-7,32-35", "format/umask": "config:8-15",
           "format/edge": "config:18", "format/inv": "config:23", "format/cmask": "config:24-31",
           "format/ldlat": "config1:0-15", "events/mem-loads": "event=0xcd,umask=0x1,ldlat=3"}
COMPARED = ("type", "config", "config1", "exclude_user", "exclude_kernel", "exclude_host",
            "exclude_idle")
SPELLINGS = [
    "cycles:uk cycles:G instructions:kH cpu-clock:I idle-cycles-backend:u branch-instructions "
    "cs dummy cgroup-switches alignment-faults r412e r1a8:k rc0/name=raw/ faults/name=mine/u "
    "software/config=2/ sched:sched_switch sched:sched_process_fork:k",

    "cpu/event=0x3c,umask=0/u cpu/event=0x1d6,umask=010,cmask=2,inv,edge/ cpu/r1a8/ "
    "cpu/event=0x51,period=0x186a3,umask=0x1/ cpu/config=0x12,config1=4/k cpu/mem-loads/ "
    "cpu/MEM-LOADS,cmask=1/ MEM-LOADS:u mem-loads//k",

    "L1-dcache-load-misses l1d-loads L1-data-misses L1-icache-loads LLC LLC-misses L2-stores "
    "LLC-prefetch-miss d-tlb-write-refs dTLB-load-misses:k iTLB-loads branch-load-misses "
    "btb-read node-prefetch-misses"]
N = 1000


def mounted(*commands):
    """Returns a wrapper that runs a program after these commands, with mounts of its own."""
    return ["unshare", "--mount", "sh", "-ec", "\n".join([*commands, 'exec "$@"']), "sh"]


@pytest.fixture
def tracefs():
    if "tracefs" not in pathlib.Path("/proc/filesystems").read_text():
        pytest.skip("the kernel has no tracefs")
    return "[ -e /sys/kernel/tracing/events ] || mount -t tracefs none /sys/kernel/tracing"


@pytest.fixture
def cpu_pmu(folder):
    for name, text in CPU_PMU.items():
        path = folder / "pmus/cpu" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    for name in "software", "tracepoint":
        (folder / "pmus" / name).symlink_to((PMUS / name).resolve())
    return f"mount --bind {folder}/pmus {PMUS}"


def as_perf_encodes(wrapper, event):
    output = subprocess.run([*wrapper, "perf", "stat", "-vv", "-e", event, "true"], text=True,
                            capture_output=True, check=False).stderr
    attr = re.search(r"perf_event_attr:\n(.*?)\n---", output, re.S)
    assert attr, output
    return dict(re.findall(r"(\w+)(?: })? +(0x\w+|\d+)\b", attr[1]))


def compared(attr):
    return {key: int(attr.get(key, "0"), 0) for key in COMPARED}


def encoding(event):
    return dict(term.split("=") for term in event["encoding"].split(","))


@pytest.mark.parametrize("spellings", SPELLINGS, ids=["names", "terms", "caches"])
def test_events_are_encoded_as_perf_encodes_them(start, cpu_pmu, tracefs, spellings):
    wrapper = mounted(cpu_pmu, tracefs)
    daemon = start("--engine", "perf", "--events", spellings.replace(" ", ","), wrapper=wrapper)

    for spelling, event in zip(spellings.split(), daemon.status()["events"], strict=True):
        assert compared(encoding(event)) == compared(as_perf_encodes(wrapper, spelling)), spelling


def test_groups_tracepoints_and_renamed_events_count(start, cgroups, workload, engine, tracefs):
    cgroups.make("a")
    daemon = start("--engine", engine, "--events",
                   "{page-faults,software/config=5,name=minor/}:u,sched:sched_process_ex*",
                   wrapper=mounted(tracefs))
    workload("join", cgroups.folder("a"), "faults", N).finish()
    subprocess.run(["sh", "-c", 'echo $$ >"$0/cgroup.procs"; exec env env true',
                    cgroups.folder("a")], check=True)

    totals = {each["event"]: each["total"] for each in daemon.one(cgroups.path("a"))["counters"]}
    assert list(totals) == ["page-faults:u", "minor", "sched:sched_process_exec",
                            "sched:sched_process_exit"]
    assert totals["page-faults:u"] >= totals["minor"] >= N
    assert (totals["sched:sched_process_exec"], totals["sched:sched_process_exit"]) == (3, 2)


def test_an_event_of_another_pmu_counts(start, cgroups, workload, engine):
    if not (PMUS / "msr/events/tsc").exists():
        pytest.skip("needs the PMU msr")
    cgroups.make("a", "idle")
    daemon = start("--engine", engine, "--events", "msr/tsc/,cpu-clock")
    workload("join", cgroups.folder("a"), "faults", 100 * N).finish()

    def hertz(row):
        return counter(row, "msr/tsc/")["total"] / counter(row, "cpu-clock")["total"]

    assert hertz(daemon.one(cgroups.path("a"))) == pytest.approx(hertz(daemon.stat()["host"]),
                                                                 rel=0.2)
    assert counter(daemon.one(cgroups.path("idle")), "msr/tsc/")["total"] == 0


def test_a_refusal_says_what_to_write(cpu_pmu):
    result = subprocess.run([*mounted(cpu_pmu), BUILD / "cgperfd", "--config", os.devnull,
                             "--check-config", "--events", "cycles,cpu/evnt=0x3c,umask=0/"],
                            capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "has no evnt; it has cmask, edge, event" in result.stderr


def on_model(start, folder, cpu_pmu, vendor, family, model):
    (folder / "cpuinfo").write_text(
        f"vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\nmodel name\t: X\n")
    daemon = start(wrapper=mounted(cpu_pmu, f"mount --bind {folder}/cpuinfo /proc/cpuinfo"))
    events = {event["event"]: event for event in daemon.status()["events"]}
    return daemon, events, " ".join(daemon.cgperf("status").stdout.split())


def test_status_says_what_the_default_events_count_on_a_known_model(start, folder, cpu_pmu):
    daemon, events, text = on_model(start, folder, cpu_pmu, "AuthenticAMD", 25, 17)

    assert daemon.status()["cpu_family"] == "AMD Zen 4" and "CPU AMD Zen 4" in text
    assert encoding(events["cache-misses"])["config"] == "0x4844"
    assert "generic" not in events["cache-misses"] and "fills of L1D from memory" in text
    assert [(each["event"], each.get("role")) for each in daemon.stat()["host"]["counters"]] == [
        ("cycles", "CYCLES"), ("instructions", "INSTRUCTIONS"),
        ("cache-references", "CACHE_REFERENCES"), ("cache-misses", "CACHE_MISSES"),
        ("context-switches", None), ("page-faults", None), ("memory-stalls", "MEMORY_STALLS")]


def test_an_unknown_model_gets_the_generic_events_and_says_so(start, folder, cpu_pmu):
    daemon, events, text = on_model(start, folder, cpu_pmu, "AuthenticAMD", 27, 17)

    assert "cpu_family" not in daemon.status() and "memory-stalls" not in events
    assert {encoding(event)["type"] for event in events.values()} == {"0", "1"}
    assert events["cache-misses"]["generic"]
    assert "(the kernel's generic event: misses of a cache of unknown level)" in text


def test_signals_yield_the_pmu_and_take_it_back(start, cgroups, workload, engine):
    cgroups.make("a")
    daemon = start("--engine", engine, "--events", "instructions,page-faults")
    before = daemon.status()["events"]

    def work():
        workload("join", cgroups.folder("a"), "faults", N).finish()
        return daemon.one(cgroups.path("a"))

    first = work()
    daemon.process.send_signal(signal.SIGUSR1)
    wait_for(lambda: "yielded the PMU" in daemon.log())
    assert counter(work(), "instructions")["missing"] == "YIELDED"
    assert any("SIGUSR2" in warning for warning in daemon.status()["warnings"])

    daemon.process.send_signal(signal.SIGUSR2)
    wait_for(lambda: "took the PMU back" in daemon.log())
    last = work()
    assert daemon.status()["events"] == before
    assert last["since_ns"] == first["since_ns"]
    assert faults(last) == pytest.approx(3 * N, rel=0.05)


def test_a_subscriber_sees_the_yield_and_its_end(start, cgroups, cleanup, engine):
    cgroups.make("a")
    daemon = start("--engine", engine, "--events", "instructions,page-faults", "--interval", "20ms")
    watch = subprocess.Popen([BUILD / "cgperf", "--socket", daemon.socket, "watch", "--json"],
                             stdout=subprocess.PIPE, text=True)
    cleanup.enter_context(watch)
    cleanup.callback(watch.terminate)

    def is_yielded():
        container, = json.loads(watch.stdout.readline())["containers"]
        return counter(container, "instructions").get("missing") == "YIELDED"

    assert not is_yielded()
    daemon.process.send_signal(signal.SIGUSR1)
    wait_for(is_yielded, pause=0)
    daemon.process.send_signal(signal.SIGUSR2)
    wait_for(lambda: not is_yielded(), pause=0)


def test_status_says_that_guests_are_left_out_under_a_mediated_pmu(start, folder):
    parameters = folder / "module/kvm_amd/parameters"
    parameters.mkdir(parents=True)
    (parameters / "enable_mediated_pmu").write_text("Y\n")
    daemon = start(wrapper=mounted(f"mount --bind {folder}/module /sys/module"))

    assert "enable_mediated_pmu" in daemon.status()["guests_reason"]
    assert re.search(r"^Guests +not counted: KVM", daemon.cgperf("status").stdout, re.M)
