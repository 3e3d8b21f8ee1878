# SPDX-License-Identifier: MIT
# shellcheck shell=sh disable=SC2034
# Paths and functions for the scripts in this folder, which set $here before they source it.
source=$(realpath "${here:?}/../..")
work=$(realpath -m "${VM_WORK:-$source/build-vm}")
PATH=$PATH:/usr/sbin:/sbin

# lock --exclusive|--shared: locks $work until the script ends or boots a guest.
lock() {
	mkdir -p "$work"
	exec 9>"$work/lock"
	flock "$1" 9
}

# Makes the folder $tmp, which is removed however the script ends.
make_tmp() {
	tmp=$(mktemp -d)
	trap 'rm -rf "$tmp"' EXIT
	trap 'exit 130' HUP INT TERM
}

# boot QEMU-ARGUMENT...
# Prints the console, and returns the status that the guest gave, or 125 if it gave none.
# With -icount, the guest's clock counts instructions. Each takes 2^SHIFT ns and as many cycles, so
# CPI is known exactly, and sleeping takes no time on the host.
boot() {
	exec 9>&-
	timeout --foreground "${TIMEOUT:-900}" qemu-system-aarch64 -M virt -accel tcg \
		-cpu "${CPU:-cortex-a57}" -smp "${SMP:-1}" -icount "shift=${SHIFT:-1},sleep=off" \
		-nic none -nodefaults -display none -serial stdio -no-reboot \
		-kernel "$work/kernel/vmlinuz" "$@" </dev/null |
		tee "$tmp/console" | sed -u -e 's/\r$//' -e '/guest-exit=/,$d'
	status=$(sed -n 's/.*guest-exit=\([0-9]*\).*/\1/p' "$tmp/console")
	return "${status:-125}"
}
