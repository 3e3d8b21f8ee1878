# SPDX-License-Identifier: MIT
"""What the usage of trees of processes costs."""
import os

from figures import take_turns
from rig import Crowd, Host, Watcher, baseline

TREES, OTHERS = 100, 2000
SLACK_BYTES = 3 * 32 * 4096 * os.cpu_count()


def trees(report, engine, bound):
    with Host(1) as host, Watcher(host, engine) as watcher, Crowd(OTHERS):
        roots = [host.enter_context(Crowd(2)).process.pid for _ in range(TREES)]
        found = {}

        def daemon():
            spent_ns, snapshot = watcher.timed(pids=roots)
            assert [tree.usage.tasks for tree in snapshot.containers] == [3] * TREES
            assert all(tree.usage.HasField("cpu_ns") for tree in snapshot.containers)
            found["daemon"] = sum(tree.usage.memory_bytes for tree in snapshot.containers)
            return spent_ns

        def scans():
            spent_ns, n_processes, pages = baseline("trees", roots)
            assert n_processes == 3 * TREES
            found["scans"] = pages * os.sysconf("SC_PAGESIZE")
            return spent_ns
        ours, theirs = take_turns(9, daemon, scans)
    # The kernel only estimates the figure in stat, to some pages for each CPU.
    assert found["scans"] / 2 <= found["daemon"] <= found["scans"] + 3 * TREES * SLACK_BYTES, found
    report.less("Usage of 100 trees of 3 processes", ours, "a scan of /proc for each", theirs,
                bound(300))
