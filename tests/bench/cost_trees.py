# SPDX-License-Identifier: MIT
"""What the usage of trees of processes costs."""
import os
import re
from pathlib import Path

from figures import Figure, take_turns
from rig import Crowd, Host, Watcher, baseline

TREES, OTHERS = 100, 2000


def truth_of(crowd):
    """The CPU time and resident bytes of a crowd, which is asleep."""
    ticks = kib = 0
    for folder in (Path(f"/proc/{pid}") for pid in [crowd.process.pid, *crowd.pids]):
        ticks += sum(map(int, (folder / "stat").read_text().split()[13:17]))
        kib += int(re.search(r"VmRSS:\s*(\d+)", (folder / "status").read_text())[1])
    return ticks * 10**9 // os.sysconf("SC_CLK_TCK"), kib * 1024


def trees(report, engine, bound):
    with Host(1) as host, Watcher(host, engine) as watcher, Crowd(OTHERS):
        crowds = [host.enter_context(Crowd(2)) for _ in range(TREES)]
        for crowd in crowds:
            crowd.wake(spin_us=15_000)
        roots = [crowd.process.pid for crowd in crowds]
        files = watcher.files_read(r"/proc/\S+", pids=roots)

        def daemon():
            spent_ns, snapshot = watcher.timed(pids=roots)
            assert [tree.usage.tasks for tree in snapshot.containers] == [3] * TREES
            assert {tree.pid: (tree.usage.cpu_ns, tree.usage.memory_bytes)
                    for tree in snapshot.containers} == dict(zip(roots, map(truth_of, crowds)))
            return spent_ns

        def bare_loop():
            spent_ns, n_read, _ = baseline("files", files)
            assert n_read == len(files) >= 3 * TREES
            return spent_ns
        ours, bare = take_turns(101, daemon, bare_loop)
        scans_ns, n_processes, pages = baseline("trees", roots)
        assert n_processes == 3 * TREES and pages > 0

    work = "Usage of 100 trees of 3 processes"
    report.ratio(work, ours, f"a bare loop over its {len(files):,} files", bare, bound(1.3))
    report.less(work, Figure([ours.median]), "a scan of /proc for each", Figure([scans_ns]))
