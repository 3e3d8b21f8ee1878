/* SPDX-License-Identifier: MIT */
#include "daemon/monitor/batch.h"
