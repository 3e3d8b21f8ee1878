# SPDX-License-Identifier: MIT
"""A real Prometheus on loopback, with the shipped rules."""
import contextlib
import http.client
import json
import re
import shutil
import subprocess
import tempfile
import urllib.parse
from pathlib import Path

import pytest

from harness import SOURCE, wait_for

# These stand in for the events of CPI, which few test machines have.
STAND_INS = {"cycles": "cpu-clock", "instructions": "page-faults"}


class Prometheus:
    """`events` maps roles to events that stand in for them, and `labels` are the target's."""

    def __init__(self, folder, cleanup, target, events=None, labels=None):
        if not shutil.which("prometheus"):
            pytest.skip("install prometheus")
        folder = Path(tempfile.mkdtemp(dir=folder))
        (folder / "roles.yml").write_text(json.dumps({"groups": [{"name": "roles", "rules": [
            {"record": "cgperf_daemon_event_info", "expr": "up",
             "labels": {"event": event, "role": role.upper()}}
            for role, event in (events or {}).items()]}]}))
        (folder / "prometheus.yml").write_text(json.dumps({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["roles.yml", *(f"{SOURCE}/contrib/prometheus/cgperf.{name}.yml"
                                          for name in ("rules", "norms", "alerts"))],
            "scrape_configs": [{"job_name": "cgperfd", "static_configs": [
                {"targets": [target], "labels": labels or {}}]}],
        }))
        with open(folder / "log", "wb") as log:
            server = cleanup.enter_context(subprocess.Popen(
                ["prometheus", f"--config.file={folder}/prometheus.yml",
                 f"--storage.tsdb.path={folder}/data", "--web.listen-address=127.0.0.1:0"],
                stderr=log))
        cleanup.callback(server.kill)
        wait_for(lambda: "Server is ready" in (folder / "log").read_text(), 120)
        self.address = re.search(r'"Listening on" address=(\S+)', (folder / "log").read_text())[1]

    def ask(self, path, parameters=()):
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            connection.request("GET", f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
            answer = json.load(connection.getresponse())
        assert answer["status"] == "success", (parameters, answer)
        return answer["data"]

    def query(self, promql):
        """The labels and value of each series, the largest first."""
        rows = self.ask("query", {"query": promql})["result"]
        return sorted(((row["metric"], float(row["value"][1])) for row in rows),
                      key=lambda row: -row[1])
