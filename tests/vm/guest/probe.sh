# SPDX-License-Identifier: MIT
# shellcheck shell=sh source-path=SCRIPTDIR
# probe.sh v2|v1: probes a neighbour that shares the victim's CPU, and does nothing else to it.
. ./lib.sh

start_both() {
	start_daemon --detect off
	for name in victim neighbour; do
		add_container /test/$name
		# shellcheck disable=SC2046 # a list of steps
		workload $(joining /test/$name) pulse 1000,4000 &
	done
	sleep 1
}

await_spell() {
	until read -r state <"$file" && [ "$state" != "$thawed" ]; do
		usleep 20000
	done
}

shared_cpu() {
	start_both
	record result cgperf probe --json --seconds 3 /test/victim
	record state cat "$file"
}

killed() {
	start_both
	cgperf probe --seconds 60 /test/victim /test/neighbour &
	await_spell
	kill -9 $!
	usleep 100000
	record state cat "$file"
}

frozen_meanwhile() {
	start_both
	cgperf probe --json --seconds 60 /test/victim /test/neighbour >/tmp/result &
	await_spell
	echo "$frozen" >"$file"
	wait $! || :
	record result cat /tmp/result
	record state cat "$file"
	echo "$thawed" >"$file"
}

V1_CONTROLLERS="$V1_CONTROLLERS freezer"
mount_cgroups "$1"
if [ "$layout" = v2 ]; then
	file=$CG/test/neighbour/cgroup.freeze frozen=1 thawed=0
else
	file=$CG/freezer/test/neighbour/freezer.state frozen=FROZEN thawed=THAWED
fi
for each in shared_cpu killed frozen_meanwhile; do
	run_case "$each" "$each"
done
