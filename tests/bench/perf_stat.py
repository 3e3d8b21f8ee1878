# SPDX-License-Identifier: MIT
"""perf stat, counting each container of a Host."""
import collections
import contextlib
import functools
import os
import re
import resource
import signal
import subprocess
import time

from harness import wait_for
from rig import PERF, cpu_ns, events, need_descriptors


@functools.cache
def has_bpf_counters():
    usage = subprocess.run([PERF, "stat", "-h"], capture_output=True, text=True, check=False)
    return "--bpf-counters" in usage.stderr


def raise_descriptor_limit():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class PerfStat(contextlib.AbstractContextManager):
    """Without an interval, it prints once, when it is stopped."""

    def __init__(self, host, *options, interval_ms=None):
        need_descriptors("perf", len(host.ids))
        self.n_containers = len(host.ids)
        self.interval_ms = interval_ms
        self.output = host.folder / "perf.csv"
        control, self.control = os.pipe()
        self.answers, answers = os.pipe()
        self.process = subprocess.Popen(
            [PERF, "stat", "--all-cpus", "-x,", "-o", self.output, "-e", ",".join(events()),
             "--for-each-cgroup", f"^{host.path('..*')[1:]}",
             "--control", f"fd:{control},{answers}", *options,
             *(["-I", str(interval_ms)] if interval_ms else [])],
            pass_fds=(control, answers), preexec_fn=raise_descriptor_limit,
            stderr=subprocess.PIPE)
        os.close(control)
        os.close(answers)
        os.write(self.control, b"ping\n")
        assert os.read(self.answers, 16).startswith(b"ack"), self.process.stderr.read()

    def cpu_ns(self):
        return cpu_ns(self.process.pid)

    def counts(self, event):
        """The count and the container's id, from each of a software event's lines so far."""
        # Unanchored, this would take a good part of an interval.
        return re.findall(rf"^(?:[ \d.]+,)?([^,\n]+),,{event},[^,]+/(\w+),",
                          self.output.read_text(), re.MULTILINE)

    def intervals(self):
        return self.output.read_bytes().count(b",page-faults,") / self.n_containers

    def after_interval(self):
        """Waits until it has printed another interval. Returns their number, and its CPU time."""
        number = int(self.intervals()) + 1
        wait_for(lambda: self.intervals() >= number)
        time.sleep(self.interval_ms / 10_000)
        spent_ns = self.cpu_ns()
        assert self.intervals() == number, "perf fell behind its interval"
        return number, spent_ns

    def totals(self, event="page-faults"):
        sums = collections.Counter()
        for count, id_ in self.counts(event):
            sums[id_] += 0 if count.startswith("<not") else int(count)
        return sums

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.process.communicate()
        os.close(self.control)
        os.close(self.answers)
