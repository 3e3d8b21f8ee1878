# SPDX-License-Identifier: MIT
"""Builds for the guests, boots them, and decides which of their tests are slow."""
import concurrent.futures
import os
import shutil

import pytest

import vm_guest

MAX_GUESTS = 4  # Each takes up to 1 GiB.
# The tests with these parameters share the one guest that scripts/check boots.
QUICK_GUEST = {"layout": "v2", "shift": 1}
PACKAGE_OF = {
    "aarch64-linux-gnu-g++": "g++-aarch64-linux-gnu",
    "aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu",
    "apt-get": "apt",
    "cpio": "cpio",
    "qemu-system-aarch64": "qemu-system-arm",
}


@pytest.hookimpl(tryfirst=True)  # Before -m selects by marker.
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if item.path.parent == vm_guest.HERE and not QUICK_GUEST.items() <= parameters.items():
            item.add_marker("slow")


def prepare(*command):
    result = vm_guest.run(*command)
    if result.returncode != 0:
        pytest.fail(f"tests/vm/{command[0]} failed:\n{result.stdout}", pytrace=False)


@pytest.fixture(scope="session")
def cross_build():
    missing = [package for tool, package in PACKAGE_OF.items() if not shutil.which(tool)]
    if missing:
        pytest.skip(f"needs {', '.join(missing)}; run scripts/install-packages guest")
    prepare("build")


@pytest.fixture(scope="session")
def guests(request, cross_build):
    """Starts the BOOTS of every module that has a slow test selected, one on each CPU."""
    boots = [boot for item in request.session.items
             if "guests" in item.fixturenames and item.get_closest_marker("slow")
             for boot in item.module.BOOTS.values()]
    if any(boot.systemd_on for boot in boots):
        prepare("setup", "systemd")

    pool = concurrent.futures.ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MAX_GUESTS))
    for boot in boots:
        boot.start(pool)
    yield
    pool.shutdown(cancel_futures=True)


@pytest.fixture(params=vm_guest.LAYOUTS)
def layout(request):
    return request.param


@pytest.fixture(params=vm_guest.ENGINES)
def engine(request):
    return request.param
