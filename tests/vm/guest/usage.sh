# SPDX-License-Identifier: MIT
# shellcheck shell=sh source-path=SCRIPTDIR
# usage.sh v2|v1 CASE...: puts containers under limits, and records their usage.
. ./lib.sh

DISK=/dev/nvme0n1

# put CGROUP V2-FILE V1-FILE VALUE: writes the value to the file that this cgroup version has.
put() {
	if [ "$layout" = v2 ]; then
		echo "$4" >"$CG$1/$2"
	else
		echo "$4" >"$CG/${3%%.*}$1/$3"
	fi
}

limits() {
	start_daemon
	add_container /test/limited
	add_container /test/free
	put /test/limited memory.max memory.limit_in_bytes $((96 << 20))
	put /test/limited pids.max pids.max 20

	stay_in /test/limited hold 32
	stay_in /test/limited spin 300
	# shellcheck disable=SC2016,SC2086 # for the inner shell; a list of folders
	sh -c 'for top; do echo 0 >"$top/test/limited/cgroup.procs"; done
		exec dd if=/dev/zero of=/dev/shm/file bs=1M count=8' - $hierarchies 2>/dev/null
	snapshot after
	status status
	rm /dev/shm/file
	stop_daemon
}

# 200 ms of work at a fifth of a CPU waits 80 ms in each of ten periods.
throttling() {
	start_daemon --match '/test/pod/*'
	add_container /test/own
	add_container /test/pod
	add_container /test/pod/inner
	put /test/own cpu.max cpu.cfs_quota_us 20000
	put /test/pod cpu.max cpu.cfs_quota_us 20000

	work_in /test/own spin 200
	work_in /test/pod/inner spin 200
	snapshot after
	stop_daemon
}

# The tasks are in a child with the limits. Another child has none, and no tasks.
levels() {
	start_daemon --match '/test/pod/*'
	for each in /test/pod /test/pod/app /test/pod/app/container /test/pod/app/empty; do
		make_cgroup $each
	done
	put /test/pod memory.max memory.limit_in_bytes $((48 << 20))
	put /test/pod/app pids.max pids.max 99
	put /test/pod/app/container cpu.max cpu.cfs_quota_us 20000
	put /test/pod/app/container pids.max pids.max 50
	disk=$(cat /sys/block/nvme0n1/dev)
	if [ "$layout" = v2 ]; then
		echo $((32 << 20)) >$CG/test/pod/app/container/memory.max
		echo $((40 << 20)) >$CG/test/pod/memory.high
		echo "$disk riops=700" >$CG/test/pod/io.max
		echo "$disk wbps=$((1 << 40))" >$CG/test/pod/app/container/io.max
	else
		echo $((32 << 20)) >$CG/memory/test/pod/app/container/memory.limit_in_bytes
		echo "$disk 700" >$CG/blkio/test/pod/blkio.throttle.read_iops_device
		echo "$disk 800" >$CG/blkio/test/pod/app/blkio.throttle.read_iops_device
		count_writes /test/pod/app/container nvme0n1
	fi

	work_in /test/pod/app/container hold 64 || :
	work_in /test/pod/app/container write $DISK
	stay_in /test/pod/app/container spin 200
	snapshot after
	stop_daemon
}

# With this mount option, v2 too counts a kill only in the victim's own cgroup.
local_events() {
	mount -o remount,memory_localevents $CG
	start_daemon
	make_cgroup /test/greedy
	make_cgroup /test/greedy/worker
	put /test/greedy memory.max - $((16 << 20))
	work_in /test/greedy/worker hold 64 || :
	record events cat $CG/test/greedy/memory.events
	snapshot after
	stop_daemon
}

# On v1, Linux 6.1 counts only the I/O that a throttle rule of the cgroup itself applies to.
count_writes() {
	[ "$layout" = v2 ] || echo "$(cat "/sys/block/$2/dev") $((1 << 40))" \
		>"$CG/blkio$1/blkio.throttle.write_bps_device"
}

io() {
	insmod /modules/dax.ko 2>/dev/null || :
	insmod /modules/dm-mod.ko
	dmsetup create volume --noudevsync --table "0 262144 linear $DISK 0"

	start_daemon
	add_container /test/disk
	add_container /test/volume
	add_container /test/no_rule
	count_writes /test/disk nvme0n1
	count_writes /test/volume nvme0n1
	count_writes /test/volume dm-0

	work_in /test/no_rule write $DISK
	work_in /test/disk write $DISK
	work_in /test/volume write /dev/dm-0
	snapshot after
	if [ "$layout" = v2 ]; then
		record layers cat $CG/test/volume/io.stat
	else
		record layers cat $CG/blkio/test/volume/blkio.throttle.io_service_bytes
	fi
	stop_daemon
}

oom() {
	start_daemon
	add_container /test/greedy
	put /test/greedy memory.max memory.limit_in_bytes $((16 << 20))
	work_in /test/greedy hold 64 || :

	# v2 announces that a cgroup has emptied. On v1 it takes a tick to see.
	if [ "$layout" = v2 ]; then
		cgperf status >/dev/null
	else
		sleep 2
	fi
	remove_cgroup /test/greedy
	snapshot live
	snapshot exited --exited
	stop_daemon
}

mkdir /dev/shm
mount -t tmpfs none /dev/shm
mount_cgroups "$1"
shift
for each; do
	run_case "$each" "$each"
done
