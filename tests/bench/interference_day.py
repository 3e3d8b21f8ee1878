#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""cgperf analyze on a day of 100 containers at 10 s: its time, and that its memory is bounded."""
import json
import os
import pty
import random
import select
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BUILD

CONTAINERS = 100
SHORT_LIVED = 30
STEPS_PER_HOUR = 360
EVENTS = ("cycles", "instructions", "cache-references", "cache-misses", "context-switches",
          "page-faults")
OTHER_USAGE = ("cpu_user_ns", "cpu_system_ns", "memory_bytes", "memory_anon_bytes",
               "memory_file_bytes", "io_read_bytes", "io_write_bytes", "memory_wait_ns", "tasks")
MAX_GROWTH = 1.5


def template(number):
    """A container with about as much in it as cgperf watch records."""
    name = f"{number:064x}"
    return json.dumps({
        "id": name, "runtime": "docker", "cgroup": f"/system.slice/docker-{name}.scope",
        "cgroup_id": number + 2, "labels": {"image": "registry.example/shop/web:1.2"},
        "since_ns": 1, "window_ns": 10**10,
        "counters": [{"event": event, "total": "%d" if i < 2 else 12345678901234,
                      "delta": 123456789, "coverage": 1} for i, event in enumerate(EVENTS)],
        "usage": {"cpu_ns": "%d", "cpu_wait_ns": "%d", **dict.fromkeys(OTHER_USAGE, 123456789012)},
        "cpi": 1.23456, "cpus": 0.98765, "name": f"job-{number}", "job": f"job-{number}",
    }, separators=(",", ":")).replace('"%d"', "%d")


def make_lines(hours):
    """Job 1 runs twice in every hour but the first, and each time doubles the CPI of job 0.

    At each step one of the last containers gives way to a new one, of a job never seen before.
    """
    templates, noise = list(map(template, range(CONTAINERS))), random.Random(1)
    totals = [(0, 0, 0, 0)] * CONTAINERS
    for step in range(hours * STEPS_PER_HOUR):
        place = CONTAINERS - 1 - step % SHORT_LIVED
        templates[place], totals[place] = template(CONTAINERS + step), (0, 0, 0, 0)
        busy = step > STEPS_PER_HOUR and 60 <= step % 180 < 90
        for i, (cycles, instructions, cpu_ns, wait_ns) in enumerate(totals):
            ran = (0.01 + 4 * busy if i == 1 else 1) * noise.uniform(0.9e10, 1.1e10)
            cpi = (1 + (busy and i == 0)) * noise.uniform(0.97, 1.03)
            totals[i] = cycles + 3 * ran, instructions + 3 * ran / cpi, cpu_ns + ran, wait_ns + 1e7
        yield '{"time_ns":%d,"monotonic_ns":%d,"containers":[%s]}\n' % (
            (1_800_000_000 + 10 * step) * 10**9, (1 + step) * 10**10,
            ",".join(text % values for text, values in zip(templates, totals)))


def write_hours(path, hours):
    with open(path, "w") as out:
        out.writelines(make_lines(hours))


def measure(path, *arguments):
    """Returns the incidents, seconds of CPU, MiB at the peak, and how often progress was shown."""
    screen, terminal = pty.openpty()
    with tempfile.TemporaryFile() as out, subprocess.Popen(
            [BUILD / "cgperf", "analyze", "--json", *arguments, path], stdout=out, stderr=terminal,
            env={**os.environ, "TERM": "xterm"}) as process:
        # The peak that wait4() gives may be that of this process, from before the exec.
        peak_kib, shown = 0, b""
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak_kib = next((int(line.split()[1]) for line in open(f"/proc/{process.pid}/status")
                             if line.startswith("VmHWM:")), peak_kib)
            if select.select([screen], [], [], 0.005)[0]:
                shown += os.read(screen, 4096)
        out.seek(0)
        found = list(map(json.loads, out))
    os.close(screen)
    os.close(terminal)

    accused = {(incident["victim_name"], incident["suspects"][0]["name"])
               for incident in found if "suspects" in incident}
    seconds = ended[2].ru_utime + ended[2].ru_stime
    if ended[1] != 0 or accused != {("job-0", "job-1")} or (seconds > 2 and b"%)" not in shown):
        sys.exit(f"wrong analysis: accused {accused}, and said {shown[-500:]}")
    return found, seconds, peak_kib / 1024, shown.count(b"%)")


def main():
    print("| Recording | Size | CPU time | Peak memory | Progress shown |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        path = Path(folder, "recording")

        def row(title, *arguments):
            found, seconds, peak, shown = measure(path, *arguments)
            print(f"| {title} | {path.stat().st_size / 1e6:.0f} MB | {seconds:.1f} s "
                  f"| {peak:.1f} MiB | {shown} times |", flush=True)
            return found, peak

        write_hours(path, 3)
        _, short_peak = row("3 h")
        write_hours(path, 24)
        _, long_peak = row("24 h")
        row("24 h, `--svg`", "--svg", f"{folder}/picture.svg")

    if long_peak > MAX_GROWTH * short_peak:
        sys.exit("memory grows with the length of the recording")
    return 0


if __name__ == "__main__":
    sys.exit(main())
