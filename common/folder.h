/* SPDX-License-Identifier: MIT */
#pragma once

#include <dirent.h>

#include "common/util.h"

DEFINE_CLEANUP(DIR *, closedir)
