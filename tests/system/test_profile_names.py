# SPDX-License-Identifier: MIT
"""The names in profiles of binaries as they are shipped: stripped, and from real toolchains."""
# flake8: noqa: F811
import lzma
import os
import re
import shutil
import subprocess

import pytest

from harness import SOURCE
from profiling import SOME, compile_program, conda, need
from profiling import built, launch, profile_of, profiler  # noqa: F401

RUST = """
use std::io::BufRead;
trait Work { fn work(&self) -> u64; }
struct Wheel<T>(T);
impl<T: Copy + Into<u64>> Work for Wheel<T> {
    #[inline(never)]
    fn work(&self) -> u64 { (0..20_000_000).fold(self.0.into(), |x: u64, i| x.wrapping_mul(x) ^ i) }
}
#[inline(never)]
fn caller(seed: u8) -> u64 { Wheel(seed).work() + Wheel(seed + 1).work() }
fn main() {
    println!("ready");
    let seed = std::io::stdin().lock().read_line(&mut String::new()).unwrap();
    std::process::exit((caller(seed as u8) == 1) as i32);
}
"""

# Given a slot of the global offset table and its stub, it makes that stub jump to itself.
ENDLESS = """
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>
int _ZSt19uncaught_exceptionsv(void);
__attribute__((noinline)) void compare(void) { for (;;); }
void compare64(void) __attribute__((alias("compare")));
void cmp(void) __attribute__((weak, alias("compare")));
static void leave(int number) { _exit(0); }
int main(int argc, char **argv) {
    signal(SIGPROF, leave), puts("ready"), fflush(stdout), getchar();
    setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_usec = 50000 }, NULL);
    if (*argv[argc - 1] == '-')
        compare();
    *(long *)strtol(argv[argc - 2], NULL, 16) = strtol(argv[argc - 1], NULL, 16);
    return rand() + _ZSt19uncaught_exceptionsv();
}
"""


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(scope="session")
def build_go(tmp_path_factory):
    cache = tmp_path_factory.mktemp("go")

    def build(package, path, mode, flags):
        go = conda(tmp_path_factory, package) / "bin/go" if package else need("go", "golang-go")
        if "lld" in flags:
            need("ld.lld", "lld")
        subprocess.run([go, "build", f"-buildmode={mode}", f"-ldflags={flags}", "-o", path,
                        SOURCE / "tests/system/profiled.go"], check=True,
                       env={**os.environ, "GOCACHE": str(cache), "CC": "gcc", "GOROOT": "",
                            "CGO_ENABLED": str(int("external" in flags))})
        return path
    return build


def assert_go_is_named(profile):
    hot = profile.under("main.hot")
    assert len(hot) > SOME
    whole = [[frame.name for frame in sample.frames[-4:]] ==
             ["main.hot", "main.main", "runtime.main", "runtime.goexit"] for sample in hot]
    assert sum(whole) > 0.9 * len(hot)


LINKS = [("exe", ""), ("pie", ""), ("exe", "-linkmode external"), ("pie", "-linkmode external"),
         ("pie", "-linkmode external -extldflags -fuse-ld=lld")]


@pytest.mark.parametrize("package, mode, flags", [
    *(slow(package, *link) for package in (None, "go-nocgo") for link in LINKS),
    slow("go-nocgo=1.17", *LINKS[0]), slow("go-nocgo=1.15", *LINKS[0])])
def test_stripped_go(build_go, folder, profile_of, package, mode, flags):
    """Every name, and every function's start, must be what the symbol table had."""
    whole = build_go(package, folder / "whole", mode, "-w " + flags)
    subprocess.run(["strip", "-o", folder / "app", whole], check=True)
    profile = profile_of(folder / "app")
    assert_go_is_named(profile)

    listing = subprocess.check_output(["nm", whole], text=True)
    symbols = {(int(start, 16), name.removesuffix(".abi0"))
               for start, name in re.findall(r"(?m)^(\w+) [tT] (.*)", listing)}
    named = re.findall(r"(?m)^\s*(\w+) ([\w./]+)\+0x(\w+) \(\S+/app\)", profile.text)
    assert named
    assert {(int(at, 16) - int(offset, 16), name) for at, name, offset in named} <= symbols


