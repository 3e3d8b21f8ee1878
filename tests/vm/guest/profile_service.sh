# SPDX-License-Identifier: MIT
# shellcheck shell=sh
# The case of unit.sh that tests the profile service.

# tunnel PORT GROUP-OPTION: forwards a TCP port to the service, as a user with those groups, since
# the guest's wget cannot connect to a Unix socket.
tunnel() {
	setpriv --reuid=nobody --regid=nogroup "$2" systemd-socket-activate -l "127.0.0.1:$1" \
		/lib/systemd/systemd-socket-proxyd /run/cgperfd/profile.sock 2>"/tmp/tunnel$1" &
	await grep -q Listening "/tmp/tunnel$1"
}

ask() {
	busybox wget -qSO- "http://127.0.0.1:$1/debug/pprof/profile?$2" 2>&1 || echo "failed with $?"
}

# Starts another user's program, which only that user may read, in a root of its own.
tenant() {
	mkdir -m 700 /tenant
	cp /usr/bin/workload /tenant/server
	chown -R 1234 /tenant
	mkdir -p "$CG/lxc/shop"
	steps=$(yes 'faults 2000 spin 5' | head -n 500 | tr '\n' ' ')
	sh -c "echo 0 >$CG/lxc/shop/cgroup.procs
		exec chroot --userspec=1234:1234 /tenant /server say ready $steps" >/tmp/said &
	await grep -q ready /tmp/said
}

profile_service() {
	record default sh -c 'systemctl is-enabled cgperf-profiled.socket; ls /run/cgperfd'
	systemctl start cgperf-profiled.socket
	record socket stat -c '%a %U %G' /run/cgperfd/profile.sock

	tunnel 6060 --groups=cgperf-profile
	tunnel 6061 --groups=cgperf
	record stranger ask 6061 container=shop
	record stranger_log cat /tmp/tunnel6061
	record unknown ask 6060 container=shop
	tenant
	record member ask 6060 'container=shop&seconds=0.3&format=folded'
	stop_jobs
	rmdir "$CG/lxc/shop" "$CG/lxc"

	pid=$(systemctl show --value -p MainPID cgperf-profiled)
	record process cat "/proc/$pid/status"
	record user stat -c %U "/proc/$pid"
	record system_calls systemctl show --value -p SystemCallFilter cgperf-profiled
	journalctl --sync
	record log journalctl -u cgperf-profiled -o cat
}
