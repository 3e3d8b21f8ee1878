# SPDX-License-Identifier: MIT
# shellcheck shell=sh source-path=SCRIPTDIR
# counting.sh v2|v1 CASE...: counts hardware events. Each case runs under both engines, except
# for the profile, which uses neither.
. ./lib.sh

loop() {
	start_daemon --engine "$1" --events cycles:u,instructions:u
	add_container /test/busy
	add_container /test/other
	add_container /test/idle

	# The two share the CPU, so the counts must be attributed at many context switches.
	work_in /test/other instructions 50000000 &
	work_in /test/busy instructions 100000000
	wait $!
	snapshot after
	stop_daemon
}

# The daemon is stopped for the whole life of two containers of one name.
brief() {
	start_daemon --engine "$1" --events instructions:u
	add_container /test/other
	kill -STOP "$daemon"
	for instructions in 10000000 20000000; do
		make_cgroup /test/brief
		work_in /test/brief instructions $instructions
		remove_cgroup /test/brief
	done
	kill -CONT "$daemon"
	snapshot after --exited /test/brief
	stop_daemon
}

defaults() {
	start_daemon --engine "$1"
	add_container /test/busy
	work_in /test/busy instructions 100000000 faults 1000
	snapshot after
	status status
	stop_daemon
}

native() {
	start_daemon --engine "$1" --events INST_RETIRED:u,arm_ac57::CPU_CYCLES:u,instructions:u
	add_container /test/busy
	work_in /test/busy instructions 100000000
	snapshot after
	stop_daemon
}

# Nine spellings of one event compete for six counters. A scaled count can be off by as long as an
# event waits for a counter, some 50 ms with the perf engine, so the work must last seconds.
multiplexed() {
	events=
	for event in instructions PERF_COUNT_HW_INSTRUCTIONS INST_RETIRED; do
		events=$events${events:+,}$event:u,$event:u=1,$event:u:k=0
	done
	start_daemon --engine "$1" --events "$events" --interval 100ms
	add_container /test/busy
	work_in /test/busy instructions 1000000000
	snapshot after
	stop_daemon
}

# One counter is left: enough for a lone event, but not for the group of cycles and instructions.
starved() {
	hold-pmu 6 >/tmp/holder &
	holder=$!
	await grep -q holding /tmp/holder
	start_daemon --engine "$1" --events cycles:u,instructions:u,INST_RETIRED:u,page-faults
	add_container /test/busy
	await prints NOT_COUNTED cgperf status --json
	work_in /test/busy instructions 500000000 faults 1000
	snapshot held
	status held_status

	kill "$holder"
	await sh -c '! cgperf status --json | grep NOT_COUNTED'
	work_in /test/busy instructions 100000000
	snapshot freed
	stop_daemon
}

# Profiles a container while a neighbour shares its CPU.
profile() {
	make_cgroup /test/shop
	make_cgroup /test/other
	: >/tmp/log
	cgperf profile /test/shop --frequency 1999 --format folded >/tmp/folded 2>>/tmp/log &
	profiler=$!
	await grep -q sampling /tmp/log
	work_in /test/other instructions 20000000 &
	# shellcheck disable=SC2046 # a list of steps
	shop $(joining /test/shop) split 500 clock 20 read 20 handler 20 jit 20
	kill $profiler
	wait
	record folded cat /tmp/folded
	record log cat /tmp/log
	record refusal sh -c '! cgperf profile /test/shop --event cache-misses 2>&1'

	sh -c 'for i in $(seq 20); do sleep 1 & done; wait; exec shop split 150' &
	sleep 0.5
	record sleepers sh -c "cgperf profile --pid $! --format folded 2>&1"

	# QEMU sees an overflow of any counter but that of cycles only at an entry to the kernel.
	sh -c 'sleep 1; exec shop yield 50' &
	record instructions sh -c \
		"cgperf profile --pid $! --event instructions --frequency 1999 --format folded 2>&1"
}

mount_cgroups "$1"
shift
for each; do
	if [ "$each" = profile ]; then
		run_case profile profile
		continue
	fi
	run_case "$each.bpf" "$each" bpf
	run_case "$each.perf" "$each" perf
done
