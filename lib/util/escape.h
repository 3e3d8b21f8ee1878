/* SPDX-License-Identifier: MIT */
/* Makes names that come from outside safe to print and to send. */
#pragma once

#include <stdio.h>

/*
 * Makes any bytes valid, printable UTF-8: '%', control characters and invalid bytes become %XX,
 * so distinct inputs stay distinct. The caller frees the result.
 */
char *escape(const char *raw);

/* Does the same but keeps '%', so that text that is already escaped comes back unchanged. */
char *escape_leniently(const char *text);

/* Undoes escape() in place, and returns the text. */
char *escape_undo(char *text);

/* Writes printable UTF-8 as the text of an XML element. */
void escape_write_xml(const char *text, FILE *stream);
