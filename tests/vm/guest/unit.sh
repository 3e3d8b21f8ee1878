# SPDX-License-Identifier: MIT
# shellcheck shell=sh source-path=SCRIPTDIR
# unit.sh CASE...: installs the service as an administrator would, and runs the cases on it.
. ./lib.sh
. ./profile_service.sh

property() {
	systemctl show --value -p "$1" cgperfd.service
}

unit() {
	record "$1" systemctl show cgperfd.service \
		-p ActiveState,MainPID,NRestarts,Result,StatusText,WatchdogUSec,ExecMainStatus
}

install_it() {
	cp -R stage/. /
	systemd-sysusers
	systemctl daemon-reload
	systemctl start cgperfd.socket
	record socket stat -c '%a %U %G' /run/cgperfd/cgperfd.sock
	unit before
	status status
	unit after
	record process cat "/proc/$(property MainPID)/status"
	record system_calls property SystemCallFilter
	record user stat -c %U "/proc/$(property MainPID)"
}

# as_nobody GROUP-OPTION COMMAND...
as_nobody() {
	setpriv --reuid=nobody --regid=nogroup "$@" 2>&1 || echo "failed with $?"
}

clients() {
	record member as_nobody --groups=cgperf cgperf status --json
	record stranger as_nobody --clear-groups cgperf status --json
}

# With no tick and no snapshot, the daemon notices only if the uevent gets through its sandbox.
hotplug() {
	echo 'interval = 10m' >/etc/cgperfd.conf
	systemctl reload cgperfd
	await prints '"interval_ns": *600000000000' cgperf status --json
	status before
	echo 0 >/sys/devices/system/cpu/cpu1/online
	status after
}

reload() {
	unit before
	echo 'interval = 2s' >/etc/cgperfd.conf
	systemctl reload cgperfd
	await prints '"interval_ns": *2000000000' cgperf status --json
	status good

	echo 'interval = soon' >/etc/cgperfd.conf
	record refusal sh -c 'systemctl reload cgperfd 2>&1 || echo "failed with $?"'
	status bad
	unit after
	rm /etc/cgperfd.conf
}

podman_container() {
	busybox insmod modules/overlay.ko
	tar=/tmp/image.tar
	busybox tar -C /usr/bin -cf $tar workload
	podman import -q $tar workload >/dev/null
	record id podman run -d -i --network=none --name=web workload \
		/workload instructions 200000000 say ready wait
	id=$(cat /tmp/recorded)
	await prints ready podman logs "$id"
	await prints '"name": *"web"' cgperf stat --json "$id"
	snapshot after "$id"
}

# containerd lets only root read its bundles.
containerd_task() {
	(umask 077 && mkdir -p /run/containerd/io.containerd.runtime.v2.task/tenant/task)
	[ -e $CG/cgroup.procs ] && top=$CG || top=$CG/perf_event
	mkdir -p "$top/tenant/task"
	snapshot after
}

# Process trees and the HTTP server need more permissions from the sandbox than counting does.
outputs() {
	record tree cgperf stat --json --pid 1
	echo 'listen = 9464' >/etc/cgperfd.conf
	systemctl restart cgperfd
	record metrics busybox wget -qO- http://127.0.0.1:9464/metrics
	rm /etc/cgperfd.conf
	record state stat -c '%a %U' /var/lib/cgperfd /var/lib/cgperfd/norms
}

held_by_systemd() {
	readlink /proc/1/fd/* | grep -c 'bpf.link\|perf_event\|memfd:cgperfd' || :
}

# A drop-in does some work before each start, while no daemon runs.
handover() {
	[ -e $CG/cgroup.procs ] && top=$CG || top=$CG/perf_event
	mkdir -p "$top/kept/a" /run/systemd/system/cgperfd.service.d
	echo 'match = /kept/*' >/etc/cgperfd.conf
	systemctl reload cgperfd
	await prints /kept/a cgperf stat --json
	workload join "$top/kept/a" instructions 100000000
	snapshot first /kept/a
	printf '[Service]\nExecStartPre=+/usr/bin/workload join %s instructions 200000000\n' \
		"$top/kept/a" >/run/systemd/system/cgperfd.service.d/work.conf
	systemctl daemon-reload

	systemctl restart cgperfd.service cgperfd.socket
	snapshot restarted /kept/a
	status restarted_status
	comes_back KILL 5
	snapshot killed /kept/a
	status killed_status

	record held held_by_systemd
	systemctl stop cgperfd.service
	record left held_by_systemd
	rm -r /etc/cgperfd.conf /run/systemd/system/cgperfd.service.d
	systemctl daemon-reload
	systemctl start cgperfd.service
	status stopped_status
}

watchdog() {
	unit before
	sleep 40
	unit after
}

# comes_back SIGNAL SECONDS: signals the daemon, and waits until systemd has restarted it. It sleeps
# first, since that costs nothing in a guest while each call of systemctl is slow.
comes_back() {
	unit before
	pid=$(property MainPID)
	kill "-$1" "$pid"
	sleep "$2"
	await has_replaced "$pid"
	unit after
	snapshot snapshot
}

killed() {
	comes_back KILL 5
}

hung() {
	comes_back STOP 35
}

has_replaced() {
	[ "$(property MainPID)" != "$1" ] && [ "$(property ActiveState)" = active ]
}

journal() {
	journalctl --sync
	record entries journalctl -u cgperfd.service -o json \
		--output-fields=MESSAGE,PRIORITY,CGPERF_TOPIC
}

bad_settings() {
	echo 'engine = steam' >/etc/cgperfd.conf
	systemctl restart cgperfd 2>/dev/null || :
	# A restart would come after two seconds.
	sleep 5
	unit after
}

run_case install install_it
for each; do
	run_case "$each" "$each"
done
journalctl -u cgperfd.service -o cat
