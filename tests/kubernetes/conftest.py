# SPDX-License-Identifier: MIT
"""Lends these tests the helpers and fixtures of the system tests."""
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))

from system.conftest import bpf, cgroups, cleanup, folder, own, start, workload  # noqa: E402, F401
