# SPDX-License-Identifier: MIT
"""What has to work however the project was installed."""
import contextlib
import json
import re
import subprocess

from harness import COUNTING, SOURCE, Cgroups, faults, wait_for
from hosts import output_of

VERSION = re.search(r"AC_INIT\(\[cgperfd\], \[(.*?)\]", (SOURCE / "configure.ac").read_text())[1]
FAULTS = 20_000


class Daemon:
    """The installed cgperfd, which sees only the container "web" of a subtree of its own."""

    def __init__(self, host, cgroups, socket):
        self.host = host
        self.socket = socket
        self.web = cgroups.path("lxc/web")

    def client(self, *words):
        return self.host.run("env", f"CGPERF_SOCKET={self.socket}", *words)

    def ask(self, *words):
        return json.loads(self.client("cgperf", *words, "--json"))


@contextlib.contextmanager
def running_daemon(host, *arguments, state=None):
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(host.scratch())
        cgroups = Cgroups()
        stack.callback(cgroups.remove)
        cgroups.make_everywhere("lxc/web")
        process = stack.enter_context(subprocess.Popen(host.command(
            "cgperfd", "--root", cgroups.root, "--socket", folder / "sock", "--state-dir",
            state or folder, *arguments, cgroups=True), cwd="/"))
        stack.callback(process.terminate)

        daemon = Daemon(host, cgroups, folder / "sock")
        status = host.command("cgperf", "--socket", daemon.socket, "status")
        wait_for(lambda: process.poll() is not None
                 or subprocess.run(status, capture_output=True, check=False).returncode == 0)
        assert process.poll() is None
        yield daemon
    assert process.returncode == 0


def check_counting(host, workload):
    """Returns the engine that counted."""
    with running_daemon(host) as daemon:
        output_of(workload, "join", COUNTING + daemon.web, "faults", str(FAULTS))
        snapshot = daemon.ask("stat")
    (container,) = snapshot["containers"]
    assert (container["id"], container["cgroup"]) == ("web", daemon.web)
    assert FAULTS <= faults(container) < FAULTS + 50
    return snapshot["engine"]


def check_example(host, manual):
    """The program in libcgperf(3), whose source is `manual`, needs only pkg-config's flags."""
    example = manual.split(".Sh EXAMPLES\n")[1].split(".Bd -literal\n")[1].split("\n.Ed")[0]
    with host.scratch() as folder, running_daemon(host) as daemon:
        host.run("sh", "-c",
                 'cc -Wall -Werror -xc - -o "$0" $(pkg-config --cflags --libs libcgperf)',
                 folder / "example", input=example.replace("\\e", "\\"))
        (container,) = daemon.ask("stat")["containers"]
        assert daemon.client(folder / "example") == f"web {container['cpi_missing']}\n"


def check_versions(host):
    for program in "cgperf", "cgperfd", "cgperf-events", "cgperf-profiled":
        assert host.run(program, "--version") == f"{program} {VERSION}\n"
    assert host.run("pkg-config", "--modversion", "libcgperf") == f"{VERSION}\n"
