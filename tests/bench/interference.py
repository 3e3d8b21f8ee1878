#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Redis, nginx and PostgreSQL beside their neighbours: is each culprit named, and nobody else?

Takes root, two CPUs and an otherwise quiet machine. docs/real-programs.md has the method.
"""
import collections
import os
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

from interference_episodes import EPISODES
from interference_node import Node
from interference_servers import Nginx, Postgres, Redis
from interference_stage import lines_of, parse_arguments

# No multiple of the detector's 5 s, so that the harm begins in the middle of a window.
CALM_S = 12
# How long a disturbance goes on before a daemon that starts late.
HEAD_START_S = 2
# A server counts as harmed if its p90 or p99 grows by this factor. One stall of the machine in the
# calm can raise the p99 as much as a hog does.
HARMED = 1.5

# An incident's word on a victim's job. It blames a suspect's job, or else a cause.
Finding = collections.namedtuple("Finding", "victim harm blamed is_suspect delay_s")


def job_of(server):
    return f"shop/{server}/{server}"


def findings_in(incidents, node, began_ns):
    """The first of each kind, in order of time."""
    first = {}
    for incident in incidents:
        suspects = [node.jobs.get(suspect.get("id")) or suspect["job"]
                    for suspect in incident.get("suspects", [])]
        for blamed in suspects or [incident["cause"]]:
            key = node.jobs[incident["victim"]], incident["harm"], blamed, bool(suspects)
            first.setdefault(key, Finding(*key, (incident["time_ns"] - began_ns) / 1e9))
    return list(first.values())


class Verdict:
    """Findings, held against the truth about their episode."""

    def __init__(self, episode, findings, harmed):
        witnesses = {job_of(server) for server in harmed if episode.victim in ("", server)}
        timely = {finding.blamed for finding in findings if finding.victim in witnesses
                  and 0 < finding.delay_s <= (episode.deadline_s if finding.is_suspect
                                              else episode.seconds)}
        wrong = [finding for finding in findings if finding.is_suspect
                 and (finding.blamed not in episode.culprits or finding.delay_s <= 0)]

        self.named = timely & set(episode.culprits)
        self.explained = episode.cause in timely
        self.innocents = {finding.blamed for finding in wrong}
        self.faults = [f"missed {job}" for job in episode.culprits if job not in self.named]
        self.faults += [f"named {finding.blamed} for {finding.victim}" for finding in wrong]
        if episode.cause and not self.explained:
            self.faults.append(f"did not give {episode.cause}")


class Outcome:
    """Plays an episode on a node, and keeps what came of it."""

    def __init__(self, episode, node, servers):
        self.episode = episode
        for server in servers:
            apart = episode.victim_has_own_cpu and server.name != episode.victim
            node.serve(server, node.other_cpu if apart else node.cpu)
        calm, began = self.play(node)

        def before_and_during(name, percent):
            return [node.clients[name].percentile_ms(percent, *span)
                    for span in (calm, (began, node.end))]

        self.p99_ms = {name: before_and_during(name, 99) for name in node.clients}
        harmed = [name for name in node.clients if any(
            during >= HARMED * before
            for before, during in (before_and_during(name, 90), self.p99_ms[name]))]
        self.findings = findings_in(node.incidents(), node, self.began_ns)
        self.verdict = Verdict(episode, self.findings, harmed)
        replay = Verdict(episode, findings_in(node.replayed_incidents(), node, self.began_ns),
                         harmed)

        self.faults = sorted({error for client in node.clients.values() for error in client.errors})
        if (episode.culprits or episode.cause) and not harmed:
            self.faults.append("no server was harmed")
        self.faults += [f"the daemon {fault}" for fault in self.verdict.faults]
        self.faults += [f"`analyze` {fault}" for fault in replay.faults]

    def play(self, node):
        """Returns the span of the calm, and the moment from which delays count."""
        def watch():
            node.start_daemon("--host-root", node.folder)
            node.record()

        late = self.episode.daemon_starts_late
        steps = self.episode.play(node)
        next(steps)
        if not late:
            watch()
        calm = time.monotonic(), time.monotonic() + CALM_S
        node.sleep_until(calm[1])
        self.cpus_used = {} if late else {name: node.cpus_used(name, 5) for name in node.clients}
        if late:
            next(steps, None)
            time.sleep(HEAD_START_S)

        began, self.began_ns = time.monotonic(), time.time_ns()
        node.end = began + self.episode.seconds
        if late:
            watch()
        next(steps, None)
        node.sleep_until(node.end)
        for client in node.clients.values():
            client.stop()
        return calm, began

    def cell(self, server):
        before, during = self.p99_ms[server]
        return "<br>".join([f"{before:.1f} → {during:,.1f}", *(
            f"{finding.blamed if finding.is_suspect else f'`{finding.blamed}`'}, "
            f"{finding.harm.removesuffix('_WAIT')}, {finding.delay_s:.0f} s"
            for finding in self.findings if finding.victim == job_of(server))])

    def row(self, name):
        result = f"**Failed:** {'; '.join(self.faults)}" if self.faults else "Passed"
        return f"| `{name}` | {' | '.join(map(self.cell, self.p99_ms))} | {result} |"

    def truth(self, node):
        """A line to keep beside the recording."""
        first_ns = next(line["time_ns"] for line in lines_of(node.recording) if "time_ns" in line)
        blamed = " and ".join(self.episode.culprits) or self.episode.cause or "nobody"
        return (f"To blame: {blamed}, from {(self.began_ns - first_ns) / 1e9:.1f} s after the "
                f"first snapshot (time_ns {self.began_ns}).\n")


def summarize(outcomes):
    def total(count):
        return sum(map(count, outcomes))

    if uses := [outcome.cpus_used for outcome in outcomes if outcome.cpus_used]:
        print("\nUndisturbed, the servers used this much of a CPU: " + ", ".join(
            f"{name} {statistics.median(use[name] for use in uses):.0%}" for name in uses[0]) + ".")
    print(f"\nEpisodes passed: {total(lambda o: not o.faults)} of {len(outcomes)}. "
          f"Right causes: {total(lambda o: o.verdict.explained)} "
          f"of {total(lambda o: bool(o.episode.cause))}.\n"
          f"Culprits named: {total(lambda o: len(o.verdict.named))} "
          f"of {total(lambda o: len(o.episode.culprits))}. "
          f"Innocents named: {total(lambda o: len(o.verdict.innocents))}.")


def main():
    chosen, keep = parse_arguments(__doc__, EPISODES)
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        sys.exit("the servers and their clients need a CPU each")
    os.sched_setaffinity(0, cpus[:1])
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    outcomes = []
    with tempfile.TemporaryDirectory(prefix="cgperf-",
                                     dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        data = Path(folder)
        data.chmod(0o755)
        servers = [kind(data) for kind in (Redis, Nginx, Postgres)]
        print("| Episode | Redis | nginx | PostgreSQL | Result |\n|---|---|---|---|---|")
        for name in chosen:
            with Node(data, cpus[-1], cpus[-2]) as node:
                outcomes.append(outcome := Outcome(EPISODES[name], node, servers))
                print(outcome.row(name), flush=True)
                if keep:
                    node.save(keep / f"{name}.jsonl.gz")
                    (keep / f"{name}.txt").write_text(outcome.truth(node) + node.daemon.log())
    summarize(outcomes)
    return any(outcome.faults for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
