# SPDX-License-Identifier: MIT
"""What the daemon costs while nobody asks."""
import json
import re
import subprocess
import time
from pathlib import Path

from figures import Figure
from rig import Host, Watcher, check_advance

DEFAULT_EVENTS = ("cycles", "instructions", "cache-references", "cache-misses",
                  "context-switches", "page-faults")
ACTIVE = 50
PULSE_S = 0.1
SPIN_US = 1000

# Each spell has the same number of the detector's looks, and of stored snapshots.
# The first spell is left out, and with it the start leaves what `cgperf status` looks back on.
SPELLS_S = 4 * [30]
QUICK_SPELLS_S = [3, 10]

# History thins with age in proportion, so its size depends on the number of ticks alone.
TICKS_IN_FULL_HISTORY = 600


def cpu_share(host, watcher, spells_s):
    """Percent of a CPU in each spell. The active containers wake ten times a second."""
    shares, before, pulses = [], watcher.totals(), 0
    for length_s in spells_s:
        began_s, before_ns = time.monotonic(), watcher.cpu_ns()
        while time.monotonic() < began_s + length_s:
            host.crowd.wake(ACTIVE, faults=1, spin_us=SPIN_US)
            pulses += 1
            time.sleep(PULSE_S - time.monotonic() % PULSE_S)
        shares.append((watcher.cpu_ns() - before_ns) / 1e7 / (time.monotonic() - began_s))
    claimed, after = watcher.client.status().daemon_cpus, watcher.totals()
    check_advance(before, after, host.ids[:ACTIVE], pulses)
    check_advance(before, after, host.ids[ACTIVE:], 0)
    return Figure(shares[1:]), Figure([100 * claimed])


def peak_mib(host, watcher):
    before, pulses = watcher.totals(), 0
    while watcher.client.status().ticks < 1.25 * TICKS_IN_FULL_HISTORY:
        host.crowd.wake(ACTIVE, faults=1)
        pulses += 1
        time.sleep(0.002)
    peak = int(watcher.proc_status("VmHWM")) / 1024
    check_advance(before, watcher.totals(), host.ids[:ACTIVE], pulses)
    return Figure([peak])


def bpftool(kind, number):
    shown = subprocess.check_output(["bpftool", "--json", kind, "show", "id", str(number)])
    return json.loads(shown)


def map_mib(watcher):
    infos = "".join(f.read_text() for f in Path(f"/proc/{watcher.process.pid}/fdinfo").iterdir())
    programs = set(re.findall(r"prog_id:\s*(\d+)", infos))
    maps = {number for program in programs for number in bpftool("prog", program)["map_ids"]}
    return Figure([sum(bpftool("map", number)["bytes_memlock"] for number in maps) / 2**20])


def standing(report, engine, bound):
    with Host(1000, with_usage=True) as host:
        spells_s = QUICK_SPELLS_S if report.quick else SPELLS_S
        work = "Standing CPU: 1,000 containers, 50 active, with no history stored"
        with Watcher(host, engine, "--history", "off", interval="1s") as watcher:
            share, _ = cpu_share(host, watcher, spells_s)
            report.row(work, "", "", *report.judge(work, share, "% of a CPU", at_most=bound(0.05)))

        work = "The same with the history"
        with Watcher(host, engine, interval="1s") as watcher:
            share, claimed = cpu_share(host, watcher, spells_s)
            report.row(work, "", "", *report.judge(work, share, "% of a CPU", at_most=bound(0.1)))
            if report.quick:
                return
            work = "What `cgperf status` says of that"
            report.row(work, claimed.show("%"), "", *report.judge(
                work, claimed / share.median, " times", bound(0.75), bound(1.33)))
            if engine == "bpf":
                report.row("Kernel memory of the BPF maps", map_mib(watcher).show(" MiB"))

        work = "Its peak memory, with a full history of the six default events"
        with Watcher(host, engine, interval="20ms", counted=DEFAULT_EVENTS) as watcher:
            peak = peak_mib(host, watcher)
            report.row(work, "", "", *report.judge(work, peak, " MiB", at_most=bound(48)))
