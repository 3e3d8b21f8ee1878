/* SPDX-License-Identifier: MIT */
/* Notifications of CPU hotplug. */
#pragma once

#include "lib/util/util.h"

/* Returns a socket that receives the uevents of all devices, or a negative errno. */
MUST_CHECK int hotplug_open(void);

/* Reads the waiting uevents. Returns whether one was about a CPU or KVM, or some were lost. */
bool hotplug_read_cpu_events(int fd);
