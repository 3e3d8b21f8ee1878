"""cgperf top in tmux: live on real cgroups, and on recordings with made-up hardware counts."""
import gzip
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, run, wait_for

SECOND = 10**9
EPOCH = 1_800_000_000 * SECOND  # 2027-01-15 08:00:00 UTC
BARS = "▁▂▃▄▅▆▇"

# Keeps the pane after top has ended, and shows whether the terminal is as it was.
WRAPPER = """trap : INT; before=$(stty -g); sh -c 'echo $$ >"$0"; exec "$@"' "$@"; status=$?
[ "$before" = "$(stty -g)" ] && echo "restored, status $status"; exec cat"""


class Top:
    """cgperf top on a tmux server of its own."""

    def __init__(self, folder, arguments, size, env):
        self.socket, self.pid_file = folder / "tmux", folder / "pid"
        env = {"LC_ALL": "C.UTF-8", "TZ": "UTC", "TERM": "screen", "NO_COLOR": "",
               "TMPDIR": folder, **env}
        command = ["env", *(f"{key}={value}" for key, value in env.items()), "sh", "-c", WRAPPER,
                   "sh", self.pid_file, BUILD / "cgperf", "top", *arguments]
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], shlex.join(map(str, command)))

    def tmux(self, *arguments):
        return subprocess.run(["tmux", "-u", "-f", os.devnull, "-S", self.socket,
                               *map(str, arguments)], check=True, capture_output=True,
                              encoding="utf-8", timeout=60).stdout

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def press(self, *keys):
        self.tmux("send-keys", *keys)
        return self

    def until(self, condition, *options):
        """Returns the screen that met the condition."""
        seen = []

        def met():
            seen[:] = [self.screen(*options)]
            return condition(seen[0])
        try:
            wait_for(met)
        except AssertionError:
            pytest.fail(f"the screen stayed:\n{seen[0]}")
        return seen[0]

    def shows(self, *patterns):
        return self.until(lambda screen: all(re.search(p, screen, re.M) for p in patterns))

    def lists(self, *names):
        return self.until(lambda screen: names_on(screen) == list(names))

    def selects(self, name):
        """Below the titles, only the selection is in reverse."""
        pattern = rf"\(host\).*\x1b\[(\d;)?7m(\x1b\[\d+m)*{re.escape(name)} "
        return self.until(lambda screen: re.search(pattern, screen, re.S), "-e")

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)
        return self

    def pid(self):
        return int(self.pid_file.read_text())

    def proc_status(self, key):
        return int(re.search(rf"^{key}:\s*(\d+)", Path(f"/proc/{self.pid()}/status").read_text(),
                             re.M)[1])

    def quit(self):
        """A sanitizer's report fails the test here."""
        self.press("q").shows("restored, status 0")


def names_on(screen):
    """The first word of each row below the host's."""
    rows = screen.partition("\n(host)")[2].splitlines()[1:-1]
    return [row.split()[0] for row in rows if re.match(r"(?!Waited )[^\s!-].*\d", row)]


@pytest.fixture
def top(cleanup, folder):
    def start_top(*arguments, size=(80, 24), **env):
        started = Top(folder, arguments, size, env)
        cleanup.callback(started.tmux, "kill-server")
        return started
    return start_top


def container(name, cycles=200, instructions=100, cpus=0.5, memory=2**20, **fields):
    counters = [{"event": event, "delta": count, "total": 10 * count, "coverage": 1.0}
                for event, count in [("cycles", cycles), ("instructions", instructions)]]
    ratio = {"cpi": cycles / instructions} if instructions else {"cpi_missing": "IDLE"}
    return {"id": f"id-{name}", "name": name, "cgroup": f"/{name}", "window_ns": SECOND,
            "cpus": cpus, "counters": counters, "usage": {"memory_bytes": memory}, **ratio,
            **fields}


