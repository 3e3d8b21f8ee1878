"""The completions, as they act in an interactive shell on a terminal."""
import os
import pty
import re
import select
import shutil
import subprocess

import pytest

from harness import BUILD, SOURCE, run, wait_for

COMPLETIONS = SOURCE / "contrib/completions"
TAB, ALL = "\t", "\x0f"

# Control-O inserts every match. `show` writes down the words that the shell then sees.
SHOW = r"""PS1=; show() { printf '%s\0' "$@" >words.new; mv words.new words; }"""
SHELLS = {
    "bash": (["bash", "--norc", "-i"], f"""
        source /usr/share/bash-completion/bash_completion
        source {COMPLETIONS}/cgperf.bash
        bind '"\\C-o": insert-completions'; bind 'set bell-style none'
    """),
    "zsh": (["zsh", "-fi"], f"""
        fpath=({COMPLETIONS} $fpath); autoload compinit; compinit -uD; bindkey -e
        _all() {{ _main_complete; compstate[insert]=all }}
        zle -C all complete-word _all; bindkey '^O' all
    """),
}


class Shell:
    def __init__(self, name, folder):
        command, setup = SHELLS[name]
        self.folder = folder
        self.terminal, other_end = pty.openpty()
        (folder / "setup").write_text(f"{setup}\n{SHOW}\nshow ready\n")
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command], cwd=folder,
            stdin=other_end, stdout=other_end, stderr=other_end,
            env={"PATH": f"{BUILD}:{os.environ['PATH']}", "HOME": str(folder), "TERM": "vt100",
                 "LC_ALL": "C.UTF-8", "CGPERF_SOCKET": str(folder / "none")})
        os.close(other_end)
        self.enter("source ./setup\n")

    def enter(self, keys):
        words = self.folder / "words"
        self.screen = b""

        def shown():
            while select.select([self.terminal], [], [], 0)[0]:
                self.screen += os.read(self.terminal, 65536)
            return words.exists()
        os.write(self.terminal, keys.encode())
        wait_for(shown)
        seen = words.read_text().split("\0")[:-1]
        words.unlink()
        return seen

    def type(self, keys):
        """The words on the line after these keys."""
        return self.enter(f"{keys}\x01show \n")

    def offers(self, line):
        """The matches for the line's last word."""
        return set(self.type(line + ALL)[len(line.split(" ")) - 1:])

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


@pytest.fixture(scope="module", params=SHELLS)
def shell(request, tmp_path_factory):
    if not shutil.which(request.param) or not os.path.isdir("/usr/share/bash-completion"):
        pytest.skip(f"{request.param} or bash-completion is not installed")
    started = Shell(request.param, tmp_path_factory.mktemp("shell"))
    yield started
    started.close()


def help_of(line):
    return run(*line.split(), "--help").stdout


def commands():
    return re.findall(r"^  ([a-z]+) ", help_of("cgperf"), re.M)


def test_commands(shell):
    assert shell.offers("cgperf ") == set(commands()) >= {"stat", "watch", "top", "doctor"}
    assert shell.offers("cgperf --socket stat sta") == {"stat", "status"}


def test_every_option_in_every_help_and_no_other(shell):
    for line in ["cgperfd", "cgperf", *(f"cgperf {command}" for command in commands())]:
        # A help may speak of another command's options.
        text = re.sub(r"cgperf [a-z]+ --?[a-z-]+", "", help_of(line))
        options = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text)) | {"--help"}
        assert {word.rstrip("=") for word in shell.offers(f"{line} -")} == options, line


@pytest.mark.parametrize("line", ["cgperfd --engine", "cgperfd --log-level", "cgperf stat --format",
                                  "cgperf stat --fields", "cgperf watch --fields",
                                  "cgperf top --group", "cgperf profile --format",
                                  "cgperf profile --unwind"])
def test_values_are_those_in_the_help(shell, line):
    command, option = line.rsplit(" ", 1)
    about = re.search(rf"^  {option} \S+ +(.*?)( \[.*)?$", help_of(command), re.M)[1]
    listed = re.sub(r".*(: |some of |by )|Mesos's statistics as", "", about)
    assert shell.offers(line + " ") == set(re.findall(r"[a-z-]+", listed)) - {"or"}


def test_events_and_columns_are_ones_that_the_programs_take(shell):
    events = shell.offers("cgperfd --events ")
    assert "cycles" in events
    result = run("cgperfd", "--config", os.devnull, "--check-config", "--events", ",".join(events))
    assert result.returncode == 0, result.stderr

    columns = shell.offers("cgperf top --sort ")
    assert "cpi" in columns
    for column in columns:
        assert run("cgperf", "top", "--sort", column, "--help").returncode == 0, column


@pytest.mark.parametrize("typed, completed", [
    ("cgperf stat --fields cpu,me", "cpu,memory"),
    ("cgperf stat --fields=counters,io,c", "--fields=counters,io,cpu"),
    ("cgperf stat --format=mesos-", "--format=mesos-pb"),
    ("cgperfd --interval 1s --engine b", "bpf"),
    ("cgperf watch -o setu", "setup"),
    ("cgperf top --replay setu", "setup"),
    ("cgperfd --config=setu", "--config=setup"),
    ("cgperfd --state-dir setu", "setu"),
    ("cgperf stat --window setu", "setu"),
])
def test_one_word(shell, typed, completed):
    assert shell.type(typed + TAB)[-1].rstrip(",") == completed


def test_pids(shell):
    pid = str(shell.process.pid)
    assert pid in shell.offers(f"cgperf stat --pid {pid[:-1]}")
    assert pid in shell.offers(f"cgperf stat --pid 1 {pid[:-1]}")


def test_selectors_come_from_the_daemon_and_are_never_run(shell, start, cgroups):
    odd = "odd:a $(touch ran) `touch ran` 'c' \"d\" \\e !f *é"
    cgroups.make(f"lxc/{odd}", "lxc/web", "lxc/-flag", "lxc/key=value")
    daemon = start(match=None)
    stat = f"cgperf --socket {daemon.socket} stat"

    assert shell.offers(f"{stat} --json ") == {odd, "web"}
    for typed in ("od", "odd:a\\ ", "'od", '"od'):
        assert shell.type(f"{stat} {typed}{TAB}")[-1] == odd, typed
    assert daemon.one(odd)["id"] == odd
    assert not (shell.folder / "ran").exists()

    assert shell.type(f"cgperf watch --socket={daemon.socket} w{TAB}")[-1] == "web"
    assert shell.type(f"{stat} {cgroups.path('lxc/w')}{TAB}")[-1] == cgroups.path("lxc/web")


def test_a_recording_takes_no_selectors(shell, start, cgroups):
    cgroups.make("lxc/web")
    cgperf = f"cgperf --socket {start(match=None).socket}"
    for command, last in (("top", "web"), ("probe db", "web"), ("top --replay setup", "w"),
                          ("watch --replay=setup", "w")):
        assert shell.type(f"{cgperf} {command} w{TAB}")[-1] == last, command


def test_every_column_is_offered(shell):
    source = SOURCE / "client/cgperf/common/columns.c"
    titles = re.findall(r'{ "([A-Z%-]+)", COLUMN_', source.read_text())
    assert "CPI" in titles and set(map(str.lower, titles)) <= shell.offers("cgperf top --sort ")


def test_no_daemon_gives_no_selectors_and_no_noise(shell):
    assert shell.type(f"cgperf stat w{TAB}") == ["cgperf", "stat", "w"]
    assert b"cgperfd" not in shell.screen