@pytest.mark.parametrize("sections", [True, False])
def test_stripped_go_is_followed_from_one_of_its_stacks_to_the_other(build_go, folder, profile_of,
                                                                     sections):
    app = build_go(None, folder / "app", "exe", "-s -w")
    if not sections:
        image = bytearray(app.read_bytes())
        image[0x28:0x30], image[0x3c:0x40] = bytes(8), bytes(4)
        app.write_bytes(image)
    profile = profile_of(app)
    assert_go_is_named(profile)
    assert sum(s.frames[0].binary == "[vdso]" for s in profile.under("main.main")) > SOME


@pytest.mark.slow
@pytest.mark.parametrize("flags, work", [
    ([], r"<spin::Wheel<(T|u8)> as spin::Work>::work"),
    (["-C", "symbol-mangling-version=v0"], r"<spin::Wheel<u8> as spin::Work>::work")])
def test_rust(folder, profile_of, flags, work):
    (folder / "spin.rs").write_text(RUST)
    subprocess.run([need("rustc", "rustc"), "-O", *flags, "spin.rs"], cwd=folder, check=True)
    profile = profile_of(folder / "spin")

    names = [frame.name for sample in profile.under("spin::main", "spin::caller")
             for frame in sample.frames]
    assert sum(bool(re.fullmatch(work, name)) for name in names) > SOME
    assert not re.search(r" _R| _ZN|::h[0-9a-f]{16}|\$LT\$|\[[0-9a-f]{16}\]", profile.text)


@pytest.mark.parametrize("damaged", [False, True])
def test_minidebuginfo_adds_to_the_dynamic_symbols(built, folder, profile_of, damaged):
    """As in Fedora's packages, it has only the functions that are not exported."""
    app = compile_program(folder / "app", "-Wl,--export-dynamic-symbol=main")
    subprocess.run(["objcopy", "--only-keep-debug", "--strip-symbol=main", app, folder / "mini"],
                   check=True)
    packed = lzma.compress((folder / "mini").read_bytes())
    (folder / "mini").write_bytes(packed[:-40] if damaged else packed)
    subprocess.run(["objcopy", "--strip-all", "--add-section", f".gnu_debugdata={folder}/mini",
                    app], check=True)
    profile = profile_of(app, "child", 30)

    assert len(profile.under("main")) > SOME
    assert not profile.under("in_child") if damaged else len(profile.under("in_child")) > SOME


def test_frame_pointers_lead_through_code_without_tables(built, folder, profile_of):
    app = shutil.copy(built / "framed", folder)
    subprocess.run(["objcopy", "-R", ".eh_frame", "-R", ".eh_frame_hdr", app], check=True)
    assert profile_of(app, "split", 50).share("main", "split") > 0.9


def build_endless(folder, *flags):
    subprocess.run(["gcc", "-no-pie", "-rdynamic", "-s", "-Wl,-z,norelro", *flags, "-xc", "-",
                    "-lstdc++", "-o", folder / "app"], input=ENDLESS, text=True, check=True)
    return folder / "app"


@pytest.mark.parametrize("flags", [[], ["-fcf-protection", "-Wl,-z,ibtplt"]], ids=["plain", "ibt"])
def test_a_stub_is_named_after_its_function(folder, profile_of, flags):
    if flags and os.uname().machine != "x86_64":
        pytest.skip("only x86-64 has a second table of stubs")
    app = build_endless(folder, *flags)
    listing = subprocess.check_output(["objdump", "-d", app], text=True)
    listing += subprocess.check_output(["objdump", "-R", app], text=True)

    for symbol, name in [("rand", "rand@plt"),
                         ("_ZSt19uncaught_exceptionsv", "std::uncaught_exceptions@plt")]:
        slot = re.search(rf"(?m)^(\w+) \w+_JUMP_SLOT +{symbol}@", listing)[1]
        stub = re.search(rf"(?m)^(\w+) <{symbol}@plt>:", listing)[1]
        assert profile_of(app, slot, stub).share(name) > 0.8


def test_of_aliases_the_shortest_that_is_not_weak_is_shown(folder, profile_of):
    assert profile_of(build_endless(folder)).share("compare") > 0.8
