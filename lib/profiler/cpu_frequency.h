/* SPDX-License-Identifier: MIT */
/* Estimates the CPU's clock rate, which turns a sampling frequency into a period in cycles. */
#pragma once

#include <stdint.h>

/* Returns roughly how many cycles a busy CPU runs in a second. Takes up to 2 ms of CPU time. */
uint64_t cpu_frequency_hz(void);
