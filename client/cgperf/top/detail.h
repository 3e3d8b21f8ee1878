/* SPDX-License-Identifier: MIT */
#pragma once

#include "client/cgperf/top/model.h"
#include "client/cgperf/top/sheet.h"

/* Writes all that is known of a row, and why the rest is not. Sets the sheet's margin. */
void detail_write(struct sheet *sheet, const struct model *model, const struct row *row);
