# SPDX-License-Identifier: MIT
# shellcheck shell=sh source-path=SCRIPTDIR
# waiting.sh LAYOUT CASE...: tasks that wait for a CPU, and what the kernel says that they waited.
. ./lib.sh

# add PATH STEP...: leaves a task stopped in a new container, just before those steps.
add() {
	path=/test/$1
	shift
	make_cgroup "$path"
	: >/tmp/said
	# shellcheck disable=SC2046 # a list of steps
	workload $(joining "$path") say ready wait "$@" <>/tmp/gate >/tmp/said &
	await grep -q ready /tmp/said
	kill -STOP $!
	await grep -q "(stopped)" /proc/$!/status
	tasks="$tasks $!"
}

# Prints each thread's container and schedstat.
times_of_tasks() {
	for task in $tasks; do
		name=$(sed -n '1s,.*/,,p' "/proc/$task/cgroup")
		cat "/proc/$task"/task/*/schedstat | sed "s/^/$name /"
	done
}

limit() {
	if [ "$layout" = v2 ]; then
		echo "$2" >"$CG/test/$1/cpu.max"
	else
		echo "$2" >"$CG/cpu/test/$1/cpu.cfs_quota_us"
	fi
}

prepare() {
	tasks=
	[ -p /tmp/gate ] || mkfifo /tmp/gate
	make_cgroup /test/pod
	make_cgroup /test/other
}

# Lets the tasks run for 1.5 s. Each reads the gate as if it were alone, so they go on in turn.
# shellcheck disable=SC2086 # a list of tasks
measure() {
	launch cgperfd --match '/test/*/*' --engine bpf --interval 300ms --detect off
	record before times_of_tasks
	for task in $tasks; do
		echo >/tmp/gate
		kill -CONT "$task"
		sleep 0.05
	done
	sleep 1.5
	kill -STOP $tasks
	sleep 1.5
	record after times_of_tasks
	snapshot waited --fields runqueue,cpu
	status status
	stop_daemon
}

neighbours() {
	add pod/victim pin 0 spin 60000
	add other/hog pin 0 spin 60000
	add other/brief pin 0 pulse 200,1500
}

own_quota() {
	add pod/victim pin 0 threads 4 spin 60000
	add other/hog pin 0 spin 60000
	limit pod/victim 10000
}

pod_quota() {
	add pod/victim pin 0 threads 3 pulse 500,3000
	add other/hog pin 0 spin 60000
	limit pod 10000
}

idle_quota() {
	add pod/victim pin 0 spin 60000
	limit pod/victim 20000
}

migrating() {
	add pod/victim threads 8 pulse 1500,2000
	add other/hog threads 3 pulse 9000,4000
}

scenario() {
	prepare
	"$1"
	measure
}

mount_cgroups "$1"
shift
for each; do
	run_case "$each" scenario "$each"
done
