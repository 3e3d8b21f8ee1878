# SPDX-License-Identifier: MIT
"""Renders the Helm chart."""
import json
import subprocess

import yaml

import tools
from harness import SOURCE

CHART = SOURCE / "contrib/kubernetes/cgperfd"


class Refused(Exception):
    pass


def render(values, chart=CHART, release="cgperfd", kubernetes="1.34"):
    """Returns the objects by their kinds."""
    result = subprocess.run(
        [tools.find("helm"), "template", release, chart, "--namespace=kube-system", "--values=-",
         f"--kube-version={kubernetes}"],
        input=json.dumps(values), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise Refused(result.stderr)
    return {each["kind"]: each for each in yaml.safe_load_all(result.stdout) if each}


def pod_spec(objects):
    return objects["DaemonSet"]["spec"]["template"]["spec"]
