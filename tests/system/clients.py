# SPDX-License-Identifier: MIT
"""What the tests of clients and their limits share."""
import contextlib
import ctypes
import fcntl
import mmap
import os
import resource
import select
import socket
import struct
import subprocess
import termios
import time
from pathlib import Path

from harness import SOURCE, wait_for

MIB = 1 << 20


class Clock:
    """The monotonic clock of programs that have `variables` in their environment."""

    def __init__(self, folder):
        path = folder / "clock"
        path.write_bytes(bytes(8))
        with open(path, "r+b") as file:
            self.now_ns = ctypes.c_uint64.from_buffer(mmap.mmap(file.fileno(), 8))
        subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "clock.so",
                        SOURCE / "tests/system/stopped_clock.c"], check=True)
        self.variables = {
            "LD_PRELOAD": str(folder / "clock.so"), "STOPPED_CLOCK": str(path),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}
        self.env = {**os.environ, **self.variables}

    def stop(self):
        # A little ahead, so that it never runs backwards.
        self.now_ns.value = time.monotonic_ns() + 10**8

    def advance(self, seconds):
        """A program notices this when something next wakes it."""
        self.now_ns.value += round(seconds * 1e9)


def status_of(pid, key):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(key + ":"))


def forget_peak(process):
    """Returns the memory that is resident now, from which peak_mib() then starts."""
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    return peak_mib(process)


def peak_mib(process):
    return status_of(process.pid, "VmHWM") / MIB


def is_sanitized(process):
    return "libasan" in Path(f"/proc/{process.pid}/maps").read_text()


def check_peak(process, limit_mib):
    """The sanitizers hold on to what is freed, so under them there is no bound."""
    assert is_sanitized(process) or peak_mib(process) < limit_mib


def cpu_seconds_of(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cap(process, mib, cpu_seconds):
    """Allows it only so much more. The sanitizers need all the address space that there is."""
    seconds = int(cpu_seconds_of(process)) + 1 + cpu_seconds
    if is_sanitized(process):
        seconds *= 10
    else:
        size = status_of(process.pid, "VmSize") + mib * MIB
        resource.prlimit(process.pid, resource.RLIMIT_AS, (size, size))
    resource.prlimit(process.pid, resource.RLIMIT_CPU, (seconds, seconds))


def is_closed(client):
    """Whether the other end has closed the socket, however much is left to read."""
    poll = select.poll()
    poll.register(client, select.POLLRDHUP)
    return bool(poll.poll(0))


def is_readable(client):
    poll = select.poll()
    poll.register(client, select.POLLIN)
    return bool(poll.poll(0))


def untaken(client):
    """Nonzero while the other end has not taken all that was sent."""
    return struct.unpack("i", fcntl.ioctl(client, termios.TIOCOUTQ, bytes(4)))[0]


def send_and_wait(client, data):
    client.sendall(data)
    wait_for(lambda: not untaken(client), pause=0.001)


def dial(cleanup, address, data=b""):
    """Connects to a path or a port, and sends as much as takes no waiting."""
    is_path = isinstance(address, str)
    client = cleanup.enter_context(socket.socket(socket.AF_UNIX if is_path else socket.AF_INET))
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 60, 0))
    client.connect(address)
    with contextlib.suppress(BlockingIOError, ConnectionError):
        client.send(data, socket.MSG_DONTWAIT)
    client.settimeout(60)
    return client


def read_to_end(client):
    pieces = []
    with contextlib.suppress(ConnectionResetError):
        while piece := client.recv(MIB):
            pieces.append(piece)
    return b"".join(pieces)
