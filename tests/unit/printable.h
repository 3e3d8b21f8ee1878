/* SPDX-License-Identifier: MIT */
#pragma once

#include <locale.h>
#include <wchar.h>

#include "tests/unit/support.h"

/* Whether the C library takes it for UTF-8, and it has no control character. */
static inline bool is_printable(const char *text)
{
	static bool has_locale;
	const char *end = strchr(text, '\0');
	mbstate_t state = {};
	wchar_t code;

	has_locale = has_locale || setlocale(LC_CTYPE, "C.UTF-8");
	expect(has_locale, "there is no locale C.UTF-8");
	for (size_t length; text < end; text += length) {
		length = mbrtowc(&code, text, end - text, &state);
		if (length > 4 || code < ' ' || (code >= 0x7f && code < 0xa0) || code > 0x10ffff)
			return false;
	}
	return true;
}
