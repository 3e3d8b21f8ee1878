# SPDX-License-Identifier: MIT
"""Turns a simulated host into what `cgperf watch --json` would print, with totals only.

It works a column at a time and fills in templates, since this is most of the cost of scoring.
"""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise

from hosts import Container, Host

HZ = 2.6e9
EPOCH_NS = 1_800_000_000 * 10**9
USAGE = ('"usage":{"cpu_ns":%d,"cpu_wait_ns":%d,'
         '"cpu_throttled_ns":%d,"cpu_throttled_above_ns":%d}')

# The time running, waiting and throttled by either quota; then cycles, instructions and misses.
Columns = list[list[float]]
N_USAGE = 4


def wall_ns(host: Host, step: int) -> int:
    """The wall clock as that step begins."""
    set_by = sum(by for at, by in host.jumps.items() if at < step)
    return EPOCH_NS + (step * host.step_s + set_by) * 10**9


def amounts(host: Host, c: Container) -> Columns:
    """What the container itself does in each step."""
    step_ns = host.step_s * 1e9
    cpus = [0.0] * host.steps
    cpus[c.born:c.end] = c.cpus[c.born:c.end]
    cycles = [used * host.step_s * HZ for used in cpus]
    instructions = [spent / cpi for spent, cpi in zip(cycles, c.cpi)]
    waiting = [(wait + held) * step_ns if used else 0
               for used, wait, held in zip(cpus, c.wait, c.throttled)]
    # Summed over CPUs.
    throttled = [held and held * math.ceil(used) * step_ns for used, held in zip(cpus, c.throttled)]
    quotas = [throttled if c.quota_field == name else [0.0] * host.steps
              for name in ("cpu_throttled_ns", "cpu_throttled_above_ns")]
    return [[used * step_ns for used in cpus], waiting, *quotas, cycles, instructions,
            [done * mpki / 1000 for done, mpki in zip(instructions, c.mpki)]]


def summed(parts: list[Columns]) -> Columns:
    return [list(map(sum, zip(*columns))) for columns in zip(*parts)]


def observed(c: Container, own: Columns, inner: list[Columns]) -> Columns:
    """What its cgroup shows: those inside it count too, but for their throttling."""
    cpu, wait, _, _, cycles, instructions, misses = summed([own, *inner]) if inner else own
    instructions = instructions.copy()
    for t, fault in c.flaky.items():
        if fault == "scaled" and t < len(instructions):  # from a tenth of the time, and far off
            instructions[t] /= 2
    return [cpu, wait, *own[2:N_USAGE], cycles, instructions, misses]


def totals(host: Host, columns: Columns, starts: set[int], end: int) -> Iterator[tuple]:
    """Each step, the start that its totals run from, and those totals."""
    bounds = sorted(t for t in starts | {host.reboot or end, end} if min(starts) <= t <= end)
    for start, stop in pairwise(bounds):
        sums = (accumulate(column[start:stop]) for column in columns[:N_USAGE + len(host.events)])
        for t, values in enumerate(zip(*sums), start):
            yield t, start, values


def counters(host: Host, coverage: float) -> str:
    entries = (f'{{"event":"{event}","total":%d,"coverage":{coverage}}}' for event in host.events)
    return f',"counters":[{",".join(entries)}]'


def rows(host: Host, c: Container, columns: Columns, idle: bool) -> Iterator[tuple[int, str]]:
    names = f'"id":"{c.id}","job":"{c.job or c.id}","cgroup":"/sim/{c.id}"'
    if c.parent:
        names += f',"parent":"{c.parent.id}"'
    forms = {None: USAGE + counters(host, 1.0), "scaled": USAGE + counters(host, 0.1)}
    starts = {c.born} | {t for t in c.restarts if t > c.born}
    for t, start, values in totals(host, columns, starts, min(c.end or host.steps, host.steps)):
        if t == start:
            head = f'{{{names},"since_ns":{wall_ns(host, t)},'
        elif not (idle or columns[0][t] or t == c.exits):
            continue
        form = forms.get(c.flaky.get(t)) if c.counted else None
        body = form % values if form else USAGE % values[:N_USAGE]
        yield t, head + body + (',"exited":true}' if t == c.exits else "}")


def recording(host: Host, idle: bool = True) -> bytes:
    """Without `idle`, a container that has not run since it was last in a snapshot is left out."""
    own = {c.id: amounts(host, c) for c in host.containers}
    steps: list[dict[str, str]] = [{} for _ in range(host.steps)]
    for c in sorted(host.containers, key=lambda c: c.id):
        if c.listed:
            inner = [own[other.id] for other in host.containers if other.parent is c]
            for t, row in rows(host, c, observed(c, own[c.id], inner), idle):
                steps[t][c.id] = row

    form = ('{"time_ns":%d,"monotonic_ns":%d,"host":{"usage":{"cpu_ns":%d}' + counters(host, 1.0)
            + '},"containers":[%s]}\n')
    lines, due = [], {}
    for t, boot, whole in totals(host, summed(list(own.values())), {0}, host.steps):
        due |= steps[t]
        if t not in host.skipped:
            lines.append(form % (wall_ns(host, t + 1), (t + 1 - boot) * host.step_s * 10**9,
                                 whole[0], *whole[N_USAGE:], ",".join(due.values())))
            due = {}
    return "".join(lines).encode()
