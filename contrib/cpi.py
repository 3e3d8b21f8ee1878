#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Prints each container's CPI, CPUs and memory, with nothing of cgperfd's but its schema.

    protoc --python_out=. --proto_path=/usr/share/cgperfd cgperf.proto
    PYTHONPATH=. python3 cpi.py [SELECTOR...]
"""
import os
import socket
import sys
from typing import BinaryIO

import cgperf_pb2 as pb


def write_frame(stream: BinaryIO, body: bytes) -> None:
    size = len(body)
    while size >= 0x80:
        stream.write(bytes([size & 0x7F | 0x80]))
        size >>= 7
    stream.write(bytes([size]) + body)
    stream.flush()


def read_exactly(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise ConnectionResetError("cgperfd closed the connection")
    return data


def read_frame(stream: BinaryIO) -> bytes:
    size = shift = 0
    while True:
        byte = read_exactly(stream, 1)[0]
        size |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return read_exactly(stream, size)


def ask(request: pb.Request) -> pb.Response:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ.get("CGPERF_SOCKET", "/run/cgperfd/cgperfd.sock"))
        with connection.makefile("wb") as out, connection.makefile("rb") as back:
            write_frame(out, request.SerializeToString())
            response = pb.Response()
            response.ParseFromString(read_frame(back))
            return response


def describe(container: pb.Container) -> str:
    # An absent field reads as zero, so ask before using one.
    cpi = f"{container.cpi:.2f}" if container.HasField("cpi") else pb.Missing.Name(
        container.cpi_missing)
    cpus = f"{container.cpus:.2f}" if container.HasField("cpus") else "-"
    memory = container.usage.memory_bytes if container.usage.HasField("memory_bytes") else "-"
    return f"{container.id} cpi={cpi} cpus={cpus} memory_bytes={memory}"


def main() -> int:
    fields = [pb.SnapshotRequest.COUNTERS, pb.SnapshotRequest.CPU, pb.SnapshotRequest.MEMORY]
    snapshot = pb.SnapshotRequest(selectors=sys.argv[1:], fields=fields)
    response = ask(pb.Request(id=1, snapshot=snapshot))
    if response.HasField("error"):
        print(response.error.text, file=sys.stderr)
        return 1

    for container in response.snapshot.containers:
        print(describe(container))
    for selector in response.snapshot.unmatched:
        print(f"no container matches {selector}", file=sys.stderr)
    return 1 if response.snapshot.unmatched else 0


if __name__ == "__main__":
    sys.exit(main())
