/* SPDX-License-Identifier: MIT */
/* json-c, with CLEANUP(json_object_putp) for its objects. */
#pragma once

#include <json.h>

#include "lib/util/util.h"

DEFINE_CLEANUP(struct json_object *, json_object_put)