def snapshot(second, *containers, **fields):
    host = container("", cpus=4, since_ns=EPOCH - 3600 * SECOND)
    host = {key: value for key, value in host.items() if key not in ("id", "name", "cgroup")}
    return json.dumps({"time_ns": EPOCH + second * SECOND, "monotonic_ns": (9 + second) * SECOND,
                       "engine": "bpf", "host": host, "containers": containers, **fields}) + "\n"


@pytest.fixture
def replay(top, folder):
    def start_replay(lines, *arguments, **options):
        path = folder / "recording"
        path.write_text("".join(lines))
        started = top("--replay", path, *arguments, **options)
        started.shows(r"paused 1/\d+ ")
        return started
    return start_replay


def waited(*shares):
    """From pairs of milliseconds and a neighbour's name, or a cause."""
    return {"delta_ns": sum(ms for ms, _ in shares) * 10**6, "waits": 160, "p50_ns": 2_900_000,
            "p99_ns": 6_100_000, "shares": [
                {"delta_ns": ms * 10**6, **({"cause": who} if who.isupper() else {
                    "cause": "NEIGHBOUR", "id": f"id-{who}", "name": who})} for ms, who in shares]}


def test_the_hosts_own_load_is_that_of_its_containers(replay):
    host = {"window_ns": SECOND, "runqueue": waited((500, "OWN_LOAD"))}
    replay([snapshot(0, host=host)]).shows(r"^\(host\) +0\.50$",
                                           "^Waited 100% behind tasks of the same container$")


def test_the_selected_row_shows_its_shares_of_waiting(replay):
    hog = container("hog", cpus=0.7, runqueue=waited((100, "web")))
    shown = replay([
        snapshot(0, hog, container("web", runqueue=waited((400, "hog"), (100, "OWN_QUOTA"))),
                 container("full", runqueue_missing="NO_ROOM")),
        snapshot(1, hog, container("web", runqueue=waited())),
    ], "--sort", "wait")
    assert re.search(r"^web .* 0\.50 .*\n^hog .* 0\.10 .*\n^full .* - ", shown.shows(
        "WAIT▼", "^- WAIT: the daemon is out of room"), re.M)
    shown.press("Down").shows("^Waited 80% behind hog  20% on its own quota$")
    shown.press("Enter").shows(r"^waited +400ms  80% behind hog\n +100ms  20% on its own quota\n"
                               r" +waits 160  p50 2\.9ms  p99 6\.1ms$", "WAIT 0.50")
    shown.press("Enter", "Right").shows("^Did not wait$")
    shown.quit()


SHOP = [
    container("web-1", 900, 100, cpus=1.0, job="web", labels={"namespace": "shop", "pod": "a"}),
    container("web-2", 900, 900, cpus=0.25, job="web", labels={"namespace": "shop", "pod": "b"}),
    container("db", 300, 100, cpus=0.5, memory=2**30, job="db",
              labels={"namespace": "shop", "pod": "a", "image": "postgres"}),
    container("idle", 0, 0, cpus=0),
]


def test_sorting_leaves_missing_values_last(replay):
    view = replay([snapshot(0, *SHOP)])
    view.lists("web-1", "db", "web-2", "idle")
    view.shows("CPUS▼", "4 containers, 2 pods, 2 jobs", r"^idle .* 0\.00 +- ",
               "^- CPI: idle during the window")
    view.press(">", "r").lists("web-2", "db", "web-1", "idle")
    view.shows("CPI▲")
    view.press("<", "<", "<").lists("db", "idle", "web-1", "web-2")
    view.press("<").shows("MEM▼")
    view.quit()


def test_the_filter_narrows_with_each_key(replay):
    view = replay([snapshot(0, *SHOP)])
    view.press("/", "W").lists("web-1", "web-2")
    view.press("-l", " pod=b").lists("web-2")
    view.press("q").shows("Nothing passes the filter", "^filter: W pod=bq")
    view.press("C-u", "postgrex", "BSpace", "Enter").lists("db")
    view.press("Escape").lists("web-1", "db", "web-2", "idle")
    view.quit()


