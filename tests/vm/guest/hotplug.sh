# SPDX-License-Identifier: MIT
# shellcheck shell=sh source-path=SCRIPTDIR
# hotplug.sh v2|v1: takes a CPU offline and online again while a container is counted.
. ./lib.sh

# Each round does the same work, so that a snapshot after n rounds must show n times as much.
work_on() {
	work_in /test/busy pin "$1" instructions 20000000 faults 2000
}

set_cpu1() {
	echo "$1" >/sys/devices/system/cpu/cpu1/online
}

bounce() {
	set_cpu1 0
	set_cpu1 1
}

# steps ENGINE NOTICE [WRAPPER...], where NOTICE is the command that lets the daemon catch up.
steps() {
	engine=$1 notice=$2
	shift 2
	set_cpu1 1

	# The interval is so long that no tick can reveal the change.
	launch "$@" cgperfd --match '/test/*' --engine "$engine" --interval 10m \
		--events cycles:u,instructions:u,page-faults
	add_container /test/busy
	status before

	work_on 1
	set_cpu1 0
	snapshot offline
	status offline_status

	work_on 0
	snapshot other_cpu

	set_cpu1 1
	cgperf "$notice" >/dev/null
	work_on 1
	snapshot returned

	work_on 1
	bounce
	snapshot bounced

	work_on 1
	snapshot after_bounce

	kill -STOP "$daemon"
	work_on 1
	bounce
	kill -CONT "$daemon"
	cgperf "$notice" >/dev/null
	work_on 1
	snapshot after_stop

	status after
	stop_daemon
}

# A status request reads no counters, so only the kernel's uevent can have told the daemon.
announced() {
	steps "$1" status
}

# Uevents do not reach a network namespace that belongs to another user namespace.
unannounced() {
	unshare -U -n sleep 100000 &
	await prints sleep cat "/proc/$!/comm"
	steps "$1" stat nsenter "-n/proc/$!/ns/net" -F
}

mount_cgroups "$1"
for each in announced unannounced; do
	run_case "$each.bpf" "$each" bpf
	run_case "$each.perf" "$each" perf
done
