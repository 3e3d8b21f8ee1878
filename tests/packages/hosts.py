# SPDX-License-Identifier: MIT
"""Where the project gets installed: below a prefix, or in a Debian that is thrown away."""
import contextlib
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

JOBS = f"-j{os.cpu_count()}"
THIS_SYSTEM = platform.freedesktop_os_release()
SUITE = THIS_SYSTEM.get("VERSION_CODENAME")
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def output_of(*command, **options):
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    result = subprocess.run(command, capture_output=True, errors="backslashreplace", check=False,
                            **options)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def files_below(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")
            if path.is_symlink() or not path.is_dir()}


class Host:
    """`top` is where its / is, as seen from here."""
    top = Path("/")

    def command(self, *words, cgroups=False):
        """What to execute here, so that the same process ends up running `words` there."""
        raise NotImplementedError

    def run(self, *words, cgroups=False, **options):
        return output_of(*self.command(*words, cgroups=cgroups), cwd="/", **options)

    def file(self, path):
        return self.top / str(path).lstrip("/")

    @contextlib.contextmanager
    def scratch(self):
        """A temporary folder, by its name there, which is short enough for a socket."""
        with tempfile.TemporaryDirectory(prefix="cgperf-", dir=self.file("/tmp")) as folder:
            yield Path("/tmp", Path(folder).name)


class Prefix(Host):
    """This machine, with the environment of a user who has installed below `prefix`."""

    def __init__(self, prefix):
        self.prefix = prefix

    def command(self, *words, cgroups=False):
        return ["env", "-i", f"PATH={self.prefix}/sbin:{self.prefix}/bin:{PATH}",
                f"PKG_CONFIG_PATH={self.prefix}/lib/pkgconfig",
                f"LD_LIBRARY_PATH={self.prefix}/lib", *words]


class Debian(Host):
    """A minimal Debian. No init runs there, and its mounts last for one command."""
    PRIVATELY = ("unshare", "--mount", "--uts", "--propagation", "private")
    ENTER = """
        mount --bind "$0" "$0"
        cd "$0"
        mount -t proc proc proc
        mount --bind -o ro proc/sys proc/sys
        [ "$1" = False ] || mount --rbind /sys sys
        pivot_root . mnt
        umount --lazy mnt
        shift
        exec "$@"
    """

    def __init__(self, top):
        self.top = top

    def command(self, *words, cgroups=False):
        """Only with `cgroups` is this machine's /sys there."""
        proxies = (f"{name}={value}" for name, value in os.environ.items()
                   if name.endswith("_proxy"))
        return [*self.PRIVATELY, "env", "-i", f"PATH={PATH}", "HOME=/root", *proxies,
                "DEBIAN_FRONTEND=noninteractive", "sh", "-ec", self.ENTER, self.top, str(cgroups),
                *words]

    def apt(self, *words):
        return self.run("apt-get", "--yes", "--no-install-recommends", *words)

    def bring(self, *paths):
        """Copies files there, and returns their new names."""
        return ["/root/" + Path(shutil.copy(path, self.file("/root"))).name for path in paths]


def apt_sources(suite):
    """This machine's own mirrors of Debian. apt can tell them from others only after an update."""
    query = ("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) $(COMPONENT)",
             "Identifier: Packages", "Component: main")
    sources = output_of(*query, "Origin: Debian") or output_of(*query, "--no-release-info")
    return "".join(dict.fromkeys(sources.replace(f" {SUITE}", f" {suite}").splitlines(True)))


@contextlib.contextmanager
def fresh_debian(*packages, suite=SUITE):
    if THIS_SYSTEM["ID"] != "debian" or os.geteuid() != 0 or not shutil.which("mmdebstrap"):
        pytest.skip("a throwaway Debian takes Debian, root and mmdebstrap")

    # apt's own user must be able to reach it, so it is not among pytest's folders.
    with tempfile.TemporaryDirectory(prefix="cgperf-debian-") as top:
        os.chmod(top, 0o755)
        output_of(*Debian.PRIVATELY, "mmdebstrap", "--variant=apt", "--skip=cleanup/apt/lists",
                  "--dpkgopt=force-unsafe-io", "--include=" + ",".join(("mount", *packages)),
                  suite, top, "-", input=apt_sources(suite))
        yield Debian(Path(top))
