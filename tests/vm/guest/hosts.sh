# SPDX-License-Identifier: MIT
# shellcheck shell=sh source-path=SCRIPTDIR
# hosts.sh v2|v1: runs the daemon on hosts that lack a feature, or show only some of their cgroups.
. ./lib.sh

count_in_new_container() {
	add_container /test/busy
	work_in /test/busy instructions 20000000 faults 2000
	snapshot after
	status status
}

no_btf() {
	mkdir /tmp/empty
	launch unshare -m sh -c \
		'mount --bind /tmp/empty /sys/kernel/btf && exec cgperfd --match "/test/*"'
	count_in_new_container
	stop_daemon
}

no_controller() {
	mount -t cgroup2 none $CG
	mkdir -p $CG/test/busy
	start_daemon --engine perf
	snapshot before
	status before_status
	COLUMNS=1000 record doctor cgperf doctor

	remedy=$(sed -n 's/.*perf engine.*\(echo .*\)/\1/p' /tmp/recorded)
	sh -c "$remedy"
	await sh -c '! cgperf status --json | grep NO_CONTROLLER'
	workload join $CG/test/busy faults 2000
	snapshot after
	status after_status
	stop_daemon
}

# The child's tasks are in the perf_event cgroup of its parent, which is a container too.
no_perf_event_cgroup() {
	start_daemon --engine "$1" --match '/test/*/*'
	add_container /test/parent
	mkdir $CG/cpu/test/parent/child $CG/cpuacct/test/parent/child
	cgperf stat /test/parent/child >/dev/null
	workload join $CG/perf_event/test/parent join $CG/cpu/test/parent/child \
		join $CG/cpuacct/test/parent/child spin 100 faults 2000
	snapshot after
	stop_daemon
}

# with_sysctl NAME VALUE COMMAND...: runs the command with that setting, and then restores it.
with_sysctl() {
	sysctl=$1 former=$(sysctl -n "$1")
	trap 'stop_jobs; sysctl -qw "$sysctl=$former"' EXIT
	sysctl -qw "$1=$2"
	shift 2
	"$@"
}

make_many() {
	for top in $hierarchies; do
		seq 40 | sed "s|.*|$top/test/&/inner|" | xargs mkdir -p
	done
}

overflow() {
	make_cgroup /test/gone
	make_cgroup /test/gone/inner
	launch cgperfd --match '/test/*/inner'
	kill -STOP "$daemon"
	make_many
	remove_cgroup /test/gone/inner
	kill -CONT "$daemon"
	snapshot after --fields tasks
	status status
	stop_daemon
}

no_watches() {
	launch cgperfd --match '/test/*/inner'
	make_many
	await prints '"containers": *40' cgperf status --json

	# This container lies below cgroups for which no inotify watch was left.
	for top in $hierarchies; do
		mkdir -p "$top/test/41/inner"
	done
	await cgperf stat /test/41/inner
	snapshot after --fields tasks
	status status
	stop_daemon
}

# partial_view ENGINE namespace|subtree
partial_view() {
	make_cgroup /test/inside
	make_cgroup /test/outside
	launch ./confine.sh "$2" "$layout" --engine "$1" --match '/*' --match '/test/*' \
		--match '/test/inside/*'
	for top in $hierarchies; do
		mkdir "$top/test/inside/app"
	done
	cgperf stat >/dev/null
	work_in /test/inside/app faults 2000
	work_in /test/outside faults 5000
	snapshot after
	status status
	stop_daemon
}

privileges() {
	start_daemon --engine "$1"
	count_in_new_container
	record process cat "/proc/$daemon/status"
	stop_daemon
}

# This case needs a cgroup2 tree in which no controller has ever been enabled.
if [ "$1" = v2 ]; then
	run_case no_controller no_controller
	umount $CG
fi

mount_cgroups "$1"
run_case no_btf no_btf
run_case overflow with_sysctl fs.inotify.max_queued_events 8 overflow
run_case no_watches with_sysctl fs.inotify.max_user_watches 12 no_watches
for engine in bpf perf; do
	[ "$1" = v2 ] || run_case "no_perf_event_cgroup.$engine" no_perf_event_cgroup "$engine"
	run_case "namespace.$engine" partial_view "$engine" namespace
	run_case "subtree.$engine" partial_view "$engine" subtree
	for level in 3 2; do
		run_case "paranoid$level.$engine" \
			with_sysctl kernel.perf_event_paranoid "$level" privileges "$engine"
	done
done
