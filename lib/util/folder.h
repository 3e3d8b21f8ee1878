/* SPDX-License-Identifier: MIT */
/* Lets CLEANUP(closedirp) close a directory stream. */
#pragma once

#include <dirent.h>

#include "lib/util/util.h"

DEFINE_CLEANUP(DIR *, closedir)
