# SPDX-License-Identifier: MIT
"""Scores incidents against a simulated host's truth.

An accusation is a distinct (victim, first suspect) pair on one host. Precision is the share
of accusations that are true, recall the share of victims with a true one, and delay the
median time from the onset to that accusation.
"""

import json
import math
import statistics
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from hosts import Host
from snapshots import wall_ns


@dataclass
class Score:
    victims: int = 0
    accusations: int = 0
    true: int = 0
    delays_s: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, host: Host, incidents: list[dict]) -> "Score":
        step_at = {wall_ns(host, step): step for step in range(host.steps + 1)}
        first: dict[tuple[str, str], int] = {}
        for incident in incidents:
            if incident.get("suspects"):
                pair = incident["victim"], incident["suspects"][0]["id"]
                first.setdefault(pair, step_at[incident["time_ns"]])
        true = [(victim, at) for (victim, suspect), at in first.items()
                if suspect in host.truth.get(victim, ())]
        delays_s = [(min(at for other, at in true if other == victim) - host.onset) * host.step_s
                    for victim in {victim for victim, _ in true}]
        return cls(len(host.truth), len(first), len(true), delays_s)

    def __add__(self, other: "Score") -> "Score":
        return Score(self.victims + other.victims, self.accusations + other.accusations,
                     self.true + other.true, self.delays_s + other.delays_s)

    @property
    def precision(self) -> float:
        return self.true / self.accusations if self.accusations else float("nan")

    @property
    def recall(self) -> float:
        return len(self.delays_s) / self.victims if self.victims else float("nan")

    @property
    def delay_s(self) -> float:
        return statistics.median(self.delays_s) if self.delays_s else float("nan")

    @property
    def false(self) -> int:
        return self.accusations - self.true

    def meets_targets(self) -> bool:
        return self.precision >= 0.98 and self.recall >= 0.95 and self.delay_s <= 60

    def figures(self) -> str:
        forms = (self.precision, "{:.3f}"), (self.recall, "{:.3f}"), (self.delay_s, "{:.0f} s")
        return ", ".join("-" if math.isnan(value) else form.format(value) for value, form in forms)


def analyze(cgperf: Path, recording: bytes, *options: str) -> list[dict]:
    printed = subprocess.run([cgperf, "analyze", "--json", *options, "-"], input=recording,
                             check=True, stdout=subprocess.PIPE).stdout
    return [json.loads(line) for line in printed.splitlines()]
