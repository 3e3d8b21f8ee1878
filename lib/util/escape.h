/* SPDX-License-Identifier: MIT */
/* Makes names that come from outside safe to print and to send. */
#pragma once

#include "lib/util/util.h"

/*
 * Makes any bytes valid, printable UTF-8: '%', control characters and invalid bytes become %XX,
 * so distinct inputs stay distinct. The caller frees the result.
 */
char *escape(const char *raw);

/* Does the same but keeps '%', so that text that is already escaped comes back unchanged. */
char *escape_leniently(const char *text);

/* Checks for %XX. Only upper case counts, which leaves Go's "gopkg.in/yaml%2ev2" as it is. */
bool escape_is_code(const char *text);

/* Undoes escape() in place, and returns the text. */
char *escape_undo(char *text);

/* Writes printable UTF-8 as the text of an XML element. */
void escape_write_xml(const char *text, FILE *stream);
