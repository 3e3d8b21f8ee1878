/* SPDX-License-Identifier: MIT */
/* Listens to the kernel's uevents for CPUs that come and go, and for KVM's modules. */
#include "lib/perf/hotplug.h"

#include <linux/netlink.h>
#include <sys/socket.h>

#define KERNEL_UEVENTS 1	 /* the netlink group */
#define MAX_MESSAGES_AT_ONCE 256 /* so that a flood cannot hold up the event loop */

int hotplug_open(void)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = KERNEL_UEVENTS };
	CLEANUP(closep) int fd = -1;

	fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return last_error();
	return TAKE_FD(fd);
}

bool hotplug_read_cpu_events(int fd)
{
	bool found = false;

	for (int i = 0; i < MAX_MESSAGES_AT_ONCE; i++) {
		char message[128]; /* starts with "ACTION@DEVPATH"; the rest is cut off */
		ssize_t size = recv(fd, message, sizeof(message) - 1, 0);

		if (size < 0)
			return found || errno == ENOBUFS;
		message[size] = '\0';
		found |= strstr(message, "@/devices/system/cpu/") ||
			 strstr(message, "@/module/kvm_");
	}
	return found;
}
