/* SPDX-License-Identifier: MIT */
#pragma once

#include "interference/inquiry.h"

/* What a finished inquiry comes to. */
struct verdict verdict_of(const struct inquiry *inquiry);
