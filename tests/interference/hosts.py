# SPDX-License-Identifier: MIT
"""Simulated hosts in which the true antagonist is known.

A host is a list of containers, each with one value per step for every quantity. The
numbers are synthetic: they rank detectors and prove nothing about production.
"""

import math
import random
from dataclasses import dataclass, field

DURATION_S = 7200
IN_CONTROL_S = 3000  # nothing is wrong before this


@dataclass
class Container:
    id: str
    cpus: list[float]
    cpi: list[float]
    mpki: list[float]
    wait: list[float]  # share of the step spent runnable but not running
    throttled: list[float]  # a further share spent waiting on a quota
    quota_field: str = "cpu_throttled_ns"  # whose quota that is
    listed: bool = True  # False for load outside every container
    born: int = 0
    exits: int | None = None  # its last step
    restarts: set[int] = field(default_factory=set)
    job: str | None = None
    parent: "Container | None" = None  # whose figures include this one's
    counted: bool = True  # False if it has usage but no counters
    flaky: dict[int, str] = field(default_factory=dict)  # step -> "absent" or "scaled" counters

    @property
    def end(self) -> int | None:
        return None if self.exits is None else self.exits + 1

    def lives(self, step: int) -> bool:
        return self.born <= step and (self.exits is None or step <= self.exits)


class Host:
    """Services, bursty CPU-bound jobs, and cache-heavy jobs that hurt nobody."""

    def __init__(self, seed: str, step_s: int = 10, scale: int = 1):
        self.random = random.Random(seed)
        self.step_s = step_s
        self.steps = DURATION_S // step_s
        self.onset = (IN_CONTROL_S + self.random.randrange(1200)) // step_s
        self.containers: list[Container] = []
        self.truth: dict[str, set[str]] = {}  # victim -> antagonists
        self.events = ["cycles", "instructions", "cache-misses"]
        self.skipped: set[int] = set()  # steps after which no snapshot is taken
        self.jumps: dict[int, int] = {}  # step -> seconds by which the wall clock is set
        self.reboot: int | None = None
        uniform = self.random.uniform
        self.services = [self.add(self.drift(uniform(0.5, 4)), uniform(1, 6))
                         for _ in range(8 * scale)]
        for _ in range(scale):
            for _ in range(4):
                self.add_job(self.bursts(0), uniform(0.05, 0.5))
            for _ in range(2):
                self.add_job(self.bursts(0), uniform(10, 30))
                self.add(self.drift(uniform(1, 4)), uniform(10, 30))
                self.add(self.drift(0.02), uniform(1, 6))

    def drift(self, mean: float) -> list[float]:
        keep = math.exp(-self.step_s / 300)
        level, series = 0.0, []
        for _ in range(self.steps):
            level = keep * level + self.random.gauss(0, 0.15 * math.sqrt(1 - keep * keep))
            series.append(mean * math.exp(level + self.random.gauss(0, 0.03)))
        return series

    def bursts(self, start: int) -> list[float]:
        series = [0.0] * start
        if not start:
            series += [0.0] * (self.random.randrange(400) // self.step_s)
        while len(series) < self.steps:
            series += [1.0] * (self.random.randint(90, 400) // self.step_s)
            series += [0.0] * (self.random.randint(120, 600) // self.step_s)
        return series[: self.steps]

    def from_onset(self) -> list[float]:
        return [float(t >= self.onset) for t in range(self.steps)]

    def noisy(self, value: float, sigma: float) -> list[float]:
        return [value * self.random.lognormvariate(0, sigma) for _ in range(self.steps)]

    def add(self, cpus: list[float], mpki: float) -> Container:
        """CPI follows the container's own load a little, and has rare one-step spikes."""
        slope, peak = self.random.uniform(0, 0.25), max(cpus)
        cpi = self.noisy(self.random.uniform(0.6, 2.0), self.random.uniform(0.02, 0.05))
        for t, load in enumerate(cpus):
            cpi[t] *= 1 + slope * load / peak
            if self.random.random() < 0.01:
                cpi[t] *= self.random.uniform(1.2, 2)
        container = Container(
            f"{self.random.getrandbits(48):012x}", cpus, cpi,
            self.noisy(mpki, 0.08), self.noisy(0.01, 0.4), [0.0] * self.steps,
        )
        self.containers.append(container)
        return container

    def add_job(self, active: list[float], mpki: float) -> Container:
        busy = self.noisy(self.random.uniform(2, 8), 0.05)
        return self.add([0.01 + on * cpus for on, cpus in zip(active, busy)], mpki)

    def slow(self, victim: Container, active: list[float], by: float) -> None:
        for t, on in enumerate(active):
            victim.cpi[t] *= 1 + by * on
            victim.mpki[t] *= 1 + 2 * by * on

    def blame(self, victim: Container, antagonist: Container) -> None:
        self.truth.setdefault(victim.id, set()).add(antagonist.id)

    def thrash(self, active: list[float], by: float, victims: int = 1) -> Container:
        antagonist = self.add_job(active, self.random.uniform(10, 30))
        for victim in self.services[:victims]:
            self.slow(victim, active, by * self.random.uniform(0.8, 1.2))
            self.blame(victim, antagonist)
        return antagonist
