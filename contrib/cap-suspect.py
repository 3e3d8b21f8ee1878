#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""An example of a scheduler's hook: caps the CPU of each incident's first suspect for a while.

It is a dry run without --apply. Every old limit is put back: when the time is up, when the hook
ends for any reason, or, if it was killed, when it next starts.
"""
import argparse
import contextlib
import fcntl
import functools
import json
import logging
import math
import os
import re
import select
import signal
import subprocess
import sys
import time
import urllib.parse
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

MIN_QUOTA_US = 1000  # The kernel takes no less.
RETRY_S = 5
MAX_PROBES = 4  # at once, since each freezes a container now and then
# The daemon watches these too. A starved kubelet or containerd takes every container with it.
SERVICE = re.compile(r"/system\.slice/([^/]+\.slice/)*[^/]+\.service")

log = logging.getLogger("cap-suspect")


@dataclass
class Cap:
    path: str  # of cpu.max or cpu.cfs_quota_us
    inode: int  # of that file, which tells it from a later cgroup's of the same name
    old: str
    new: str


@dataclass
class Mounts:
    every: list[str]
    counting: list[str]  # of the hierarchy that the daemon counts in


def parse_mounts(text: str) -> Mounts:
    rows = [row for row in map(str.split, text.splitlines()) if row[2] in ("cgroup", "cgroup2")]
    return Mounts([row[1] for row in rows],
                  [row[1] for row in rows if "perf_event" in row[3].split(",")]
                  or [row[1] for row in rows if row[2] == "cgroup2"])


def folders_of(mounts: list[str], cgroup: str) -> list[Path]:
    return [Path(mount + cgroup) for mount in mounts if os.path.isdir(mount + cgroup)]


def plan_cap(mounts: Mounts, suspect: dict[str, Any], cpus: float) -> Cap:
    """Raises LookupError or OSError if the suspect is not to be capped."""
    cgroup = os.fsdecode(urllib.parse.unquote_to_bytes(suspect["cgroup"]))
    if not cgroup.startswith("/") or {"", ".", ".."} & set(cgroup[1:].split("/")):
        raise LookupError("that is no container's cgroup")
    folders = folders_of(mounts.every, cgroup)
    files = [folder / name for folder in folders for name in ("cpu.max", "cpu.cfs_quota_us")
             if (folder / name).is_file()]
    inode = files[0].stat().st_ino if files else 0

    # By now the name may belong to an innocent successor. Each hierarchy numbers its own cgroups,
    # and the id is from the counting one if the cgroup is there.
    numbered = folders_of(mounts.counting, cgroup) or folders
    if suspect.get("cgroup_id") not in [folder.stat().st_ino for folder in numbered]:
        raise LookupError("it is gone, or another cgroup has its name")
    if not files:
        raise LookupError("it has no cpu controller")

    old = files[0].read_text().strip()
    quota, *period = old.split()  # v2 has the period in the same file
    period_us = int(period[0] if period else files[0].with_name("cpu.cfs_period_us").read_text())
    quota_us = max(round(cpus * period_us), MIN_QUOTA_US)
    if quota not in ("max", "-1"):
        quota_us = min(quota_us, int(quota))
    return Cap(str(files[0]), inode, old, " ".join([str(quota_us), *period]))


def swap_limit(cap: Cap, expected: str, wanted: str) -> bool:
    """Writes nothing if the cgroup is gone, or somebody else has changed the limit."""
    try:
        with open(cap.path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_ino != cap.inode or \
                    file.read().decode().strip() != expected:
                return False
            Path(f"/proc/self/fd/{file.fileno()}").write_text(wanted)
    except FileNotFoundError:
        return False
    return True


class Caps:
    """The caps in force. Each is in the state file before it is set, and until it is lifted."""

    def __init__(self, options: argparse.Namespace, mounts: Mounts) -> None:
        self.options = options
        self.mounts = mounts
        self.caps: dict[tuple[str, int], Cap] = {}
        self.ends: dict[tuple[str, int], float] = {}
        if options.apply and options.state.exists():
            for fields in json.loads(options.state.read_text()):
                self.hold(Cap(**fields), 0)

    def hold(self, cap: Cap, seconds: float) -> None:
        # An incident that overlaps another finds our own cap, which must not pass for the old one.
        self.caps.setdefault((cap.path, cap.inode), cap)
        self.ends[cap.path, cap.inode] = time.monotonic() + seconds

    def save(self) -> None:
        draft = Path(f"{self.options.state}.new")
        draft.write_text(json.dumps([asdict(cap) for cap in self.caps.values()]))
        draft.replace(self.options.state)

    def impose(self, suspect: dict[str, Any], reason: str,
               probe: Callable[[], None] | None = None) -> None:
        """Starts the probe instead, if there is one and the cap would be a new one."""
        try:
            if SERVICE.fullmatch(suspect["cgroup"]) and not self.options.services:
                raise LookupError("it is one of the host's services; see --services")
            cap = plan_cap(self.mounts, suspect, self.options.cpus)
            key = cap.path, cap.inode
            if cap.old == cap.new and key not in self.caps:
                raise LookupError("its own limit is no higher")
            if self.options.apply and probe and key not in self.caps:
                probe()
                return
            if self.options.apply:
                if cap.old != cap.new:
                    self.caps[key] = cap  # Any earlier cap has been overwritten by its owner.
                self.hold(cap, self.options.seconds)
                self.save()
                if not swap_limit(cap, cap.old, cap.new):
                    raise LookupError("it has just changed")
        except (LookupError, OSError) as error:
            log.warning("not capping %a: %s", suspect.get("cgroup"), error)
            return
        log.info("%s %a at %g CPUs for %g s: %s",
                 "capped" if self.options.apply else "would probe, then cap" if probe else
                 "would cap", suspect["cgroup"], self.options.cpus, self.options.seconds, reason)

    def lift(self, due: float) -> None:
        # Parents first, since v1 refuses a child more than its parent has.
        for key in sorted((key for key in self.caps if self.ends[key] <= due),
                          key=lambda key: key[0].count("/")):
            cap = self.caps[key]
            try:
                restored = swap_limit(cap, cap.new, cap.old)
            except OSError as error:
                log.error("cannot put %s back into %a: %s", cap.old, cap.path, error)
                self.hold(cap, RETRY_S)
                continue
            log.info("restored %a" if restored else "left %a, which has no cap of ours", cap.path)
            del self.caps[key], self.ends[key]
            with contextlib.suppress(OSError):  # A stale entry is harmless.
                self.save()

    def seconds_to_wait(self) -> float | None:
        return max(0, min(self.ends.values()) - time.monotonic()) if self.ends else None


class Probes:
    """The runs of cgperf probe that are under way, by the descriptor of their output."""

    def __init__(self, cgperf: list[str], caps: Caps) -> None:
        self.cgperf = cgperf
        self.caps = caps
        self.running: dict[int, tuple[subprocess.Popen[bytes], dict[str, Any], str]] = {}

    def start(self, incident: dict[str, Any], reason: str) -> None:
        """Probed alone, one that only adds to another suspect's harm would be confirmed."""
        suspect, *rest = incident["suspects"]
        others = [other["cgroup"] for other in rest if not SERVICE.fullmatch(other["cgroup"])]
        if any(other["cgroup"] == suspect["cgroup"] for _, other, _ in self.running.values()):
            raise LookupError("it is being probed")
        if len(self.running) == MAX_PROBES:
            raise LookupError("too many probes are under way")
        process = subprocess.Popen(
            [*self.cgperf, "probe", "--json", "--", incident["victim_cgroup"], suspect["cgroup"],
             *others], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        assert process.stdout
        self.running[process.stdout.fileno()] = process, suspect, reason

    def finish(self, fd: int) -> None:
        process, suspect, reason = self.running.pop(fd)
        output = process.communicate()[0]
        for result in json.loads(output)["suspects"] if process.returncode == 0 else []:
            if result["id"] == suspect.get("id") and result["confirmed"]:
                self.caps.impose(suspect, f"{reason}, by a factor of {result['slowdown']:.2f}")
                return
        log.info("not capping %a: the probe did not confirm it", suspect["cgroup"])

    def stop(self) -> None:
        for process, _, _ in self.running.values():
            process.kill()  # Its suspect is thawed all the same.
            process.communicate()


def follow(command: list[str], caps: Caps, probes: Probes) -> Iterator[dict[str, Any]]:
    """Yields incidents until a signal comes. Meanwhile it lifts caps, and finishes probes."""
    # A signal only wakes the loop, so none can come between a write and its record.
    signalled, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake)
    for name in "HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM":
        signal.signal(getattr(signal, "SIG" + name), lambda *_: None)

    with subprocess.Popen(command, stdout=subprocess.PIPE) as cgperf:
        assert cgperf.stdout
        rest = b""
        try:
            while True:
                ready = select.select([cgperf.stdout.fileno(), signalled, *probes.running], [], [],
                                      caps.seconds_to_wait())[0]
                if signalled in ready:
                    return
                caps.lift(time.monotonic())
                for fd in probes.running.keys() & ready:
                    probes.finish(fd)
                if cgperf.stdout.fileno() in ready:
                    if not (data := os.read(cgperf.stdout.fileno(), 65536)):
                        raise EOFError("cgperf has ended")
                    *lines, rest = (rest + data).split(b"\n")
                    yield from map(json.loads, lines)
        finally:
            cgperf.kill()


