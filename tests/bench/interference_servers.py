# SPDX-License-Identifier: MIT
"""Redis, nginx and PostgreSQL: how each is set up and started, and a client that times it."""
import contextlib
import math
import os
import random
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

from harness import SOURCE, wait_for

AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
CONNECTIONS = 8
PATIENCE_S = 30


def find_program(name):
    """Debian keeps PostgreSQL's programs off the path."""
    folders = [os.environ["PATH"], "/usr/sbin", *Path("/usr/lib/postgresql").glob("*/bin")]
    return (shutil.which(name, path=":".join(map(str, folders)))
            or sys.exit(f"{name} is missing; run scripts/install-packages bench"))


class Server:
    """Its files last for all episodes.

    A subclass has the requests a second that take about an eighth of a CPU, the bytes that every
    good reply contains, and those that it ends with.
    """

    def __init__(self, folder):
        self.folder = folder / self.name
        self.folder.mkdir()
        shutil.chown(self.folder, "nobody")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def exchange(self, connection, request):
        connection.sendall(request)
        reply = b""
        while not reply.endswith(self.ending):
            if not (more := connection.recv(65536)):
                raise ConnectionResetError(f"{self.name} hung up after {reply[-200:]}")
            reply += more
        return reply

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)

    def wait_until_serving(self):
        def serving():
            with contextlib.suppress(ConnectionError), self.connect():
                return True
        wait_for(serving)

    def files_to_cache(self):
        return []


class Redis(Server):
    """A request is a pipeline that updates a ranking, and reads its top."""
    name, rate, good, ending = "redis", 600, b"player:", b"+PONG\r\n"

    def command(self):
        return [find_program("redis-server"), "--bind", "127.0.0.1", "--port", self.port,
                "--save", "", "--dir", self.folder]

    def request(self):
        updates = (b"ZINCRBY ranking 1 player:%d\r\n" % random.randrange(10_000) for _ in range(8))
        return b"".join(updates) + b"ZREVRANGE ranking 0 99 WITHSCORES\r\nPING\r\n"


class Nginx(Server):
    """A request fetches a page of 12 KiB, which is compressed on the way."""
    name, rate, good, ending = "nginx", 350, b" 200 OK\r\n", b"\r\n0\r\n\r\n"

    def command(self):
        (self.folder / "index.html").write_bytes(
            (SOURCE / "proto/cgperf.proto").read_bytes()[:12 * 1024])
        temporary = " ".join(f"{kind}_temp_path tmp;" for kind in
                             ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (self.folder / "nginx.conf").write_text(f"""
            daemon off; pid pid; events {{}}
            http {{
                access_log off; gzip on; keepalive_requests 1000000; {temporary}
                server {{ listen 127.0.0.1:{self.port}; root .; default_type text/html; }}
            }}""")
        return [find_program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]

    def request(self):
        return b"GET /index.html HTTP/1.1\r\nHost: shop\r\nAccept-Encoding: gzip\r\n\r\n"


class Postgres(Server):
    """A request sums 20 rows from anywhere in a table of 130 MiB, and commits the result."""
    name, rate, good, ending = "postgres", 160, b"INSERT 0 1\0", b"Z\0\0\0\5I"
    ROWS = 1_000_000

    def __init__(self, folder):
        super().__init__(folder)
        tables = (f"CREATE TABLE orders AS SELECT id, id % 97 AS price, repeat('x', 90) AS note "
                  f"FROM generate_series(1, {self.ROWS}) id\n"
                  "ALTER TABLE orders ADD PRIMARY KEY (id)\n"
                  "CREATE TABLE invoices (total bigint)\n"
                  "VACUUM FREEZE ANALYZE\n")
        for program, *arguments in (
                ["initdb", "--auth=trust", "--username=postgres", "--no-locale"],
                ["postgres", "--single", "-c", "exit_on_error=on", "-c", "wal_level=minimal",
                 "-c", "max_wal_senders=0", "-c", "log_checkpoints=off", "postgres"]):
            subprocess.run([*AS_NOBODY, find_program(program), *arguments], input=tables, text=True,
                           env={"PGDATA": self.folder}, cwd="/", stdout=subprocess.DEVNULL,
                           check=True)

    def command(self):
        return [find_program("postgres"), "-D", self.folder, "-h", "127.0.0.1", "-p", self.port,
                "-k", "", "-c", "shared_buffers=16MB", "-c", "log_min_messages=panic"]

    def connect(self):
        body = b"\0\3\0\0user\0postgres\0\0"
        with contextlib.ExitStack() as on_failure:
            connection = on_failure.enter_context(super().connect())
            self.exchange(connection, struct.pack("!I", 4 + len(body)) + body)
            on_failure.pop_all()
        return connection

    def invoice(self, condition):
        query = f"INSERT INTO invoices SELECT sum(price) FROM orders WHERE {condition}\0".encode()
        return b"Q" + struct.pack("!I", 4 + len(query)) + query

    def request(self):
        return self.invoice(f"id IN {tuple(random.sample(range(self.ROWS), 20))}")

    def files_to_cache(self):
        return list(self.folder.glob("base/5/*"))


class Client:
    """An open loop: requests fall due at random, and each is timed from when it was due."""

    def __init__(self, server, rate, request):
        self.server, self.rate, self.request = server, rate, request
        self.timings, self.errors, self.end = [], [], math.inf
        self.threads = [threading.Thread(target=self.run, args=[server.connect()], daemon=True)
                        for _ in range(CONNECTIONS)]
        for thread in self.threads:
            thread.start()

    def run(self, connection):
        # What else runs on the client's CPU must not count as the server's latency.
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        due = time.monotonic()
        try:
            while (due := due + random.expovariate(self.rate / CONNECTIONS)) < self.end:
                # A request that is still queued at the end counts with its wait so far.
                if self.end == math.inf:
                    request = self.request()
                    time.sleep(max(0, due - time.monotonic()))
                    if self.server.good not in (reply := self.server.exchange(connection, request)):
                        raise OSError(f"the reply was {reply[:200]}")
                self.timings.append((due, time.monotonic() - due))
        except OSError as error:
            self.errors.append(f"a request to {self.server.name} failed: {error}")
        finally:
            connection.close()

    def stop(self):
        self.end = min(self.end, time.monotonic())
        for thread in self.threads:
            thread.join()

    def percentile_ms(self, percent, start, end):
        latencies = sorted(latency for due, latency in self.timings if start <= due < end)
        return 1000 * latencies[len(latencies) * percent // 100] if latencies else math.nan
