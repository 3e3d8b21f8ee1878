/* SPDX-License-Identifier: MIT */
/* Tells the user how complete a profile is, and which options would improve it. */
#pragma once

#include "lib/profiler/profiler.h"
