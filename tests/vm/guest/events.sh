# SPDX-License-Identifier: MIT
# shellcheck shell=sh source-path=SCRIPTDIR
# events.sh: events on a Neoverse N1. QEMU's has no cache events, and its stall events stay 0.
. ./lib.sh

defaults() {
	start_daemon --engine "$1"
	add_container /test/busy
	work_in /test/busy instructions 100000000
	snapshot after
	status status
	stop_daemon
}

spellings() {
	pmu=$(cd /sys/bus/event_source/devices && echo armv*)
	start_daemon --engine "$1" --events "{$pmu/event=0x8/,$pmu/cpu_cycles,name=clock/}:u"
	add_container /test/busy
	work_in /test/busy instructions 100000000
	snapshot after
	stop_daemon
}

yielded() {
	start_daemon --engine "$1" --events cycles:u,instructions:u
	add_container /test/busy
	work_in /test/busy instructions 10000000
	kill -USR1 "$daemon"
	await grep -q "yielded the PMU" /tmp/log
	work_in /test/busy instructions 50000000
	snapshot meanwhile
	kill -USR2 "$daemon"
	await grep -q "took the PMU back" /tmp/log
	work_in /test/busy instructions 20000000
	snapshot after
	stop_daemon
}

# Five events fit the six counters once, but not twice. The CPU is idle for most of the time.
turns() {
	events=instructions:u
	for name in b c d e; do
		events=$events,r8/name=$name/u
	done
	start_daemon --engine perf --events "$events"
	add_container /test/busy
	work_in /test/busy instructions 300000000
	sleep 3
	snapshot after
	stop_daemon
}

# codes MODEL EVENTS: records how libpfm4 encodes that model's events.
codes() {
	launch env LIBPFM_FORCE_PMU="$1" cgperfd --engine perf --events "$2"
	status status
	stop_daemon
}

mount_cgroups v2
for each in defaults spellings yielded; do
	run_case "$each.bpf" "$each" bpf
	run_case "$each.perf" "$each" perf
done
run_case turns turns
run_case n1 codes arm_n1 LL_CACHE_RD,LL_CACHE_MISS_RD,STALL_BACKEND
for model in v1 n2 v2; do
	run_case $model codes arm_$model LL_CACHE_RD,LL_CACHE_MISS_RD,STALL_BACKEND_MEM
done
