# SPDX-License-Identifier: MIT
"""Cgroups come and go in many shapes, and the daemon must end up holding what it held before."""
import argparse
import contextlib
import os
import tempfile
import time
from pathlib import Path

from harness import (ALL_MOUNTS, COUNTING, MOUNTS, Cgroups, Daemon, Workload, counter, faults,
                     wait_for)

FAULTS = 100
# A workload's own, such as for code that it runs for the first time.
STRAY_FAULTS = 8
# Memory is compared from halfway, but not before the lists of exited containers are full.
WARM_UP_CGROUPS = 3500
# The heap's high-water mark follows the pace, which varies. 16 is half the smallest allocation.
SLACK_BYTES, SLACK_BYTES_PER_CGROUP = 1 << 20, 16
# The kernel frees a v1 memory cgroup late, and has ids for only 65,535.
CHEAP_MOUNTS = [mount for mount in ALL_MOUNTS if mount != MOUNTS.get("memory")]


class Churn:
    """Each shape makes some cgroups and removes them. At most a few hundred are alive at once."""

    def __init__(self, stack, cgroups, start, *arguments):
        self.stack, self.cgroups = stack, cgroups
        self.made = self.rounds = self.owed_to_tenant = 0
        cgroups.make("steady", "tenant/lxc")
        # Exits are also kept until they are stored, which would put off the end of the warm-up.
        self.daemon = start("--interval", "100ms", "--history-interval", "100ms", *arguments)

    def workload(self, *steps):
        started = Workload(*steps)
        self.stack.callback(started.stop)
        return started

    def make(self, names, mounts=(COUNTING,)):
        self.made += len(names)
        self.cgroups.make(*names, mounts=mounts)

    def remove(self, names, mounts=(COUNTING,)):
        for name in reversed(names):
            for mount in mounts:
                os.rmdir(self.cgroups.folder(name, mount))

    def look(self, pattern, *arguments):
        result = self.daemon.stat(self.cgroups.path(pattern), *arguments)["containers"]
        for container in result:
            assert "READ_FAILED" not in container.get("usage", {}).get("missing", {}).values()
        return result

    def run_in(self, names):
        steps = [step for name in names
                 for step in ("join", self.cgroups.folder(name), "faults", FAULTS)]
        self.workload("faults", 1, *steps, "join", self.cgroups.folder("")).finish()

    def idle_containers(self):
        """The same names in every round, and a few of them in every hierarchy."""
        plain, joined = [f"idle{i}" for i in range(150)], [f"idle-all{i}" for i in range(9)]
        groups = (plain, [COUNTING]), (joined, CHEAP_MOUNTS), (["idle-memory"], ALL_MOUNTS)
        for group in groups:
            self.make(*group)
        assert [faults(c) for c in self.look("idle*")] == [0] * 160
        for group in groups:
            self.remove(*group)

    def busy_containers(self):
        names = [f"busy{self.rounds}-{i}" for i in range(20)]
        children = [f"{name}/child" for name in names[10:]]
        self.make(names + children)
        self.daemon.stat("--fields", "counters")
        self.run_in(names[:10] + children)
        self.remove(names + children)

        records = self.look(f"busy{self.rounds}-*", "--exited")
        assert len(records) == 20 and all(record["exited"] for record in records)
        assert all(0 <= faults(record) - FAULTS <= STRAY_FAULTS for record in records), records

    def nested_containers(self):
        names = [f"tenant/lxc/n{i}" for i in range(150)]
        self.make(names)
        wait_for(lambda: self.daemon.status()["containers"] == 2 + len(names))
        self.run_in(names[:10])
        self.owed_to_tenant += 10 * FAULTS
        self.remove(names)

    def unseen(self):
        """Gone before the daemon runs again: containers, and a chain with a process at its end."""
        containers = [f"unseen{self.rounds}-{i}" for i in range(100)]
        chain = ["tenant" + "/deep" * depth for depth in range(1, 21)]
        with self.daemon.paused():
            self.make(containers + chain)
            self.run_in(chain[-1:])
            self.owed_to_tenant += FAULTS
            self.remove(containers + chain)

    def replaced(self):
        """Each name stands for another cgroup by the time that the daemon looks again."""
        names = [f"again{i}" for i in range(20)]
        self.make(names)
        self.daemon.stat("--fields", "counters")
        self.run_in(names[:5])
        with self.daemon.paused():
            self.remove(names)
            self.make(names)

        assert {c["cgroup_id"]: (faults(c), counter(c)["delta"]) for c in self.look("again*")} == {
            os.stat(self.cgroups.folder(name)).st_ino: (0, 0) for name in names}
        self.remove(names)

    SHAPES = idle_containers, busy_containers, nested_containers, unseen, replaced
    CGROUPS_PER_ROUND = 500

    def dying(self):
        """Removed cgroups that something still refers to. Only v2 tells."""
        if "v2" not in MOUNTS:
            return None
        words = Path(self.cgroups.folder("cgroup.stat", MOUNTS["v2"])).read_text().split()
        return int(words[words.index("nr_dying_descendants") + 1])

    def holdings(self):
        """Watches are as the kernel counts them. A busy container's files are left out."""
        status, proc = self.daemon.status(), Path(f"/proc/{self.daemon.process.pid}/fdinfo")
        watches = 0
        for info in proc.iterdir():
            with contextlib.suppress(FileNotFoundError):
                watches += info.read_text().count("inotify wd:")
        lasting = tuple(f"{self.cgroups.path(name)}/cpu" for name in ("steady", "tenant"))
        return {
            "containers": status["containers"],
            "descriptors": sum(not link.startswith("socket:") and
                               not any(name in link for name in lasting)
                               for link in self.daemon.descriptors()),
            "counter descriptors": status["counter_descriptors"],
            "watches": watches,
            "map entries": status.get("map_entries"),
            "dying cgroups": self.dying(),
        }

    def settled_holdings(self):
        """At any moment, a file may be open only to be read."""
        samples = [self.holdings() for _ in range(5)]
        return min(samples, key=lambda sample: sample["descriptors"])

    def memory_kib(self):
        return int(self.daemon.proc_status("RssAnon"))

    def check_steady(self, steady, offset):
        """To the fault, against the kernel's own count for the process."""
        stat = Path(f"/proc/{steady.process.pid}/stat").read_text().rpartition(")")[2].split()
        (container,) = self.look("steady")
        difference = int(stat[7]) + int(stat[9]) - faults(container)
        assert offset in (None, difference) and counter(container)["coverage"] == 1
        return difference

    def run(self, n):
        """Returns the figures."""
        began, rounds = time.monotonic(), -(-n // self.CGROUPS_PER_ROUND)
        steady = self.workload("join", self.cgroups.folder("steady"),
                               *["say", "idle", "wait", "faults", 50 * FAULTS] * rounds,
                               "say", "idle", "wait").expect("idle")
        offset, before, warm_kib = self.check_steady(steady, None), self.settled_holdings(), None
        warm_from, logged = max(WARM_UP_CGROUPS, n // 2), self.daemon.log()

        for self.rounds in range(rounds):
            steady.resume()
            for shape in self.SHAPES:
                shape(self)
            self.check_steady(steady.expect("idle"), offset)
            if warm_kib is None and self.made >= warm_from:
                warm_kib = self.memory_kib()

        with contextlib.suppress(AssertionError):
            wait_for(lambda: self.holdings() == before, seconds=60, pause=0.2)
        after = self.settled_holdings()
        assert after == before, (before, after)
        assert self.made >= n and faults(self.look("steady")[0]) >= rounds * 50 * FAULTS
        assert 0 <= faults(self.look("tenant")[0]) - self.owed_to_tenant <= rounds * STRAY_FAULTS
        # On a fast machine, the tenant may well pass its rate.
        assert all("times a second" in line or "not from birth" in line
                   for line in self.daemon.log().removeprefix(logged).splitlines())

        last_kib = self.memory_kib()
        slack_kib = (SLACK_BYTES + SLACK_BYTES_PER_CGROUP * (self.made - warm_from)) >> 10
        assert last_kib <= warm_kib + slack_kib, (warm_kib, last_kib)
        return {
            "cgroups": self.made,
            "seconds": round(time.monotonic() - began),
            **{name: f"{before[name]} before, {after[name]} after"
               for name in before if before[name] is not None},
            "memory": f"{warm_kib} KiB after {warm_from} cgroups, {last_kib} KiB at the end",
            "steady container": f"{faults(self.look('steady')[0])} page faults, exact at "
                                f"each of {rounds} looks",
        }


def soak(engine, n):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cgperf-")))
        cgroups = Cgroups()
        stack.callback(cgroups.remove)

        def start(*arguments):
            daemon = Daemon(folder, ["--root", cgroups.root, "--match", cgroups.path("*"),
                                     *arguments])
            stack.callback(daemon.stop)
            daemon.wait_until_serving()
            return daemon
        return Churn(stack, cgroups, start, "--engine", engine).run(n)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cgroups", type=int, default=100_000, help="for each engine")
    parser.add_argument("--engine", choices=["bpf", "perf"], help="only this one")
    options = parser.parse_args()
    if options.cgroups < 20_000:
        parser.error("with fewer than 20000 cgroups, memory has no time to settle")
    for engine in [options.engine] if options.engine else ["bpf", "perf"]:
        print(f"{engine} engine", flush=True)
        for name, figure in soak(engine, options.cgroups).items():
            print(f"  {name:<20} {figure}", flush=True)


if __name__ == "__main__":
    main()
