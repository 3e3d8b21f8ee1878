/* SPDX-License-Identifier: MIT */
/* The loop that follows the daemon's incidents and sends their Events. */
#pragma once

#include "client/cgperf-events/api_server.h"

/* Runs until a termination signal, whether or not the daemon and the API server are there. */
void relay_run(const char *socket, struct api_server *server, bool names_other_namespaces);
