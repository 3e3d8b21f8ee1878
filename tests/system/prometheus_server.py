# SPDX-License-Identifier: MIT
"""A real Prometheus on loopback, with the shipped rules."""
import json
import re
import subprocess

from harness import SOURCE, wait_for


def start_prometheus(folder, cleanup, target, period="1s", events=None):
    """Returns its URL. It answers 503 at first. `events` maps roles to events that stand in."""
    rules = [SOURCE / f"contrib/prometheus/cgperf.{name}.yml"
             for name in ("rules", "norms", "alerts")]
    if events:
        rules.append(folder / "roles.yml")
        rules[-1].write_text(json.dumps({"groups": [{"name": "roles", "rules": [
            {"record": "cgperf_daemon_event_info", "expr": "up",
             "labels": {"event": event, "role": role.upper()}}
            for role, event in events.items()]}]}))
    (folder / "prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": period, "evaluation_interval": period},
        "rule_files": list(map(str, rules)),
        "scrape_configs": [{"job_name": "cgperfd", "static_configs": [{"targets": [target]}]}],
    }))
    with open(folder / "prometheus.log", "wb") as log:
        server = cleanup.enter_context(subprocess.Popen(
            ["prometheus", f"--config.file={folder}/prometheus.yml",
             f"--storage.tsdb.path={folder}/data", "--web.listen-address=127.0.0.1:0"], stderr=log))
    cleanup.callback(server.kill)
    return "http://" + wait_for(lambda: re.search(
        r'"Listening on" address=(\S+)', (folder / "prometheus.log").read_text()), 120)[1]
