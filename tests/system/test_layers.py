# SPDX-License-Identifier: MIT
"""Folders depend one way."""
import collections
import re
import subprocess

from harness import BUILD, SOURCE

KERNEL = "lib/cgroup lib/perf lib/procfs"
SERVER = "proto lib/detector daemon/monitor daemon/detector"
COMMAND = "proto lib/detector client/libcgperf client/cgperf/recording client/cgperf/common"

# What each folder may include besides lib/util. It can name only folders above it.
LAYERS = {
    "lib/util": "",
    "proto": "",
    "lib/cgroup": "",
    "lib/perf": "",
    "lib/procfs": "",
    "lib/detector": "proto",
    "lib/archive": "proto",
    "lib/profiler/output": "",
    "lib/profiler": f"{KERNEL} lib/profiler/output",

    "daemon/state": "proto lib/perf",
    "daemon/discovery": "lib/cgroup lib/perf",
    "daemon/monitor": f"{KERNEL} proto daemon/state daemon/discovery",
    "daemon/detector": "proto lib/detector daemon/state daemon/monitor",
    "daemon/archive": "proto lib/archive daemon/monitor daemon/detector",
    "daemon/server/socket": f"{SERVER} daemon/archive",
    "daemon/server/http": SERVER,
    "daemon": f"{KERNEL} {SERVER} daemon/state daemon/archive daemon/server/socket "
              "daemon/server/http",

    "client/libcgperf": "proto",
    "client": "proto lib/profiler client/libcgperf",
    "client/cgperf-profiled": "lib/profiler/output lib/profiler client/libcgperf client",

    "client/cgperf/recording": "proto lib/perf client/libcgperf",
    "client/cgperf/common": "proto lib/detector client/libcgperf client/cgperf/recording",
    "client/cgperf-events": "proto lib/detector client/libcgperf client/cgperf/common",
    "client/cgperf/archive": f"{COMMAND} lib/archive",
    "client/cgperf/top": f"{COMMAND} client/cgperf/archive",
    "client/cgperf/analysis": COMMAND,
    "client/cgperf/why": f"{COMMAND} client/cgperf/archive",
    "client/cgperf/probe": f"lib/cgroup {COMMAND} client",
    "client/cgperf/doctor": f"{KERNEL} proto client/cgperf/common",
    "client/cgperf": f"{KERNEL} {COMMAND} lib/profiler/output lib/profiler client "
                     "client/cgperf/top client/cgperf/analysis client/cgperf/why "
                     "client/cgperf/doctor client/cgperf/probe client/cgperf/archive",
}

# Without these, the only streams that fprintf() can reach are in memory.
OUTSIDE_WORLD = re.compile(
    r"(__)?(f?open(at)?|fdopen|opendir|p?read|p?write|[fl]?stat(at)?|socket|syscall|v?printf|puts"
    r"|std(in|out|err)|getenv|clock_gettime|gettimeofday|time|rand(om)?|getrandom|sd_\w+)"
    r"(64)?(_chk|_2)?")


def test_the_table_has_no_cycle():
    above = set()
    for folder, allowed in LAYERS.items():
        assert set(allowed.split()) <= above, folder
        above.add(folder)


def test_every_include_is_in_the_table():
    sources = [path.relative_to(SOURCE) for top in {folder.split("/")[0] for folder in LAYERS}
               for path in (SOURCE / top).rglob("*.[ch]")]
    assert {str(path.parent) for path in sources} == set(LAYERS)

    strays = []
    for path in sources:
        folder = str(path.parent)
        for header in re.findall(r'^#\s*include "(.*)"', (SOURCE / path).read_text(), re.M):
            home = "client/libcgperf" if header == "cgperf.h" else header.rpartition("/")[0]
            if home not in (folder, "lib/util", *LAYERS[folder].split()):
                strays.append(f"{path} includes {header}")
    assert not strays


def symbols_by_file(option, *files):
    listing = subprocess.check_output(["nm", "-PA", "--extern-only", option, *files], text=True)
    found = collections.defaultdict(set)
    for file, name in re.findall(r"^(.*): (\w+)", listing, re.M):
        found[file].add(name)
    return found


def symbols(option, *files):
    return set().union(*symbols_by_file(option, *files).values())


def objects_in(*folders):
    """Libtool keeps those for a shared library apart."""
    return [path for folder in folders for place in (BUILD / folder, BUILD / folder / ".libs")
            for path in place.glob("*.o")]


def test_the_detector_does_no_io_and_reads_no_clock():
    wanted = symbols("--undefined-only", *objects_in("lib/detector"))
    # alloc.o prints, but only just before it aborts.
    spare = symbols_by_file("--defined-only", *(path for path in objects_in("lib/util", "proto")
                                                if path.name != "alloc.o"))
    while linked := [path for path in spare if spare[path] & wanted]:
        wanted |= symbols("--undefined-only", *linked)
        spare = {path: names for path, names in spare.items() if path not in linked}
    assert "xcalloc" in wanted
    assert not list(filter(OUTSIDE_WORLD.fullmatch, wanted))


def test_the_daemon_links_none_of_the_profiler():
    profilers = {name for name in symbols("--defined-only",
                                          *objects_in("lib/profiler", "lib/profiler/output"))
                 if not name.startswith("__")}
    assert profilers & symbols("--defined-only", BUILD / "cgperf")
    assert not profilers & symbols("--defined-only", BUILD / "cgperfd")
