/* SPDX-License-Identifier: MIT */
#pragma once

#include <dirent.h>

#include "lib/util/util.h"

DEFINE_CLEANUP(DIR *, closedir)
