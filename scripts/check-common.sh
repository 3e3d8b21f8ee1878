# SPDX-License-Identifier: MIT
# shellcheck shell=sh
# What scripts/check and scripts/check-release share. Each of them changes to the top of the source
# tree, sources this file, and defines a function stage_NAME for each of its stages.

source=$PWD
script=$source/scripts/$(basename "$0")
work=$source/build-check
jobs=$(nproc)
# The system tests mostly wait, so more of them than there are CPUs can run at once.
workers=$((jobs < 4 ? 3 * jobs : 12))
background_pids=
background_logs=

export PYTHONDONTWRITEBYTECODE=1
export CONFIG_SHELL=/bin/sh # libtool takes twice as long with bash.

# choose_stages STAGE...: sets $stages, or prints the usage and exits if one is unknown.
choose_stages() {
	stages=$*
	for stage; do
		command -v "stage_$stage" >/dev/null && continue
		sed -n '/^# Usage/,/^set/s/^# //p' "$script" >&2
		exit 2
	done
	if [ "$(id -u)" != 0 ]; then
		echo "The tests make cgroups and count events: run this as root." >&2
		exit 1
	fi
}

# wanted STAGE...: succeeds if any of them was chosen.
wanted() {
	for each; do
		case " $stages " in *" $each "*) return 0 ;; esac
	done
	return 1
}

# quietly COMMAND...: shows the output only if the command fails.
quietly() {
	output=$("$@" 2>&1) || {
		printf '%s\n' "$output" >&2
		return 1
	}
}

# timed NAME COMMAND...: runs the command, prints its result and time, and keeps that line for the
# summary. It sets $status, and does not itself fail. Do not call it in a condition, where the shell
# would ignore "set -e" in the command.
timed() {
	name=$1 began=$(date +%s)
	shift
	echo "== $name"
	set +e
	(
		set -e
		trap 'times >"$work/$name.times"' EXIT
		"$@"
	)
	status=$?
	set -e
	[ "$status" = 0 ] && result=passed || result=FAILED
	cpu=$(awk -F '[ms ]+' '{ s += 60 * ($1 + $3) + $2 + $4 } END { printf "%d", s }' \
		"$work/$name.times")
	echo "== $name $result in $(($(date +%s) - began)) s, with $cpu s of CPU time" |
		tee -a "$work/summary"
}

# prepare NAME COMMAND...: a step that the stages depend on, so that its failure ends the script.
prepare() {
	timed "$@"
	[ "$status" = 0 ] || exit 1
}

# run_stages STAGE...: runs those that were chosen, in this order, even after one has failed.
run_stages() {
	for stage; do
		! wanted "$stage" || timed "$stage" "stage_$stage"
	done
}

# run_in_background STAGE...: does the same in a second process of low priority, which so gets the
# CPU time that the system tests leave. Its output is printed at the end.
run_in_background() {
	chosen=
	for stage; do
		! wanted "$stage" || chosen="$chosen $stage"
	done
	[ -n "$chosen" ] || return 0

	# Without env, a background process would ignore Ctrl-C.
	# shellcheck disable=SC2086 # a list of names
	env --default-signal=INT CHECK_IN_BACKGROUND=1 nice "$script" $chosen >"$work/$1.log" 2>&1 &
	background_pids="$background_pids $!"
	background_logs="$background_logs $1.log"
}

# begin: starts a run. In the process that run_in_background started, it runs the stages and exits.
begin() {
	if [ -n "${CHECK_IN_BACKGROUND-}" ]; then
		unset CHECK_IN_BACKGROUND
		# shellcheck disable=SC2086 # a list of names
		run_stages $stages
		exit 0
	fi
	mkdir -p "$work"
	: >"$work/summary"
	started=$(date +%s)
	trap finish EXIT
}

# Waits for the stages in the background, prints the summary, and exits with the overall result.
finish() {
	code=$?
	for pid in $background_pids; do
		wait "$pid" || code=1
	done
	for log in $background_logs; do
		cat "$work/$log"
	done
	! grep -q FAILED "$work/summary" || code=1
	[ "$code" = 0 ] && result=passed || result=FAILED

	echo
	cat "$work/summary"
	echo "== $(basename "$script") $result in $(($(date +%s) - started)) s"
	exit "$code"
}

# set_up GROUP...: installs those groups of packages, and generates the configure script.
set_up() {
	scripts/install-packages "$@"
	quietly autoreconf --install
}

# build NAME [CONFIGURE-OPTION...]: builds all that the system tests run, in build-check/NAME.
build() {
	folder=$work/$1
	shift
	mkdir -p "$folder"
	[ -e "$folder/Makefile" ] || (cd "$folder" && quietly "$source/configure" --enable-werror "$@")
	quietly make -C "$folder" -j"$jobs" test-programs
}

build_sanitized() {
	build sanitized --enable-sanitizers --disable-shared CFLAGS='-Og -g1'
}

pytest() {
	/usr/bin/python3 -m pytest -q --tb=short "$@"
}

# system_tests BUILD [MARKERS]: runs the system tests that match, against that build.
system_tests() {
	export CGPERF_BUILD="$work/$1"
	failed=0
	# loadgroup hands out tests one by one, where the default would give a worker a long run of them.
	pytest tests/system -m "not serial${2:+ and $2}" --numprocesses "$workers" --dist loadgroup ||
		failed=1
	pytest tests/system -m "serial${2:+ and $2}" || failed=1
	return "$failed"
}
