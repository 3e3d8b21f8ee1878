# SPDX-License-Identifier: MIT
"""How long it takes to find a moment in a full history."""
import os
import time

from figures import Figure
from harness import faults
from rig import Host, Watcher

MAX_BYTES = 256 << 20
SPAN_NS = 600 * 10**9


def snapshot_segments(watcher):
    return sorted((watcher.state / "history").glob("*.snapshots.zst"))


def fill(host, watcher):
    """Has the daemon write two full segments, and returns the times at which three began."""
    while len(segments := snapshot_segments(watcher)) < 3:
        host.crowd.wake(faults=1, spin_us=20)
    times_ns = [int(path.name.split("-")[1].split(".")[0]) for path in segments]

    # Older segments are never read, so one stands for them all.
    for i in range(MAX_BYTES // segments[0].stat().st_size):
        os.link(segments[0], segments[0].with_name(
            f"{0:010}-{times_ns[0] - (i + 1) * SPAN_NS}.snapshots.zst"))
    return times_ns


def history(report, engine, bound):
    with Host(1000, with_usage=True) as host, \
            Watcher(host, engine, "--history-interval", "10ms", interval="10ms") as watcher:
        end_ns = fill(host, watcher)[2]

        def seconds_to(command, *arguments):
            ago = f"{time.time_ns() - end_ns + 10**8}ns"
            began_s = time.monotonic()
            answer = watcher.ask(command, "--at", ago, *arguments)
            spent_s = time.monotonic() - began_s
            assert len(answer["containers"]) == len(host.ids)
            assert command != "stat" or all(faults(c) > 0 for c in answer["containers"])
            return spent_s

        # By default, `why` adds up six snapshots.
        for command, *arguments in ["stat"], ["why", "--window", "60ms"]:
            work = f"`cgperf {command} --at` the end of a full segment, in a full history of 1,000"
            spent = Figure([seconds_to(command, *arguments) for _ in range(5)])
            report.row(work, "", "", *report.judge(work, spent, " s", at_most=bound(1)))
