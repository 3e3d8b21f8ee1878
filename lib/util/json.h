/* SPDX-License-Identifier: MIT */
#pragma once

#include <json.h>

#include "lib/util/util.h"

DEFINE_CLEANUP(struct json_object *, json_object_put)
