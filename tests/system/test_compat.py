# SPDX-License-Identifier: MIT
"""What a release has offered stays: the built product against the lists in tests/compat/lists."""
import hashlib
import itertools
import json
import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, SOURCE, run
from test_profile_service import Service
from web import LABEL, SAMPLE, Web

LISTS = SOURCE / "tests/compat/lists"
SAMPLES = SOURCE / "tests/recordings"
EXTENDING = bool(os.environ.get("CGPERF_EXTEND_COMPAT"))

# What the stored state of every version holds: the CPU model, and for each job the mean,
# deviation and age of its norms of efficiency and of waiting. Those of stalls came later.
STATE = "Model A", {"batch/etl": "none;0.012 0.01 600;none;none;",
                    "shop/web front": "-0.223144 0.031 1800;0.0104 0.01 1800;none;none;"}


def compare(path, offered, extending):
    """Returns what is wrong."""
    listed = path.read_text().splitlines()
    gone, new = sorted(set(listed) - set(offered)), sorted(set(offered) - set(listed))
    if gone:
        return [f"Users rely on these entries of {path.name}; bring them back:", *gone]
    if new and not extending:
        return [f"To promise these for good, run `make extend-compat` for {path.name}:", *new]
    if new:
        path.write_text("".join(f"{entry}\n" for entry in listed + new))
    return []


def check(name, offered):
    if wrong := compare(LISTS / f"{name}.txt", list(offered), EXTENDING):
        pytest.fail("\n  ".join(wrong), pytrace=False)


def lack(reason):
    """Skips the test, or fails it while the lists are extended, so that none is left out."""
    (pytest.fail if EXTENDING else pytest.skip)(reason)


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, timeout=120, **options)


def describe(*arguments):
    return output_of(BUILD / "tests/compat/describe", *arguments).splitlines()


@pytest.mark.parametrize("offered, extending, complaint, after", [
    ("ba", False, None, "ba"), ("abc", False, "make extend-compat", "ba"),
    ("abc", True, None, "bac"), ("a", False, "bring them back", "ba"),
    ("ac", True, "bring them back", "ba"),
])
def test_a_list_only_grows_and_only_on_request(tmp_path, offered, extending, complaint, after):
    path = tmp_path / "list"
    path.write_text("b\na\n")
    wrong = compare(path, offered, extending)
    assert complaint in wrong[0] if complaint else not wrong
    assert path.read_text().split() == list(after)


def test_schemas():
    check("schemas", describe("schemas"))


def test_settings():
    check("settings", describe("settings"))


@pytest.mark.plain
def test_symbols():
    library = BUILD / "client/libcgperf/.libs/libcgperf.so"
    if not library.exists():
        lack("symbols take a build without --disable-shared")
    symbols = output_of("nm", "-D", "--defined-only", "--with-symbol-versions", library)
    check("symbols", [
        *(f"soname {name}" for name in re.findall(r"SONAME +(\S+)",
                                                  output_of("objdump", "-p", library))),
        # A symbol that gains a newer version keeps the old one, though no longer as its default.
        *re.findall(r" [^A ] (\S+)", symbols.replace("@@", "@"))])


def declarations(node):
    kind, name, inner = node["kind"], node.get("name", ""), node.get("inner", [])
    if kind == "EnumDecl":
        value = -1
        for constant in (item for item in inner if item["kind"] == "EnumConstantDecl"):
            given = re.search(r'"ConstantExpr".*?"value": "(-?\d+)"', json.dumps(constant))
            value = int(given[1]) if given else value + 1
            yield f"{constant['name']} = {value}"
    elif kind == "RecordDecl":
        yield f"{node['tagUsed']} {name}"
        for place, field in enumerate(item for item in inner if item["kind"] == "FieldDecl"):
            yield f"{name}.{field['name']} at {place}: {field['type']['qualType']}"
    elif "type" in node:
        yield f"{name}: {node['type']['qualType']}".replace("_Bool", "bool")


def test_header():
    if not shutil.which("clang"):
        lack("the header is read by clang")
    # ccache would give the tree of an earlier header.
    clang = "env", "CCACHE_DISABLE=1", "clang", "-x", "c", SOURCE / "client/libcgperf/cgperf.h"
    tree = json.loads(output_of(*clang, "-fsyntax-only", "-Xclang", "-ast-dump=json"))
    macros = output_of(*clang, "-E", "-dM").splitlines()
    check("header", (entry for entry in itertools.chain(macros, *map(declarations, tree["inner"]))
                     if re.match(r"(\S+ )?cgperf(?!_h\b)", entry, re.I)))


def test_flags(folder):
    """As getopt_long() is told of them, whatever the help says."""
    output_of("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", folder / "spy.so",
              SOURCE / "tests/compat/spy.c", "-ldl")
    spied = {**os.environ, "LD_PRELOAD": str(folder / "spy.so"),
             "ASAN_OPTIONS": "verify_asan_link_order=0"}
    commands = re.findall(r"^  ([a-z][a-z-]*) ", run("cgperf", "--help").stdout, re.M)
    offered = []
    for line in "cgperfd", "cgperf-profiled", "cgperf", *(f"cgperf {name}" for name in commands):
        result = run(*line.split(), "--help", env=spied)
        assert result.returncode == 0, result.stderr
        offered += [line, *(f"{line} {flag}" for flag in result.stderr.splitlines()[-1].split())]
    check("flags", offered)


