/* SPDX-License-Identifier: MIT */
/* Gives each piece of waiting that the engine reports its cause, for each container that has it. */
#pragma once

#include "daemon/monitor/measure.h"

/* Returns the engine's listener. The data of a counted cgroup must be its container. */
struct engine_wait_listener wait_causes_listener(struct measure_source *source);
