# SPDX-License-Identifier: MIT
"""A daemon's HTTP side, on loopback."""
import contextlib
import http.client
import re
import resource
from pathlib import Path

# The daemon's limit on HTTP connections follows from the limit on open files that it inherits.
MAX_CONNECTIONS = min(max(resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 32, 32), 512)
GET = b"GET %s HTTP/1.1\r\nHost: test\r\n\r\n"
SAMPLE = re.compile(r'(\w+)(?:\{(.*)\})? (\S+)')
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


class Web:
    """Starts a daemon on a free port."""

    def __init__(self, start, *arguments, listen="0", **options):
        self.daemon = start("--listen", listen, *arguments, **options)
        self.target = re.search(r"serving HTTP on (\S+)", self.daemon.log())[1]
        host, port = self.target.rsplit(":", 1)
        self.address = host.strip("[]"), int(port)

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection(*self.address, timeout=60))

    def request(self, path, method="GET", **options):
        """The response, with its body in `data`."""
        with self.connect() as connection:
            connection.request(method, path, **options)
            response = connection.getresponse()
            response.data = response.read()
            return response

    def get(self, path):
        response = self.request(path)
        assert response.status == 200, response.data
        return response.data.decode()


def response_on(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    return response


def queued(web, column):
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return sum(int(row[4].split(":")[column], 16) for row in rows
               if row[1].endswith(f":{web.address[1]:04X}") and row[3] != "0A")


def unsent(web):
    """The bytes that the kernel holds for the daemon's clients, on closed sockets too."""
    return queued(web, 0)


def unread(web):
    """The bytes that clients have sent, and that the daemon has yet to read."""
    return queued(web, 1)


def samples(text, metric, **wanted):
    """The labels and value of each series of the metric that has the wanted labels."""
    found = []
    for line in text.split("\n"):
        if line.startswith((metric + "{", metric + " ")):
            _, labels, value = SAMPLE.fullmatch(line).groups("")
            labels = {key: re.sub(r"\\(.)", r"\1", raw) for key, raw in LABEL.findall(labels)}
            if wanted.items() <= labels.items():
                found.append((labels, float(value)))
    return found


def value(text, metric, **wanted):
    ((_, only),) = samples(text, metric, **wanted)
    return only
