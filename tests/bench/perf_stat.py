# SPDX-License-Identifier: MIT
"""perf stat, counting each container of a Host."""
import contextlib
import functools
import os
import resource
import signal
import subprocess

from rig import PERF, cpu_ns, events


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
        self.n_lines = len(host.ids) * len(events())
        self.output = host.folder / "perf.csv"
        self.read_bytes = 0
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

    def rows(self):
        """The container's id, the event and the count of each line so far."""
        lines = self.output.read_text().split("\n")[:-1]
        for cells in (line.split(",") for line in lines if "," in line):
            at = next(i for i, cell in enumerate(cells) if cell in events())
            count = cells[at - 2]
            yield cells[at + 1].rsplit("/", 1)[1], cells[at], 0 if "<" in count else float(count)

    def intervals(self):
        return self.output.read_text().count("/docker/") / self.n_lines

    def totals(self, event="page-faults"):
        sums = {}
        for id_, name, count in self.rows():
            if name == event:
                sums[id_] = sums.get(id_, 0) + count
        return sums

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.process.communicate()
        os.close(self.control)
        os.close(self.answers)