def test_groups_divide_sums(replay):
    view = replay([snapshot(0, *SHOP)])
    view.press("g").shows("^POD", r"^shop/a \(2\) +1\.50 +6\.00 ", "^idle ")
    view.press("g").shows("^JOB", r"^web \(2\) +1\.25 +1\.80 .* 2\.00Mi")
    view.press("Down", "Enter").shows("^members +web-2  web-1", r"cycles +1\.80k/s")
    view.quit()


def test_options_choose_the_first_view(replay):
    view = replay([snapshot(0, *SHOP)], "--group", "job", "--sort", "cpi", "--reverse", "--filter",
                  "shop")
    view.lists("web", "db")


def test_a_column_that_is_not_there_gives_way_to_cpus(replay):
    view = replay([snapshot(0, *SHOP)], "--sort", "typo/s")
    view.shows("no column typo/s; sorting by CPUS", "CPUS▼", "Enter details")
    view.lists("web-1", "db", "web-2", "idle")
    view.press(">").until(lambda screen: "typo" not in screen)


def test_a_nested_container_is_marked_where_it_counts_twice(replay):
    view = replay([snapshot(0, container("a", job="x", labels={"pod": "p"}),
                            container("b", job="y", labels={"pod": "p"}, parent="id-a"))])
    view.shows(r"^b \(nested\)", "also counts for")
    assert "nested" not in view.press("g").shows(r"^p \(2\) .* 0\.50 ", "^q quit")
    view.press("g").shows(r"^x \(1\)  ", r"^y \(1\) \(nested\)", "also counts for")


def test_a_low_cpi_fills_the_history(replay):
    view = replay([snapshot(i, container("a", cycles)) for i, cycles in enumerate([20, 40, 60])])
    view.press("]").shows(r"0\.60 +▃▅▇  ")


def test_the_selection_follows_its_container(replay):
    view = replay([snapshot(0, container("a", cpus=2), container("b", cpus=1)),
                   snapshot(1, container("a", cpus=0), container("b", cpus=1))])
    view.press("Down").selects("a")
    view.press("Right").lists("b", "a")
    view.selects("a")


@pytest.mark.parametrize("locale, bars", [("C.UTF-8", "▂▃ ▅▇"), ("C", ".: +#")])
def test_history_has_gaps_and_keeps_to_the_locale(replay, locale, bars):
    view = replay([snapshot(i, container("日本語", cycles, 100 if cycles else 0))
                   for i, cycles in enumerate([100, 200, 0, 400, 600])], LC_ALL=locale)
    screen = view.press("]").shows("CPI HISTORY", f"6.00 +{re.escape(bars)}  ")
    assert screen.isascii() == (locale == "C")
    view.press("Left").shows(r"4\.00 +\S\S \S  ")


def test_wide_characters_keep_the_columns_in_line(replay):
    view = replay([snapshot(0, container("日本語" * 30, cpus=1.25, id="x"),
                            container("plain\x1b[2J", cpus=1.25, id="y"))])
    lines = view.shows(r"^\.\.\.[日本語]+ ", r"^plain%1B\[2J").splitlines()[4:6]
    assert len({len(re.sub("[日本語]", "..", line).partition("1.25")[0]) for line in lines}) == 1
    view.press("/", "本", "x", "BSpace", "BSpace", "本").until(lambda screen: "plain" not in screen)


