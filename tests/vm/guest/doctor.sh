# SPDX-License-Identifier: MIT
# shellcheck shell=sh source-path=SCRIPTDIR
# doctor.sh v2|v1 CASE...: runs cgperf doctor, and its self-test on the emulated PMU.
. ./lib.sh
export COLUMNS=1000

self_test() {
	# shellcheck disable=SC2016 # for the inner shell
	record report sh -c 'cgperf doctor --self-test; echo "status $?" >/tmp/status'
	record status cat /tmp/status
	record left find $CG -name 'cgperf-*'
}

alone() {
	self_test
}

beside_perf() {
	start_daemon --engine perf --events cycles:u,instructions:u
	self_test
	stop_daemon
}

starved() {
	hold-pmu 7 >/tmp/holder &
	await grep -q holding /tmp/holder
	self_test
}

isolated() {
	record doctor cgperf doctor
}

# Lockdown lasts until the guest ends. A container would not see securityfs.
lockdown() {
	mount -t securityfs none /sys/kernel/security
	echo integrity >/sys/kernel/security/lockdown
	record integrity cgperf doctor
	echo confidentiality >/sys/kernel/security/lockdown
	record seen cgperf doctor
	umount /sys/kernel/security
	record unseen cgperf doctor
	start_daemon
	status status
	stop_daemon
}

mount_cgroups "$1"
shift
for each; do
	run_case "$each" "$each"
done
