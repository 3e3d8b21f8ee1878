# SPDX-License-Identifier: MIT
"""The profile service as make install leaves it, under a real systemd."""

import re
import shlex
import shutil
import subprocess

import pytest

from vm_guest import CAP_DAC_READ_SEARCH, CAP_PERFMON, CAP_SYS_ADMIN, WORK, Boot

pytestmark = pytest.mark.usefixtures("guests")

CAP_IPC_LOCK = 1 << 14
CAP_SYS_PTRACE = 1 << 19
CAP_SYSLOG = 1 << 34

SCRIPT = r"""
. ./lib.sh

# tunnel PORT GROUP-OPTION: the guest's wget knows no Unix sockets.
tunnel() {
    setpriv --reuid=nobody --regid=nogroup "$2" systemd-socket-activate -l "127.0.0.1:$1" \
        /lib/systemd/systemd-socket-proxyd /run/cgperfd/profile.sock 2>"/tmp/tunnel$1" &
    await grep -q Listening "/tmp/tunnel$1"
}

ask() {
    busybox wget -qSO- "http://127.0.0.1:$1/debug/pprof/profile?$2" 2>&1 || echo "failed with $?"
}

# Another user's program, which only that user may read, in a root of its own.
tenant() {
    mkdir -m 700 /tenant
    cp /usr/bin/workload /tenant/server
    chown -R 1234 /tenant
    mkdir -p $CG/lxc/web
    steps=$(yes 'faults 2000 spin 5' | head -n 500 | tr '\n' ' ')
    sh -c "echo 0 >$CG/lxc/web/cgroup.procs
        exec chroot --userspec=1234:1234 /tenant /server say ready $steps" >/tmp/said &
    await grep -q ready /tmp/said
}

serve() {
    cp -R stage/. /
    systemd-sysusers
    systemctl daemon-reload
    systemctl -q enable --now --no-reload cgperfd.socket
    record default sh -c 'systemctl is-enabled cgperf-profiled.socket; ls /run/cgperfd'
    systemctl start cgperf-profiled.socket
    record socket stat -c '%a %U %G' /run/cgperfd/profile.sock

    tunnel 6060 --groups=cgperf-profile
    tunnel 6061 --groups=cgperf
    record stranger ask 6061 container=web
    record stranger_log cat /tmp/tunnel6061
    record unknown ask 6060 container=web
    tenant
    record member ask 6060 'container=web&seconds=0.3&format=folded'
    stop_jobs

    pid=$(systemctl show --value -p MainPID cgperf-profiled)
    record process cat "/proc/$pid/status"
    record user stat -c %U "/proc/$pid"
    record system_calls systemctl show --value -p SystemCallFilter cgperf-profiled
    journalctl --sync
    record log journalctl -u cgperf-profiled -o cat
}

run_case serve serve
"""
BOOTS = {"v2": Boot(f"-c {shlex.quote(SCRIPT)}", systemd_on="v2")}


@pytest.fixture
def serve():
    return BOOTS["v2"].case("serve")


def test_is_off_until_its_socket_is_started(serve):
    assert serve.text("default").split() == ["disabled", "cgperfd.sock"]
    assert serve.text("socket") == "660 root cgperf-profile"


def test_only_its_own_group_may_ask(serve):
    assert "Permission denied" in serve.text("stranger_log")
    assert "HTTP/1.1" not in serve.text("stranger")
    assert "HTTP/1.1 404" in serve.text("unknown")
    assert "uid 65534" in serve.text("log")


def test_names_user_and_kernel_frames_from_its_sandbox(serve):
    reply = serve.text("member")
    stacks = re.findall(r"^server;(.*) (\d+)$", reply, re.M)
    (report,) = re.findall(r"Cgperf-Report: (.*)", reply)
    taken = int(re.match(r"(\d+) samples of cycles", report)[1])

    assert sum(int(count) for _, count in stacks) == taken >= 10
    assert sum(int(count) for stack, count in stacks if ";main;" in stack) >= 0.9 * taken
    assert "handle_mm_fault_[k]" in reply


def test_runs_confined_as_its_own_user(serve):
    process = serve.pairs("process", ":")
    allowed = set(serve.text("system_calls").split())

    assert serve.text("user") == "cgperf-profiled"
    assert int(process["CapBnd"], 16) == (CAP_DAC_READ_SEARCH | CAP_IPC_LOCK | CAP_PERFMON
                                          | CAP_SYS_ADMIN | CAP_SYS_PTRACE | CAP_SYSLOG)
    assert (process["NoNewPrivs"], process["Seccomp"]) == ("1", "2")
    assert {"perf_event_open", "openat2"} <= allowed
    assert not allowed & {"mount", "setns", "unshare", "open_by_handle_at", "bpf", "ptrace",
                          "process_vm_readv", "process_vm_writev", "pidfd_getfd", "syslog"}


def test_exposure_is_low():
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze, from the package systemd")
    unit = WORK / "stage/usr/lib/systemd/system/cgperf-profiled.service"
    report = subprocess.run(["systemd-analyze", "security", "--offline=yes", unit], check=True,
                            stdout=subprocess.PIPE, text=True).stdout

    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 2.5