def test_the_details_have_every_field_of_the_schema(replay, pb):
    names = [field.name for field in pb.Usage.DESCRIPTOR.fields if not field.message_type]
    usage = {name: 101 + i for i, name in enumerate(names)}
    usage["io_devices"] = [{"major": 8, "minor": 0, "read_bytes": 1, "write_bytes": 2,
                            "read_ops": 3, "write_ops": 4}]
    usage["io_limits"] = [{"major": 8, "minor": 0, "write_bytes": 2**20}]
    counters = [{"event": "cycles", "delta": 7, "total": 70, "coverage": 0.5, "partial": True},
                {"event": "instructions", "missing": "NO_PERMISSION"}]
    view = replay([snapshot(0, container("a", usage=usage, counters=counters,
                                         labels={"qos": "x"}))])

    first = view.press("Down", "Enter").shows("Tab: page 1/2", "^q quit")
    pages = first + view.press("Tab").shows("Tab: page 2/2", "qos=x")
    assert "devices   8:0  read 1  written 2  reads 3  writes 4\n" in pages
    assert "io limits 8:0  written 1.00Mi/s\n" in pages
    assert [name for name in names if not re.search(rf" {usage[name]}(ns)?\b", pages)] == []
    assert re.search(r"cycles +7/s +delta 7 +total 70 +coverage 50.0%\s+partial", pages)
    assert "instructions: the daemon lacks the privilege" in pages
    view.quit()


def test_a_thousand_containers_at_any_size(replay):
    view = replay([snapshot(0, *(container(f"c{i}") for i in range(1, 1001)))])
    view.shows("1000 containers", "rows 1-19 of 1000")
    view.press("NPage").shows("rows 19-37 of 1000")
    view.press("End").selects("c1000")

    for columns, lines in [(1, 1), (200, 2), (3, 50), (12, 7)]:
        view.resize(columns, lines).press("Enter", "?", "Tab", "x", "/", "c", "BSpace", "Enter")
    view.resize(30, 3).shows("^CONTAINER", "^c1000 ")
    view.resize(132, 50).press("Home").shows("rows 1-4[0-5] of 1000", "cycles/s")
    view.quit()


@pytest.mark.parametrize("env, coloured", [({}, True), ({"NO_COLOR": "1"}, False),
                                           ({"TERM": "vt100"}, False)])
def test_colour_is_optional(replay, env, coloured):
    view = replay([snapshot(0, *SHOP)], **env)
    screen = view.press("j", "j").selects("db")
    assert bool(re.search(r"\x1b\[3[0-8]", screen)) == coloured


def test_help_fits_the_smallest_usual_screen(replay):
    view = replay([snapshot(0, *SHOP)])
    assert "Tab: page" not in view.press("?").shows("one snapshot back", "^Groups")
    view.press("x").shows("^web-1")


def test_replay_steps_jumps_and_plays(replay):
    view = replay([snapshot(i, container("a", cpus=i)) for i in range(100)], "--interval", "1ms")
    for keys, position in [(["Right", "Right"], 3), (["Left"], 2), (["]", "Right"], 100),
                           (["b"], 40), (["[", "Left"], 1), (["f"], 61), (["Space"], 100)]:
        minute, second = divmod(position - 1, 60)
        view.press(*keys).shows(f"paused {position}/100  2027-01-15 08:0{minute}:{second:02}",
                                rf"^a +id-a +{position - 1}\.0")
    view.quit()


def test_replay_tells_of_what_the_recording_lacks(replay):
    first = json.loads(snapshot(0, container("a")))
    first["host"]["window_ns"] = 3600 * SECOND
    view = replay([json.dumps(first) + "\n", "{damaged\n", snapshot(5, container("a"), dropped=4),
                   snapshot(6)[:50]], size=(160, 24))
    screen = view.shows("1/2 ", r"recording:2\b", "cut short", "averages over .* whole life")
    assert not set(BARS) & set(screen)
    view.press("Right").shows("dropped before this one: 4", f" [{BARS}]  ")
    view.quit()


def test_replay_goes_on_after_a_cut(replay):
    view = replay([snapshot(0, container("a")), snapshot(1)[:50], '{"cgperf_recording":1}\n',
                   snapshot(2, container("b"))], size=(160, 24))
    view.shows("1/2 ", r"recording:2: the recording was cut short")
    view.press("Right").lists("b")
    view.quit()


