# SPDX-License-Identifier: MIT
"""Whether the manual keeps up."""
import re

from harness import BUILD, run


def manual(name):
    return (BUILD / "man" / name).read_text()


def test_the_manual_has_every_flag_and_setting():
    flags = set(re.findall(r"--([a-z-]+)", run("cgperfd", "--help").stdout))
    documented = set(re.findall(r"Fl -([a-z-]+)", manual("cgperfd.8")))
    keys = set(re.findall(r"^\.It Cm (\S+) No =", manual("cgperfd.conf.5"), re.M))
    assert flags == documented | keys

    help_text = run("cgperf", "--help").stdout
    for command in re.findall(r"^  ([a-z]+) ", help_text, re.M):
        assert f".Ss {command}\n" in manual("cgperf.1")
        help_text += run("cgperf", command, "--help").stdout
    assert set(re.findall(r"--([a-z-]+)", help_text)) == set(
        re.findall(r"Fl -([a-z-]+)", manual("cgperf.1")))