def positive(text: str) -> float:
    if not 0 < float(text) <= 1e6:
        raise ValueError(text)
    return float(text)


def parse_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--apply", action="store_true", help="really set the caps")
    parser.add_argument("--confirm", action="store_true",
                        help="cap for harm to CPI only if cgperf probe confirms the suspect")
    parser.add_argument("--services", action="store_true", help="also cap systemd's services")
    parser.add_argument("--cpus", type=positive, default=0.05, help="the cap [%(default)s]")
    parser.add_argument("--seconds", type=positive, default=300, help="how long [%(default)s]")
    parser.add_argument("--state", type=Path, default="/run/cap-suspect.json", metavar="FILE",
                        help="where the old limits are kept [%(default)s]")
    parser.add_argument("--socket", metavar="PATH", help="the daemon's socket")
    parser.add_argument("--cgperf", default="cgperf", metavar="PROGRAM")
    return parser.parse_args(arguments)


def serve(options: argparse.Namespace, caps: Caps) -> None:
    cgperf = [options.cgperf, *(["--socket", options.socket] if options.socket else [])]
    probes = Probes(cgperf, caps)
    try:
        caps.lift(math.inf)
        for incident in follow([*cgperf, "incidents", "--follow", "--json"], caps, probes):
            # A scheduler would also ask here whether the victim outranks the suspect.
            if (incident.get("state") != "CLOSED" and incident.get("suspects")
                    and incident.get("harm") not in ("IO_WAIT", "MEMORY_WAIT")):
                suspect = incident["suspects"][0]
                reason = f"it slows {incident.get('victim_name', incident['victim'])!a}"
                # A probe measures the cost of work, and would clear one who only causes waiting.
                confirms = options.confirm and incident.get("harm") == "EFFICIENCY"
                caps.impose(suspect, reason,
                            functools.partial(probes.start, incident, reason) if confirms else None)
    finally:
        caps.lift(math.inf)
        probes.stop()


def main() -> int:
    options = parse_options(sys.argv[1:])
    logging.basicConfig(level=logging.INFO, format="%(name)s: %(message)s")
    try:
        # A second hook would take the first's caps for old limits.
        with open(f"{options.state}.lock" if options.apply else os.devnull, "w") as lock:
            if options.apply:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            mounts = parse_mounts(os.fsdecode(Path("/proc/self/mounts").read_bytes()))
            try:
                caps = Caps(options, mounts)
            except (ValueError, TypeError) as error:
                raise ValueError(f"{options.state} is damaged ({error}); put back the limits "
                                 "that it lists, and remove it") from error
            serve(options, caps)
    except BlockingIOError:
        log.error("another hook is using %s", options.state)
    except (OSError, EOFError, ValueError) as error:
        log.error("%s", error)
    else:
        return 1 if caps.caps else 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
