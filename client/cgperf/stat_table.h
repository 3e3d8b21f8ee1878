/* SPDX-License-Identifier: MIT */
/* The table that stat and watch print. */
#pragma once

#include "proto/schema.h"

/* Prints the containers, busiest first, in the columns that fit, and explains missing values. */
void stat_table_print(const Cgperf__V1__Snapshot *snapshot);
