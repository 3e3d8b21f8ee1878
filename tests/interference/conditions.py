# SPDX-License-Identifier: MIT
"""How a host is observed, whatever happens on it."""

from collections.abc import Callable
from dataclasses import dataclass

from hosts import Host


def restarts(host: Host) -> None:
    """Every container restarts about twice an hour."""
    for container in host.containers:
        container.restarts = {host.random.randrange(host.steps) for _ in range(4)}


def gaps(host: Host) -> None:
    """A tenth of the snapshots are lost, and so are four stretches of up to five minutes."""
    host.skipped = {t for t in range(host.steps) if host.random.random() < 0.1}
    for _ in range(4):
        start = host.random.randrange(host.steps)
        host.skipped |= set(range(start, start + host.random.randint(60, 300) // host.step_s))


def uneven(host: Host) -> None:
    """Snapshots are one to five steps apart."""
    host.skipped, t = set(range(host.steps)), 0
    while t < host.steps:
        host.skipped.remove(t)
        t += host.random.randint(1, 5)


def flaky_counters(host: Host) -> None:
    """For a minute at a time a container's counters are absent, or scaled up from too little."""
    for container in host.containers:
        for _ in range(12):
            start = host.random.randrange(host.steps)
            fault = host.random.choice(["absent", "scaled"])
            container.flaky |= dict.fromkeys(range(start, start + 60 // host.step_s), fault)


def uncounted(host: Host) -> None:
    """A third of the containers that are not services have no counters at all."""
    for container in host.containers[len(host.services):]:
        container.counted = host.random.random() > 1 / 3


def no_misses(host: Host) -> None:
    host.events = ["cycles", "instructions"]


def reboot(host: Host) -> None:
    """The host reboots ten minutes before the onset, and its wall clock is set now and then."""
    host.reboot = host.onset - 600 // host.step_s
    host.jumps = {host.random.randrange(host.steps): by for by in (86_400, -40_000, -20_000)}


@dataclass(frozen=True)
class Condition:
    name: str
    step_s: int = 10
    scale: int = 1
    apply: Callable[[Host], None] | None = None

    def host(self, scenario: Callable[[Host], None], seed: int) -> Host:
        suffix = "" if self is PLAIN else f"/{self.name}"
        host = Host(f"{scenario.__name__}/{seed}{suffix}", self.step_s, self.scale)
        scenario(host)
        if self.apply:
            self.apply(host)
        return host


PLAIN = Condition("plain")
CONDITIONS = [
    *(Condition(f.__name__, apply=f)
      for f in (restarts, gaps, flaky_counters, uncounted, no_misses, reboot)),
    Condition("uneven", step_s=5, apply=uneven),
    *(Condition(f"every_{step_s}s", step_s=step_s) for step_s in (1, 5, 30, 60)),
    Condition("large", scale=5),
]
