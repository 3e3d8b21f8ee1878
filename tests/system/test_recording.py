"""What cgperf watch records, and what --anonymize leaves of it."""
import gzip
import json
import re
import resource
import signal
import subprocess
import zlib

import pytest

from harness import BUILD, SOURCE, run, wait_for
from test_watch import watcher

ID = "3f9a" + "0123456789ab" * 5
POD = "7d4b5c6a-1111-2222-3333-444455556666"
NAMES = pytest.mark.parametrize("name", ["run.jsonl", "run.jsonl.gz"])


@pytest.fixture
def watch(cleanup):
    return watcher(cleanup)


@pytest.fixture
def daemon(start, cgroups):
    cgroups.make("lxc/payroll/lxc/ledger", f"kubepods/burstable/pod{POD}/{ID}")
    return start("--interval", "20ms", match=None)


def whole_lines(path):
    data = path.read_bytes() if path.exists() else b""
    if path.suffix == ".gz":
        data = zlib.decompressobj(wbits=31).decompress(data)
    return [json.loads(line) for line in data.split(b"\n")[:-1]]


def finished_lines(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        lines = file.readlines()
    assert lines[-1].endswith(b"\n")
    return list(map(json.loads, lines))


def strings_in(value):
    if isinstance(value, (dict, list)):
        items = value.values() if isinstance(value, dict) else value
        return set().union(*map(strings_in, items))
    return {value} if isinstance(value, str) else set()


@NAMES
def test_a_recording_is_a_header_and_snapshots(daemon, folder, name):
    result = daemon.cgperf("watch", "--count", "3", "-o", folder / name)
    header, *snapshots = finished_lines(folder / name)

    assert (result.returncode, result.stdout) == (0, "")
    assert header["cgperf_recording"] == 1 and "anonymized" not in header
    assert [len(snapshot["containers"]) for snapshot in snapshots] == [3, 3, 3]


def test_a_recording_on_standard_output(daemon, folder):
    result = daemon.cgperf("watch", "--count", "1", "-o", "-", cwd=folder)
    header, snapshot = map(json.loads, result.stdout.splitlines())
    assert "cgperf_recording" in header and "host" in snapshot and not (folder / "-").exists()


@NAMES
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_whole_file(daemon, folder, watch, name, how):
    watching = watch(daemon, "-o", folder / name)
    wait_for(lambda: len(whole_lines(folder / name)) > 3)
    assert watching.end(how) == 0 and len(finished_lines(folder / name)) > 3


@NAMES
def test_each_snapshot_is_in_the_file_before_the_next(daemon, folder, watch, name):
    watching = watch(daemon, "--interval", "1h", "-o", folder / name)
    wait_for(lambda: len(whole_lines(folder / name)) == 2)
    watching.end(signal.SIGKILL)
    assert len(whole_lines(folder / name)[1]["containers"]) == 3


@NAMES
def test_a_file_that_can_grow_no_more_keeps_what_it_has(daemon, folder, name):
    result = daemon.cgperf("watch", "-o", folder / name, preexec_fn=lambda: resource.setrlimit(
        resource.RLIMIT_FSIZE, (12_000, 12_000)))
    assert result.returncode == 1 and len(whole_lines(folder / name)) >= 2
    assert result.stderr.endswith(f"cgperf: cannot write {folder / name}: File too large\n")


def test_a_recording_is_not_destroyed_by_accident(daemon, folder):
    path = folder / "precious"
    path.write_text("kept\n")

    result = daemon.cgperf("watch", "--count", "1", "-o", path)
    assert result.returncode == 1 and "--force" in result.stderr
    result = run("cgperf", "--socket", folder / "none", "watch", "--force", "-o", path)
    assert result.returncode == 1 and "cannot reach cgperfd" in result.stderr
    result = daemon.cgperf("watch", "--force", "-o", path, *map(str, range(1025)))
    assert result.returncode == 1 and "cannot subscribe" in result.stderr
    result = daemon.cgperf("watch", "--count", "1", "--force", "-o", path, "typo")
    assert result.returncode == 1 and "no container matched" in result.stderr
    assert path.read_text() == "kept\n"

    for count, selectors in (1, []), (2, ["payroll"]):
        result = daemon.cgperf("watch", f"--count={count}", "--force", "-o", path, *selectors)
        assert result.returncode == 0 and len(finished_lines(path)) == 1 + count


@pytest.mark.parametrize("form, mode", [([], 0o640), (["--anonymize"], 0o644)])
def test_only_an_anonymous_recording_is_for_all_to_read(daemon, folder, form, mode):
    daemon.cgperf("watch", "--count", "1", "-o", folder / "run", *form, umask=0o022)
    assert (folder / "run").stat().st_mode & 0o777 == mode


def replay(path, *arguments):
    return run("cgperf", "--socket", path.with_name("none"), "watch", "--replay", path, *arguments)


def test_a_recording_can_be_printed_and_anonymized_later(daemon, folder):
    path, copy = folder / "run.gz", folder / "copy"
    daemon.cgperf("watch", "--count", "3", "-o", path)
    _, *original = finished_lines(path)

    assert list(map(json.loads, replay(path, "--json").stdout.splitlines())) == original
    assert replay(path, "--count", "2").stdout.count("\nCONTAINER ") == 2

    assert replay(path, "--anonymize", "-o", copy).returncode == 0
    header, *anonymous = finished_lines(copy)
    assert header["anonymized"] and "payroll" not in copy.read_text()
    assert [s["host"] for s in anonymous] == [s["host"] for s in original]


@pytest.mark.parametrize("lost_bytes, n_whole", [(0, 20), (40, 19)])
def test_a_recording_that_was_killed_can_have_another_joined_to_it(daemon, folder, watch,
                                                                   lost_bytes, n_whole):
    path, second = folder / "a.gz", folder / "b.gz"
    watching = watch(daemon, "-o", path)
    wait_for(lambda: len(whole_lines(path)) > 11)
    watching.end(signal.SIGKILL)
    daemon.cgperf("watch", "--count", "10", "-o", second)

    # Each line ends with an empty block, so this is the file as it was after ten snapshots.
    sync = b"\0\0\xff\xff"
    killed = sync.join(path.read_bytes().split(sync)[:11]) + sync
    path.write_bytes(killed[:len(killed) - lost_bytes])
    whole = whole_lines(path)[1:] + whole_lines(second)[1:]
    path.write_bytes(path.read_bytes() + second.read_bytes())

    result = replay(path, "--json")
    assert (result.returncode, len(whole)) == (0, n_whole)
    assert list(map(json.loads, result.stdout.splitlines())) == whole
    assert result.stderr.count(f"{path}:{n_whole - 8}: the recording was cut short") == 1
    result = run("cgperf", "analyze", path)
    assert result.returncode == 0 and result.stderr.count("cut short") == 1
    assert f"{n_whole} snapshots" in result.stdout + result.stderr


def as_released(text):
    """A recording as 0.1.0 would have written it."""
    return re.sub(r',"(role|tenant)":"[^"]*"', "", text)


@pytest.mark.parametrize("form", [[], ["--anonymize"]])
def test_an_old_recording_gets_the_roles_and_tenants_that_the_daemon_gives(start, cgroups, folder,
                                                                           form):
    cgroups.make("lxc/a/lxc/b/lxc/c", "lxc/a/lxc/d", "lxc/e/lxc/b", "lxc/f")
    if not form:
        cgroups.make("user.slice/user-1.slice/lxc/g/lxc/h", "user.slice/user-2.slice/lxc/g")
    daemon = start("--events", "cycles:k,cpu-cycles:u,instructions:u,CACHE-MISSES,page-faults",
                   match=None)
    text = daemon.cgperf("watch", "--count", "1", "--json", *form).stdout
    (folder / "old").write_text(as_released(text))

    snapshot = json.loads(text)
    assert [counter.get("role") for counter in snapshot["host"]["counters"]] == [
        None, "CYCLES", "INSTRUCTIONS", "CACHE_MISSES", None]
    assert len({c["tenant"] for c in snapshot["containers"] if "tenant" in c}) == (2 if form else 4)
    assert as_released(text) != text
    assert json.loads(replay(folder / "old", "--json").stdout) == snapshot


@pytest.mark.parametrize("cycles, instructions", [
    ("cycles:u", "instructions:u"), ("cpu-cycles", "INSTRUCTIONS")])
def test_analyze_draws_the_same_for_any_spelling_of_the_events(folder, cycles, instructions):
    text = gzip.decompress((SOURCE / "tests/recordings/thrasher.jsonl.gz").read_bytes()).decode()

    def plots(cost, work):
        (folder / "run").write_text(text.replace("cpu-clock", cost).replace("page-faults", work))
        result = run("cgperf", "analyze", "--svg", folder / "run")
        assert (result.returncode, result.stderr) == (0, "")
        assert "over its norm" in result.stdout
        return re.findall(r'<path class="(?:harm|suspect)" d="M[^"]+"', result.stdout)

    assert plots(cycles, instructions) == plots("cycles", "instructions") != []


def test_a_replay_does_not_write_to_its_input(folder):
    path, alias, text = folder / "run", folder / "alias", '{"time_ns":1}\n'
    path.write_text(text)
    alias.symlink_to(path)

    result = replay(path, "--force", "-o", alias)
    assert result.returncode == 1 and "both the input and the output" in result.stderr
    with open(path, "ab") as output:
        assert subprocess.run([BUILD / "cgperf", "watch", "--replay", path, "--count", "1"],
                              stdout=output, timeout=60, check=False).returncode == 1
    assert path.read_text() == text


def line_with(counters, labels):
    return json.dumps({"time_ns": 1, "containers": [{
        "counters": [{"event": "cycles"}] * counters,
        "labels": {str(i): "x" for i in range(labels)}}]}) + "\n"


@pytest.mark.parametrize("text, status, snapshots, message", [
    ("", 1, 0, "has no snapshot"),
    (line_with(32, 256) + '{"time', 0, 1, "run:2: the recording was cut short"),
    (line_with(33, 0) + line_with(1, 1), 1, 1, "run:1: a container has more than 32 counters"),
    (line_with(0, 257) + line_with(1, 1), 1, 1, "or 256 labels"),
    ('{"time_ns":1}\n' + '{"time_ns":2,"contaners":[]}\n' * 2, 0, 3,
     'run:2: the unknown field "contaners" is ignored; did you mean "containers"?'),
], ids=["empty", "cut", "counters", "labels", "misspelt"])
def test_a_replay_gives_what_can_be_read(folder, text, status, snapshots, message):
    (folder / "run").write_text(text)
    result = replay(folder / "run", "--json")
    assert (result.returncode, len(result.stdout.splitlines())) == (status, snapshots)
    assert result.stderr.count(message) == 1


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16le", "utf-16be"])
def test_utf_16_is_named_with_a_remedy_that_works(folder, encoding):
    path = folder / "run"
    path.write_text('{"time_ns":1}\r\n', encoding=encoding)
    result = replay(path, "--json")
    assert result.returncode == 1 and f"{path}:1: the file is UTF-16" in result.stderr

    remedy = re.search("iconv .*", result.stderr)[0].split()
    path.write_bytes(subprocess.check_output([*remedy, path]))
    assert replay(path, "--json").stdout == '{"time_ns":1}\n'


@pytest.mark.parametrize("form", [[], ["--json"], ["-o", "-"]])
def test_no_original_string_survives(daemon, cgroups, form):
    result = daemon.cgperf("watch", "--anonymize", "--count", "2", *form, "/*", "*", "team=fraud")
    assert result.returncode == 1 and "no container matched selector 3" in result.stderr
    assert "lxc" in result.stdout
    for secret in cgroups.root[1:], "payroll", "ledger", "kubepods", ID[:12], POD[:13], "fraud":
        assert secret not in result.stdout + result.stderr


def test_an_anonymous_recording_keeps_its_structure(daemon, start, folder, watch):
    original, path = daemon.stat(), folder / "run.gz"
    watching = watch(daemon, "--anonymize", "-o", path)
    wait_for(lambda: len(whole_lines(path)) > 1)
    daemon.stop()
    daemon = start("--interval", "20ms", match=None)
    wait_for(lambda: "reconnected" in watching.log.read_text())
    assert watching.end() == 0

    header, first, *_, last = finished_lines(path)
    assert header["anonymized"] and first["host"]["since_ns"] == last["host"]["since_ns"]
    real, before, after = ({c["cgroup_id"]: c for c in snapshot["containers"]}
                           for snapshot in (original, first, last))
    assert len(real) == 3 and any("parent" in c for c in real.values())

    # One mapping, one to one, must explain every part of every name, before and after.
    pairs = set()
    for inode, container in real.items():
        for anonymous in before[inode], after[inode]:
            was, now = ({**c, **c.get("labels", {})} for c in (container, anonymous))
            assert (was["runtime"], was.get("qos")) == (now["runtime"], now.get("qos"))
            for key in {"id", "cgroup", "parent", "tenant", "name", "job", "pod_uid"} & set(was):
                assert was[key].count("/") == now[key].count("/")
                pairs |= set(zip(was[key].split("/"), now[key].split("/")))
    assert len(pairs) == len({was for was, _ in pairs}) == len({now for _, now in pairs})

    harmless = {original["engine"], original.get("cpu_model"), "burstable",
                *(c["runtime"] for c in real.values()),
                *(c["event"] for c in original["host"]["counters"])}
    for text in strings_in(first) - harmless:
        assert re.fullmatch(r"(/{0,2}[0-9a-f]{16})+|[A-Z_]+", text)

    again = daemon.ask("watch", "--anonymize", "--count", "1")
    assert not {c["id"] for c in again["containers"]} & {c["id"] for c in before.values()}
