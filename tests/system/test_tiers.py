# SPDX-License-Identifier: MIT
"""The lists in conftest.py name tests that exist, so that a rename cannot change a test's tier."""
import importlib
from pathlib import Path

import pytest

from conftest import SERIAL, SLOW


@pytest.mark.parametrize("entry", sorted(SLOW | SERIAL))
def test_a_listed_test_exists(entry):
    file, _, function = entry.partition("::")
    advice = f"tests/system/conftest.py lists {entry}, which is gone: rename or remove the entry"

    assert Path(__file__).with_name(file).exists(), advice
    assert not function or hasattr(importlib.import_module(Path(file).stem), function), advice
