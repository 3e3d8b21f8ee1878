/* SPDX-License-Identifier: MIT */
/* Takes a Docker container's job from the labels of whatever started it, but not from its image's.
 */
#pragma once

#include "daemon/discovery/runtime_json.h"

/* Reads a config.v2.json. It may read the image's configuration too, and so may block. */
runtime_json_reader docker_labels_read;
