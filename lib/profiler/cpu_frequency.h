/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

/* About how many cycles a busy CPU has in a second. Finding out may take 2 ms of CPU time. */
uint64_t cpu_frequency_hz(void);
