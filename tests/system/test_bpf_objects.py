# SPDX-License-Identifier: MIT
"""The BPF programs use only instructions that Linux 5.10 knows, whichever clang built them."""
import struct
import subprocess

import pytest

from harness import BUILD

OBJECTS = [BUILD / "lib/perf/charge.linked.o", BUILD / "lib/profiler/kernel_symbols.linked.o"]
EXECUTABLE = 4  # a flag of an ELF section
ALU32, JMP32, ATOMIC, PLAIN_ADD = 4, 6, 0xC0, 0

pytestmark = pytest.mark.skipif(not OBJECTS[0].exists(), reason="built with --disable-bpf")


def instructions(path):
    """Yields the opcode and the immediate value of each."""
    elf = path.read_bytes()
    (table,), (size, n) = struct.unpack_from("=Q", elf, 0x28), struct.unpack_from("=HH", elf, 0x3A)
    for header in range(table, table + n * size, size):
        flags, _, start, length = struct.unpack_from("=4Q", elf, header + 8)
        if flags & EXECUTABLE:
            yield from struct.iter_unpack("=B3xi", elf[start:start + length])


def later_features(path):
    """Jumps on 32 bits show that clang chose v3 or later. Linux has other atomics since 5.12."""
    found = set()
    for opcode, immediate in instructions(path):
        if opcode & 7 == JMP32:
            found.add("32-bit jump")
        if opcode & 7 < ALU32 and opcode & 0xE0 == ATOMIC and immediate != PLAIN_ADD:
            found.add("atomic that fetches")
    return found


@pytest.mark.parametrize("path", OBJECTS, ids=lambda path: path.name)
def test_a_program_has_no_later_instruction(path):
    assert list(instructions(path)) and later_features(path) == set()


def test_later_instructions_would_be_noticed(tmp_path):
    source = "long f(long *p, int n) { return n > 5 ? __sync_fetch_and_add(p, 1) : 0; }"
    subprocess.run(["clang", "-target", "bpf", "-mcpu=v3", "-O2", "-xc", "-c", "-", "-o",
                    tmp_path / "v3.o"], input=source, text=True, check=True)
    assert later_features(tmp_path / "v3.o") == {"32-bit jump", "atomic that fetches"}
