/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/util/util.h"

/* Returns a socket that hears of devices coming and going, or a negative errno. */
MUST_CHECK int hotplug_open(void);

/* Reads what has arrived, and returns whether a CPU may be among it. */
bool hotplug_heard_of_cpu(int fd);
