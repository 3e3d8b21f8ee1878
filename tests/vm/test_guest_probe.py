# SPDX-License-Identifier: MIT
"""cgperf probe by cycles and instructions, on a pure v2 and a pure v1 host."""

import pytest
from pytest import approx

from vm_guest import LAYOUTS, Boot

pytestmark = pytest.mark.usefixtures("guests")

BOOTS = {layout: Boot(f"probe.sh {layout}", shift=4) for layout in LAYOUTS}
THAWED = {"v2": "0", "v1": "THAWED"}
FROZEN = {"v2": "1", "v1": "FROZEN"}


def test_sharing_a_cpu_does_not_raise_cpi(layout):
    case = BOOTS[layout].case("shared_cpu")
    result = case.json("result")
    (suspect,) = result["suspects"]

    assert result["measure"] == "cycles/instructions"
    assert (suspect["id"], suspect["confirmed"]) == ("/test/neighbour", False)
    assert [suspect[key] for key in ("low", "slowdown", "high")] == approx([1, 1, 1], abs=0.01)
    assert case.text("state") == THAWED[layout]


def test_the_suspect_runs_100_ms_after_a_kill(layout):
    assert BOOTS[layout].case("killed").text("state") == THAWED[layout]


def test_a_freeze_by_somebody_else_stays(layout):
    case = BOOTS[layout].case("frozen_meanwhile")

    assert case.json("result")["skipped"] == [
        {"id": "/test/neighbour", "reason": "somebody else has frozen or thawed it"}]
    assert case.text("state") == FROZEN[layout]
