# SPDX-License-Identifier: MIT
"""Which capabilities the daemon keeps, and what it does without each."""
import itertools
import os
import re
from pathlib import Path

import pytest

from fault_rig import FAULTS, TRACED, new_rig, page_faults
from harness import ALL_MOUNTS, wait_for

NUMBERS = {"dac_read_search": 2, "sys_admin": 21, "perfmon": 38, "bpf": 39}
ALWAYS = {"dac_read_search", "perfmon"}
PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
BPF_STAYS = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 19)

pytestmark = pytest.mark.skipif(PARANOID < 1, reason="here, anyone may count")
rig = pytest.fixture(new_rig, name="rig")


def held(daemon, key):
    """The names in one set of capabilities, which all threads must share."""
    masks = set()
    for task in Path(f"/proc/{daemon.process.pid}/task").iterdir():
        try:
            status = dict(line.split(":", 1) for line in (task / "status").read_text().splitlines())
        except (FileNotFoundError, ProcessLookupError):
            continue
        assert int(status["NoNewPrivs"]) == 1
        masks.add(int(status[key], 16))
    (mask,) = masks
    names = {number: name for name, number in NUMBERS.items()}
    return {names.get(bit, bit) for bit in range(64) if mask >> bit & 1}


def granting(names):
    """As the unit does, though the user stays root."""
    listed = ",".join(["-all", *(f"+{name}" for name in names)])
    return ["setpriv", "--bounding-set", listed, "--inh-caps", listed, "--ambient-caps", listed]


def needed_of(granted):
    """To count, on this kernel."""
    if PARANOID <= 2 and "perfmon" in granted:
        return {"perfmon"}
    return {"sys_admin"} & granted


def test_root_gives_up_the_rest_in_every_set_and_thread(rig, engine):
    daemon = rig.start("--engine", engine)
    rig.recover()
    assert len(os.listdir(f"/proc/{daemon.process.pid}/task")) > 1

    kept = held(daemon, "CapPrm")
    assert kept - {"bpf"} == ALWAYS | needed_of(set(NUMBERS))
    assert "bpf" not in kept or (engine == "bpf" and BPF_STAYS)
    assert held(daemon, "CapEff") == held(daemon, "CapBnd") == kept
    assert held(daemon, "CapInh") == held(daemon, "CapAmb") == set()
    rig.stop()


@pytest.mark.plain  # many starts
@pytest.mark.parametrize("granted", [
    set(names) for n in range(len(NUMBERS) + 1) for names in itertools.combinations(NUMBERS, n)
], ids=lambda names: "+".join(sorted(names)) or "none")
def test_with_each_choice_of_capabilities(rig, bpf, granted):
    closed = rig.add("lxc/closed", "closed")
    for mount in ALL_MOUNTS:
        os.chown(rig.cgroups.folder(closed, mount), 12345, 12345)
        os.chmod(rig.cgroups.folder(closed, mount), 0o700)
    daemon = rig.start(wrapper=granting(granted))
    rig.status()
    rig.work_in(rig.steady, closed)
    found = {rig.relative(each.cgroup): each for each in rig.snapshot().containers}
    status, counts, looks_in = rig.status(), bool(needed_of(granted)), "dac_read_search" in granted

    def total_or_reason(cgroup):
        counter = page_faults(found[cgroup])
        return counter.total // FAULTS if counter.HasField("total") else counter.missing

    denied = rig.pb.NO_PERMISSION
    assert total_or_reason(rig.steady) == (1 if counts else denied)
    assert total_or_reason(closed) == (1 if counts and looks_in else denied)
    assert found[rig.steady].usage.cpu_ns > 0
    assert (found[closed].usage.cpu_ns > 0) == looks_in

    may_load = "sys_admin" in granted or {"bpf", "perfmon"} <= granted
    assert status.engine == ("bpf" if may_load else "perf")
    assert may_load or "CAP_BPF and CAP_PERFMON" in status.engine_reason
    assert counts or any("not permitted" in text for text in status.warnings)
    assert looks_in or any("CAP_DAC_READ_SEARCH" in text for text in status.warnings)

    least = granted & ALWAYS | needed_of(granted)
    for_maps = granted & {"bpf" if "bpf" in granted else "sys_admin"} if BPF_STAYS else set()
    assert least <= held(daemon, "CapPrm") <= least | for_maps
    assert held(daemon, "CapAmb") == held(daemon, "CapInh") == set()
    rig.stop()


@pytest.mark.parametrize("call, engine, kept", [
    ("bpf", "perf", needed_of(set(NUMBERS))), ("perf_event_open", None, set())])
def test_behind_a_filter_that_denies_a_system_call(rig, call, engine, kept):
    daemon = rig.start(env=TRACED, wrapper=["strace", "-D", "-o", os.devnull, f"--trace={call}",
                                            f"--inject={call}:error=EPERM"])
    wait_for(lambda: rig.status().detector.looks)
    rig.work_in(rig.steady)
    (steady,) = rig.snapshot().containers

    assert steady.usage.cpu_ns > 0
    if engine:
        assert rig.status().engine == engine and page_faults(steady).total >= FAULTS
    else:
        assert page_faults(steady).missing == rig.pb.NO_PERMISSION and "seccomp" in daemon.log()
    assert held(daemon, "CapPrm") == ALWAYS | kept
    rig.stop()
