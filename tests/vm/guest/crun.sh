# SPDX-License-Identifier: MIT
# shellcheck shell=sh source-path=SCRIPTDIR
# crun.sh: records the usage of a container whose limits Podman and crun have set, under systemd.
. ./lib.sh

limited() {
	cp -R stage/usr/bin stage/usr/sbin /usr
	busybox insmod modules/overlay.ko
	busybox tar -C /usr/bin -cf /tmp/image.tar workload
	podman import -q /tmp/image.tar workload >/dev/null
	launch cgperfd

	id=$(podman --runtime crun run -d -i --network=none --cpus 0.2 --memory 64m --pids-limit 50 \
		workload /workload hold 16 spin 300 say ready wait)
	await prints ready podman logs "$id"
	snapshot after "$id"
	record cgroup cat "/proc/$(podman inspect -f '{{.State.Pid}}' "$id")/cgroup"
	record cpu_stat cat "$CG$(sed 's/^0:://' /tmp/recorded)/cpu.stat"
	stop_daemon
}

run_case limited limited