def test_a_long_recording_takes_no_more_memory(top, folder):
    line = snapshot(0, *(container(f"c{i}", labels={"image": "x" * 2000}) for i in range(10)))
    with gzip.open(folder / "long.gz", "wt", compresslevel=1) as recording:
        recording.writelines([line] * 2500)
    view = top("--replay", folder / "long.gz", ASAN_OPTIONS="quarantine_size_mb=1")
    view.shows("paused 1/")
    view.press("]").shows("paused 2500/2500 ")
    view.press("Left").shows("paused 2499/2500 ")
    assert view.proc_status("RssAnon") * 1024 < 2500 * len(line) / 2
    assert not list(folder.glob("cgperf-*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_restores_the_terminal(replay, number):
    view = replay([snapshot(0, *SHOP)])
    os.kill(view.pid(), number)
    assert "web-1" not in view.shows(f"restored, status {128 + number}")


@pytest.mark.parametrize("content, env, complaint", [
    (None, {}, "No such file"), ("", {}, "no snapshot"), ("nonsense\n", {}, "recording"),
    (snapshot(0), {"TERM": "dumb"}, "set TERM"), (snapshot(0), {"TERM": "no-such"}, "set TERM"),
    (snapshot(0), {"TMPDIR": os.devnull}, "set TMPDIR"),
], ids=["absent", "empty", "nonsense", "dumb", "unknown-terminal", "no-temporary-folder"])
def test_what_cannot_be_shown_is_refused(top, folder, content, env, complaint):
    if content is not None:
        (folder / "recording").write_text(content)
    top("--replay", folder / "recording", size=(200, 24), **env).shows(
        f"^cgperf: .*{complaint}", "restored, status 1")


def test_it_needs_a_terminal(folder):
    result = run("cgperf", "top", "--socket", folder / "none")
    assert (result.returncode, result.stdout) == (1, "") and "needs a terminal" in result.stderr


@pytest.mark.parametrize("arguments", [["--sort", "x"], ["--group", "x"], ["--interval", "1"],
                                       ["--filter", "x" * 200]])
def test_bad_usage(arguments, folder):
    result = run("cgperf", "top", "--socket", folder / "none", *arguments)
    assert result.returncode == 2 and "cgperf top --help" in result.stderr


def test_live_containers_come_run_and_go(start, cgroups, workload, top):
    cgroups.make("lxc/quiet")
    daemon = start("--interval", "200ms", "--events", "page-faults", match=None)
    view = top("--socket", daemon.socket)
    view.shows(f"^{re.escape(os.uname().nodename[:30])}.* live ", r"^1 container\b",
               "CPUS HISTORY")

    cgroups.make_everywhere("lxc/spinning")
    spinner = workload(*cgroups.join_everywhere("lxc/spinning"), "spin", 100_000)
    view.shows(rf"^spinning +(lxc +)?(?!0\.00)[\d.]+ +[{BARS}]{{3}}")
    view.lists("spinning", "quiet")

    spinner.stop()
    cgroups.remove("lxc/spinning")

    def exit_is_seen():
        """One exit shows too briefly for a test on a busy machine to be sure of catching it."""
        cgroups.make("lxc/brief")
        daemon.one("brief")
        cgroups.remove("lxc/brief")
        return re.search(r"\d exited.*^brief \(exited\)", view.screen(), re.S | re.M)
    wait_for(exit_is_seen)
    view.lists("quiet")
    view.quit()


def test_the_first_screen_has_current_rates_and_then_top_sleeps(start, cgroups, workload, top):
    cgroups.make("lxc/done")
    daemon = start("--interval", "100ms", match=None)
    workload("join", cgroups.folder("lxc/done"), "faults", 10_000).finish()
    wait_for(lambda: not any(c.get("delta") for c in daemon.one("done")["counters"]))

    view = top("--socket", daemon.socket, "--interval", "10m", "--sort", "page-faults/s", "done",
               "absent")
    view.shows("page-faults/s▼", "No container matches:  absent")
    ticks, wakeups = daemon.status()["ticks"], view.proc_status("voluntary_ctxt_switches")
    wait_for(lambda: daemon.status()["ticks"] > ticks + 10)
    assert view.proc_status("voluntary_ctxt_switches") <= wakeups + 3

    titles, _, row = view.screen().splitlines()[2:5]
    assert row[:titles.index("▼")].endswith(" 0")
    view.quit()


def test_pause_holds_the_screen(start, cgroups, top):
    daemon = start("--interval", "50ms", match=None)
    view = top("--socket", daemon.socket)
    view.shows("No containers")
    view.press("Space").shows("paused")
    cgroups.make("lxc/late")
    daemon.one("late")
    ticks = daemon.status()["ticks"]
    wait_for(lambda: daemon.status()["ticks"] > ticks + 5)
    assert "No containers" in view.screen()
    view.press("Space").shows("live", "^late ")
    view.quit()


def test_exits_during_a_pause_are_counted(start, cgroups, top):
    cgroups.make("lxc/a", "lxc/b")
    daemon = start("--interval", "50ms", match=None)
    view = top("--socket", daemon.socket)
    view.shows(f"[{BARS}]{{2}}")
    view.press("Space").shows("paused")
    cgroups.remove("lxc/a")
    cgroups.remove("lxc/b")
    view.until(lambda screen: view.press("j") and "exited unseen: 2." in screen)
    view.press("Space").shows("live", "No containers", r"exited unseen: 2\.")
    view.quit()


def test_it_outlives_the_daemon(start, cgroups, top):
    cgroups.make("lxc/before")
    daemon = start("--interval", "50ms", match=None)
    view = top("--socket", daemon.socket, size=(200, 24))
    view.shows("^before ")
    daemon.stop()
    view.shows("reconnecting", "These figures are old", re.escape(str(daemon.socket)), "^before ")

    cgroups.make("lxc/after")
    daemon = start("--interval", "50ms", match=None)
    assert "figures are old" not in view.shows("live", "^after ", "^q quit")
    with daemon.paused():
        view.shows("gone silent")
    view.until(lambda screen: "gone silent" not in screen)
    view.quit()


def test_it_says_when_it_fell_behind(start, cgroups, top):
    cgroups.make(*(f"lxc/{i}-{'x' * 200}" for i in range(200)))
    daemon = start("--interval", "10ms", match=None)
    view = top("--socket", daemon.socket)
    view.shows(f"([{BARS}] *){{3}}")  # on a busy machine there are gaps already
    os.kill(view.pid(), signal.SIGSTOP)
    try:
        ticks = daemon.status()["ticks"]
        wait_for(lambda: daemon.status()["ticks"] > ticks + 100)
    finally:
        os.kill(view.pid(), signal.SIGCONT)
    view.shows(r"dropped \d+ snapshots")
    view.quit()


def test_stat_shows_names_and_keeps_ids(start, cgroups, folder):
    container_id = "3f9a" + "0123456789ab" * 5
    config = folder / f"var/lib/docker/containers/{container_id}/config.v2.json"
    config.parent.mkdir(parents=True)
    config.write_text(json.dumps({"ID": container_id, "Name": "/shop-db"}))
    cgroups.make(f"docker/{container_id}")
    daemon = start("--host-root", folder, match=None)
    wait_for(lambda: "name" in daemon.one(container_id))

    titles, row = daemon.cgperf("stat", env={}).stdout.splitlines()[:2]
    assert titles.split()[:2] == ["CONTAINER", "ID"]
    assert row.split()[:2] == ["shop-db", container_id[:12]]

    tree = daemon.cgperf("stat", "--pid", str(daemon.process.pid), env={}).stdout.splitlines()
    assert tree[1].startswith(f"pid:{daemon.process.pid} ") and "ID" not in tree[0].split()

    narrow = daemon.cgperf("stat", "--pid", str(daemon.process.pid), env={"COLUMNS": "80"}).stdout
    assert {"MEM", "TASKS", "CPU-TIME"} <= set(narrow.splitlines()[0].split())
