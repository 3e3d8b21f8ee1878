# SPDX-License-Identifier: MIT
"""The published CPI2 rules, to compare the detector with."""

import statistics

from hosts import IN_CONTROL_S, Host
from snapshots import wall_ns


def detect(host: Host) -> list[dict]:
    """Zhang et al., EuroSys 2013: two sigma, three outliers in five minutes, correlation of 0.35.

    It gets every step's true values, and takes each CPI specification from before the onset.
    """
    in_control, minute = IN_CONTROL_S // host.step_s, 60 // host.step_s
    incidents = []
    listed = [c for c in host.containers if c.listed]
    for victim in listed:
        known = [cpi for cpi, cpus in zip(victim.cpi[:in_control], victim.cpus) if cpus >= 0.25]
        if len(known) < 2:
            continue
        limit = statistics.mean(known) + 2 * statistics.stdev(known)
        outlier = [cpi > limit and cpus >= 0.25 for cpi, cpus in zip(victim.cpi, victim.cpus)]
        weight = [1 - limit / cpi if cpi > limit else cpi / limit - 1 for cpi in victim.cpi]
        for now in range(in_control, host.steps):
            if not outlier[now] or sum(outlier[now + 1 - 5 * minute:now + 1]) < 3:
                continue
            window = range(now + 1 - 10 * minute, now + 1)
            score, suspect = max(
                (sum(c.cpus[t] * weight[t] for t in window)
                 / (sum(c.cpus[t] for t in window) or 1), c.id)
                for c in listed if c is not victim and c.lives(now)
            )
            if score >= 0.35:
                incidents.append({"time_ns": wall_ns(host, now + 1),
                                  "victim": victim.id, "suspects": [{"id": suspect}]})
    return incidents