def metrics_in(lines):
    for line in lines:
        if line.startswith("# TYPE "):
            yield line.removeprefix("# TYPE ")
        elif not line.startswith("#"):
            name, labels, _ = SAMPLE.fullmatch(line).groups("")
            for key, _ in LABEL.findall(labels):
                yield f"{name} label {re.sub('^label_.*', 'label_*', key)}"


def test_metrics():
    check("metrics", metrics_in(describe("metrics")))


@pytest.fixture
def web(request):
    if os.geteuid() != 0:
        lack("a daemon takes root")
    request.getfixturevalue("cgroups").make("web")
    return Web(request.getfixturevalue("start"))


def test_a_real_daemon_serves_no_metric_beyond_those(web):
    served = set(metrics_in(web.get("/metrics").splitlines()))
    assert "cgperf_container_info label cgroup" in served
    assert served <= set(metrics_in(describe("metrics")))


def test_routes(web, folder, cleanup):
    offered = []
    for page, prefix in itertools.product(re.findall(r"^/\S*", web.get("/"), re.M),
                                          ["", "/slave(1)"]):
        response = web.request(prefix + page, "HEAD")
        if response.status != 404:
            offered.append(f"cgperfd {prefix}{page} {response.headers.get_content_type()}")
        if web.request(f"{prefix}{page}?window=never", "HEAD").status == 400:
            offered.append(f"cgperfd {prefix}{page} takes window")

    # Its refusals name its pages and parameters. One that it knows needs a value.
    service = Service(folder)
    cleanup.callback(service.stop)
    for page in re.findall(r"/[\w/]+", service.get("", "/").body.decode()):
        refusal = service.get("unheard-of=1", page)
        assert refusal.code == 400
        offered += [f"cgperf-profiled {page} takes {word}"
                    for word in re.findall(r"\w+", refusal.body.decode().split(":")[-1])
                    if b"needs a value" in service.get(word, page).body]
    check("routes", offered)


def replay(path, *arguments):
    result = run("cgperf", "watch", "--replay", path, *arguments)
    assert result.returncode == 0 and path.name not in result.stderr, result.stderr
    return list(map(json.loads, result.stdout.splitlines()))


def samples_up_to(version, pattern):
    """With the version of each."""
    for number in range(1, version + 1):
        paths = sorted(SAMPLES.glob(pattern.format(number)))
        assert paths, f"version {number} needs a sample, as {SAMPLES / pattern.format(number)}"
        yield from ((number, path) for path in paths)


def recordings():
    header = replay(SAMPLES / "version1.jsonl", "-o", "-")[0]
    return samples_up_to(header["cgperf_recording"], "version{}[.-]*")


def states():
    return samples_up_to(int(describe("saved-state")[0].split()[1]), "norms-version{}.txt")


def test_every_version_has_samples_that_never_change():
    restarts = (*samples_up_to(1, "totals-version{}.pb"),
                *samples_up_to(1, "open-incidents-version{}.pb"))
    check("samples", (f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}"
                      for _, path in (*restarts, *recordings(), *states())))


def without_additions(read, written):
    """Drops the roles and tenants that the reader fills in where a recording has none."""
    if isinstance(read, dict) and isinstance(written, dict):
        return {key: without_additions(value, written.get(key)) for key, value in read.items()
                if key in written or key not in ("role", "tenant")}
    if isinstance(read, list) and isinstance(written, list) and len(read) == len(written):
        return list(map(without_additions, read, written))
    return read


def test_recordings_of_every_version_read_as_they_were_written():
    for version, path in recordings():
        header, *snapshots = map(json.loads, path.read_text().splitlines())
        assert header["cgperf_recording"] == version and snapshots
        assert without_additions(replay(path, "--json"), snapshots) == snapshots, path


def test_stored_state_of_every_version_loads_whole():
    cpu_model, norms = STATE
    for version, path in states():
        assert path.read_text().startswith(f"cgperfd-norms {version}\n")
        assert describe("loaded-state", path, *norms) == [cpu_model, *norms.values()], path


def test_a_daemon_keeps_what_an_earlier_one_stored(start, folder):
    """Those of efficiency go with the CPU model, which is not this host's, so they stay aside."""
    _, norms = STATE
    (folder / "state").mkdir()
    for _, path in states():
        shutil.copy(path, folder / "state/norms")
        daemon = start()
        daemon.stop()
        (kept,) = daemon.state.glob("norms.*")
        assert kept.read_bytes() == path.read_bytes() and f"kept as {kept.name}" in daemon.log()
        assert daemon.log().count("/norms") == 1
        kept.unlink()
        kept = describe("loaded-state", daemon.state / "norms", *norms)[1:]
        assert [line.split(";")[1] for line in kept] == [n.split(";")[1] for n in norms.values()]
