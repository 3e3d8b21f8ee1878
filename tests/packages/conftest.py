# SPDX-License-Identifier: MIT
import os
import sys
from pathlib import Path

import pytest

from hosts import output_of

SOURCE = Path(__file__).resolve().parents[2]
# For harness.py, tools.py and vm_guest.py.
sys.path += [str(SOURCE / "tests" / name) for name in ("system", "kubernetes", "vm")]
pytest.register_assert_rewrite("uses")


@pytest.fixture(scope="session")
def origin(tmp_path_factory):
    """The URL of a repository with the project's files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("origin")
    git = ("git", f"--git-dir={folder}", f"--work-tree={SOURCE}")
    output_of("git", "init", "--bare", folder)
    if (SOURCE / ".git").exists():
        names = output_of("git", f"--git-dir={SOURCE}/.git", "ls-files", "-z", cwd=SOURCE)
        output_of(*git, "update-index", "--add", "--remove", "-z", "--stdin", input=names,
                  cwd=SOURCE)
    else:
        output_of(*git, "add", "--all", cwd=SOURCE)
    output_of(*git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-mTest")
    return folder.as_uri()


@pytest.fixture(scope="session")
def workload(tmp_path_factory):
    """The path of tests/workload.c's program."""
    if os.geteuid() != 0:
        pytest.skip("making cgroups takes root")
    program = tmp_path_factory.mktemp("workload") / "workload"
    output_of("cc", "-O2", "-static", "-D_GNU_SOURCE", f"-I{SOURCE}", SOURCE / "tests/workload.c",
              "-o", program)
    return program
