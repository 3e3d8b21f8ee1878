#!/bin/sh
# SPDX-License-Identifier: MIT
# shellcheck source-path=SCRIPTDIR
# confine.sh namespace|subtree v2|v1 OPTION...
# Executes the daemon where it sees only /test/inside, as it would in a container.
set -e
. ./lib.sh

how=$1 layout=$2
shift 2
[ "$layout" = v2 ] && names=. || names=$V1_CONTROLLERS

case $how in
namespace)
	for name in $names; do
		echo 0 >"$CG/$name/test/inside/cgroup.procs"
	done
	# The path selects util-linux's unshare, since busybox's lacks cgroup namespaces.
	exec /bin/unshare -C -m "$0" remount "$layout" "$@"
	;;
subtree)
	exec unshare -m "$0" bind "$layout" "$@"
	;;
esac

for name in $names; do
	mkdir -p "/tmp/view/$name"
	if [ "$how" = bind ]; then
		mount --bind "$CG/$name/test/inside" "/tmp/view/$name"
	elif [ "$layout" = v2 ]; then
		mount -t cgroup2 none /tmp/view
	else
		mount -t cgroup -o "$name" none "/tmp/view/$name"
	fi
	umount "$CG/$name"
done
exec cgperfd "$@"
