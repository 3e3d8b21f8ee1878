#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Writes the file for cgperfd --fleet-norms, from a Prometheus that has cgperf.norms.yml."""
import argparse
import csv
import http.client
import io
import json
import math
import os
import sys
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path

MEAN = "container_job_cpu_model:cgperf_cpi:mean1d"
DEVIATION = "container_job_cpu_model:cgperf_cpi:stddev1d"
REPLICAS = "container_job_cpu_model:cgperf_replicas:max1d"


def query(server: str, record: str) -> dict[tuple[str, str], float]:
    """Returns a record's values by job and CPU model."""
    url = f"{server.rstrip('/')}/api/v1/query?{urllib.parse.urlencode({'query': record})}"
    with urllib.request.urlopen(url, timeout=60) as response:
        rows = json.load(response)["data"]["result"]
    return {(row["metric"]["container_job"], row["metric"].get("cpu_model", "")):
            float(row["value"][1]) for row in rows}


def fetch_table(server: str, min_replicas: int, measure: str) -> str:
    means, deviations, replicas = (query(server, name) for name in (MEAN, DEVIATION, REPLICAS))
    rows = [[*key, f"{mean:.6g}", f"{deviations[key]:.6g}", measure]
            for key, mean in sorted(means.items())
            if 0 < mean < math.inf and math.isfinite(deviations.get(key, math.nan))
            and replicas.get(key, 0) >= min_replicas]
    if not rows:
        raise ValueError(f"no job with {min_replicas} replicas has a CPI; "
                         "are cgperf.rules.yml and cgperf.norms.yml loaded?")
    table = io.StringIO()
    csv.writer(table, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(
        [["job", "cpu_model", "mean", "deviation", "measure"], *rows])
    return table.getvalue()


def replace(path: Path, text: str) -> None:
    """Replaces the file atomically, so that the daemon never sees half of it."""
    if path.exists() and not path.is_file():
        raise OSError("it is not a regular file")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with open(Path(folder, "draft"), "w", encoding="utf-8") as draft:
            draft.write(text)
            draft.flush()
            os.fchmod(draft.fileno(), 0o644)
            os.fsync(draft.fileno())
        os.replace(draft.name, path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", metavar="URL", help="such as http://localhost:9090")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE",
                        help="replaced only on success [standard output]")
    parser.add_argument("--min-replicas", type=int, default=3, metavar="N",
                        help="leave out jobs that never had so many at once [%(default)s]")
    parser.add_argument("--cost", default="cycles", metavar="EVENT",
                        help="what your cgperf.rules.yml takes for cycles")
    parser.add_argument("--work", default="instructions", metavar="EVENT",
                        help="what it takes for instructions")
    options = parser.parse_args()
    if not options.server.startswith(("http://", "https://")):
        parser.error("the URL must start with http:// or https://")

    try:
        table = fetch_table(options.server, options.min_replicas, f"{options.cost}/{options.work}")
    except (KeyError, TypeError, json.JSONDecodeError):
        sys.exit(f"fleet-norms: {options.server} does not answer as Prometheus does")
    except (OSError, ValueError, http.client.HTTPException) as error:
        sys.exit(f"fleet-norms: {options.server}: {error}")
    try:
        if options.output:
            replace(options.output.resolve(), table)
        else:
            sys.stdout.buffer.write(table.encode())
    except OSError as error:
        sys.exit(f"fleet-norms: cannot write {options.output or 'the table'}: {error}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
