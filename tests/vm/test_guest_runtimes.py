# SPDX-License-Identifier: MIT
"""Real Docker, Podman and Slurm, as the installed service sees them with no settings."""

import pytest

from vm_guest import Boot, totals

pytestmark = pytest.mark.usefixtures("guests")

BOOTS = {"v2": Boot("runtimes.sh docker_with_systemd docker_with_cgroupfs podman_in_a_service "
                    "rootless_podman rootless_docker slurm", systemd_on="v2", append="apparmor=0")}


@pytest.mark.parametrize("case, name, runtime, job, below", [
    ("docker_with_systemd", "shop-web-1", "docker", "shop/web", "/shop.slice/docker-"),
    ("docker_with_systemd", "debug", "docker", "debug", "/system.slice/docker-"),
    ("docker_with_cgroupfs", "nightly", "docker", "nightly", "/batch/"),
    ("podman_in_a_service", "shop.service//web", "podman", "shop.service//web",
     "/system.slice/shop.service/"),
    ("rootless_podman", "alice//db", "podman", "/user.slice/user-1000.slice//db",
     "/user.slice/user-1000.slice/"),
    ("rootless_docker", "alice//cache", "docker", "/user.slice/user-1000.slice//cache",
     "/user.slice/user-1000.slice/"),
])
def test_a_container_has_its_name_and_job(case, name, runtime, job, below):
    found = {c.get("name"): c for c in BOOTS["v2"].case(case).containers("after").values()}

    assert None not in found
    assert (found[name]["runtime"], found[name]["job"]) == (runtime, job)
    assert found[name]["cgroup"].startswith(below)
    assert found[name]["usage"]["tasks"] == 1


def test_a_slurm_job_is_one_container_with_its_steps():
    case = BOOTS["v2"].case("slurm")
    (job,) = (c for c in case.containers("after").values() if c["runtime"] == "slurm")

    assert (job["id"], job["name"]) == (case.text("id"), "job_" + case.text("id"))
    assert totals(job)["page-faults"] >= 5000
