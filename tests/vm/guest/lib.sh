# SPDX-License-Identifier: MIT
# shellcheck shell=sh
# Guest scripts only act and record; the tests on the host judge.

CG=/sys/fs/cgroup
V1_CONTROLLERS="perf_event cpu cpuacct memory blkio pids"

# record NAME COMMAND...: hands the command's output to the host.
record() {
	label=$case${case:+.}$1
	shift
	"$@" >/tmp/recorded
	echo "@@ $label"
	sed 's/^/@| /' /tmp/recorded
}

# snapshot NAME [OPTION...]: deltas and ratios cover each container's whole life.
snapshot() {
	name=$1
	shift
	record "$name" cgperf stat --json --window 10m "$@"
}

status() {
	record "$1" cgperf status --json
}

# await COMMAND...: tries it until it succeeds, for 20 s of the guest's time.
# Tries are slow to emulate, and sleep is free, so a long wait has few of them.
await() {
	began=$(date +%s)
	until "$@" >/dev/null 2>&1; do
		waited=$(($(date +%s) - began))
		if [ "$waited" -ge 20 ]; then
			echo "timed out: $*"
			return 1
		fi
		if [ "$waited" -lt 2 ]; then sleep 0.1; else sleep 1; fi
	done
}

# prints PATTERN COMMAND...
prints() {
	pattern=$1
	shift
	"$@" | grep -q -- "$pattern"
}

# run_case NAME COMMAND...: one that fails stops there, and spoils no other.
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

# make_cgroup PATH: in every hierarchy, with every controller.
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

# joining PATH: the workload's steps that enter a cgroup.
joining() {
	for top in $hierarchies; do
		echo "join $top$1"
	done
}

# work_in PATH STEP...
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

# launch COMMAND...: for a command that ends by executing the daemon.
launch() {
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

# Fails unless the daemon was alive, and ends well.
stop_daemon() {
	kill "$daemon"
	wait "$daemon"
	record log cat /tmp/log
}

# add_container PATH: the perf engine counts only from when the daemon has seen the cgroup.
add_container() {
	make_cgroup "$1"
	cgperf stat "$1" >/dev/null
}
