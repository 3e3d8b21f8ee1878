# SPDX-License-Identifier: MIT
"""contrib/go, built offline from Debian's packages, against a real daemon."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import SOURCE
from test_why import HOG, VICTIM, behind_the_hog, delay

LIBRARIES = Path("/usr/share/gocode")


@pytest.fixture
def program(folder):
    if not (shutil.which("go") and shutil.which("protoc-gen-go")
            and (LIBRARIES / "src/google.golang.org/protobuf").exists()):
        pytest.skip("needs the packages golang-go, protoc-gen-go and golang-google-protobuf-dev")
    (folder / "src").mkdir()
    subprocess.run(["protoc", f"--go_out={folder}/src", f"-I{SOURCE}/proto", "cgperf.proto"],
                   check=True)
    subprocess.run(["go", "build", "-o", folder / "cpi", SOURCE / "contrib/go/cpi.go"], check=True,
                   env={**os.environ, "GO111MODULE": "off", "GOPATH": f"{folder}:{LIBRARIES}",
                        "GOCACHE": str(folder / "cache")})
    return folder / "cpi"


@pytest.mark.slow
def test_it_names_the_hog_and_reports_what_goes_wrong(program, start, cgroups, workload):
    def example(*selectors):
        result = subprocess.run([program, *selectors], env={"CGPERF_SOCKET": daemon.socket},
                                capture_output=True, text=True, check=False)
        return result.returncode, result.stdout, result.stderr

    for name in VICTIM, HOG:
        cgroups.make_everywhere(f"lxc/{name}")
    cgroups.make("lxc/bare")
    daemon = start("--interval", "100ms", "--events", "page-faults", match=None)
    delay(daemon, cgroups, workload)

    status, printed, _ = example(VICTIM)
    found = re.fullmatch(rf"{VICTIM} cpi=NOT_CONFIGURED cpus=\d\.\d\d memory_bytes=\d+ "
                         rf"waited=([\d.]+)(m?)s behind={HOG}\n", printed)
    assert status == 0 and found, printed
    assert float(found[1]) * (1e6 if found[2] else 1e9) == pytest.approx(
        behind_the_hog(daemon.one(VICTIM, "--window", "1m")))

    status, printed, complaint = example("bare", "nothing")
    assert (status, complaint) == (1, "no container matches nothing\n")
    assert printed.startswith("bare cpi=") and "behind" not in printed
    assert ("memory_bytes=-" in printed) == ("memory_bytes" not in daemon.one("bare")["usage"])

    status, printed, complaint = example("x" * 100_000)
    assert (status, printed) == (1, "") and "selector" in complaint
    daemon.stop()
    status, printed, complaint = example()
    assert (status, printed) == (1, "") and daemon.socket in complaint
