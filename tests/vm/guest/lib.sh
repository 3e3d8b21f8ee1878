# SPDX-License-Identifier: MIT
# shellcheck shell=sh
# Functions for the scripts that run in a guest. Those scripts only run commands and record their
# output; the assertions are in the tests on the host.

CG=/sys/fs/cgroup
V1_CONTROLLERS="perf_event cpu cpuacct memory blkio pids"

# record NAME COMMAND...: prints the command's output on the console, marked for vm_guest.py.
record() {
	label=$case${case:+.}$1
	shift
	"$@" >/tmp/recorded
	echo "@@ $label"
	sed 's/^/@| /' /tmp/recorded
}

# snapshot NAME [OPTION...]: records a snapshot whose window covers each container's whole life.
snapshot() {
	name=$1
	shift
	record "$name" cgperf stat --json --window 10m "$@"
}

status() {
	record "$1" cgperf status --json
}

# await COMMAND...: retries the command until it succeeds, for up to 20 s of the guest's time, or
# $patience seconds.
# Each try is slow to emulate while sleeping costs nothing, so the pause grows after 2 s.
await() {
	began=$(date +%s)
	until "$@" >/dev/null 2>&1; do
		waited=$(($(date +%s) - began))
		if [ "$waited" -ge "${patience:-20}" ]; then
			echo "timed out: $*"
			return 1
		fi
		if [ "$waited" -lt 2 ]; then sleep 0.1; else sleep 1; fi
	done
}

# prints PATTERN COMMAND...: succeeds if the command's output matches.
prints() {
	pattern=$1
	shift
	"$@" | grep -q -- "$pattern"
}

# run_case NAME COMMAND...: runs a case up to its first failure, and cleans up for the next one.
run_case() {
	case=$1
	shift
	(
		set -e
		trap stop_jobs EXIT
		"$@"
	)
	echo "case $case ended with $?"
	for top in $CG "$CG"/*; do
		[ ! -d "$top/test" ] || find "$top/test" -depth -type d -exec rmdir {} +
	done
}

stop_jobs() {
	jobs -p >/tmp/jobs
	while read -r job; do
		kill -9 "$job" 2>/dev/null || :
	done </tmp/jobs
	wait 2>/dev/null
}

# mount_cgroups v2|v1
mount_cgroups() {
	layout=$1
	if [ "$layout" = v2 ]; then
		mount -t cgroup2 none $CG
		echo +cpu +memory +io +pids >$CG/cgroup.subtree_control
		hierarchies=$CG
		return
	fi
	mount -t tmpfs none $CG
	hierarchies=
	for controller in $V1_CONTROLLERS; do
		mkdir "$CG/$controller"
		mount -t cgroup -o "$controller" none "$CG/$controller"
		hierarchies="$hierarchies $CG/$controller"
	done
}

# make_cgroup PATH: makes the cgroup in every hierarchy, with every controller.
make_cgroup() {
	for top in $hierarchies; do
		mkdir -p "$top$1"
	done
	[ "$layout" != v2 ] || echo +cpu +memory +io +pids >"$CG${1%/*}/cgroup.subtree_control"
}

remove_cgroup() {
	for top in $hierarchies; do
		rmdir "$top$1"
	done
}

# joining PATH: prints the steps with which the workload enters that cgroup.
joining() {
	for top in $hierarchies; do
		echo "join $top$1"
	done
}

# work_in PATH STEP...: runs the workload in that cgroup, to its end.
work_in() {
	steps=$(joining "$1")
	shift
	# shellcheck disable=SC2086 # a list of steps
	workload $steps "$@"
}

# stay_in PATH STEP...: returns once the steps are done, and leaves the task asleep there.
stay_in() {
	steps=$(joining "$1")
	shift
	[ -p /tmp/silence ] || mkfifo /tmp/silence
	: >/tmp/said
	# shellcheck disable=SC2086 # a list of steps
	workload $steps "$@" say ready wait <>/tmp/silence >/tmp/said &
	await grep -q ready /tmp/said
}

# launch COMMAND...: starts a command that executes the daemon, and waits until that serves. It
# takes up no totals of an earlier case.
launch() {
	rm -f /var/lib/cgperfd/totals
	: >/tmp/log
	"$@" 2>>/tmp/log &
	daemon=$!
	await grep -q "serving on" /tmp/log || {
		cat /tmp/log
		return 1
	}
}

start_daemon() {
	launch cgperfd --match '/test/*' "$@"
}

# Fails unless the daemon was still running, and exits with status 0.
stop_daemon() {
	kill "$daemon"
	wait "$daemon"
	record log cat /tmp/log
}

# add_container PATH: makes the cgroup and waits until the daemon has seen it, since the perf engine
# counts only from then on.
add_container() {
	make_cgroup "$1"
	cgperf stat "$1" >/dev/null
}
