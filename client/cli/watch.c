/* SPDX-License-Identifier: MIT */
#include "client/cli/cli.h"

const struct command command_watch = { "watch", "", "" };
