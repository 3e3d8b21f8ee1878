/* SPDX-License-Identifier: MIT */
/* Escapes labels, formats numbers, and keeps track of braces and headers. */
#include "daemon/server/http/exposition.h"

static void put(const struct exposition *writer, const char *text)
{
	fputs_unlocked(text, writer->out);
}

void exposition_prefixed_label(struct exposition *writer, const char *prefix, const char *key,
			       const char *value)
{
	if (!value)
		return;

	put(writer, TAKE(writer->has_labels, true) ? "," : "{");
	put(writer, prefix);
	put(writer, key);
	put(writer, "=\"");
	while (*value) {
		size_t plain = strcspn(value, "\\\"\n");

		fwrite_unlocked(value, 1, plain, writer->out);
		value += plain;
		if (*value) {
			put(writer, (char[]){ '\\', *value == '\n' ? 'n' : *value, '\0' });
			value++;
		}
	}
	put(writer, "\"");
}

void exposition_label(struct exposition *writer, const char *key, const char *value)
{
	exposition_prefixed_label(writer, "", key, value);
}

void exposition_begin_suffixed(struct exposition *writer, const char *suffix)
{
	const char *prefix = writer->prefix ?: "", *name = writer->name;

	if (!TAKE(writer->has_header, true))
		fprintf(writer->out, "# HELP %s%s %s\n# TYPE %s%s %s\n", prefix, name, writer->help,
			prefix, name,
			writer->kind & EXPOSITION_HISTOGRAM ? "histogram" :
			writer->kind & EXPOSITION_COUNTER   ? "counter" :
							      "gauge");
	put(writer, prefix);
	put(writer, name);
	put(writer, suffix);
	exposition_label(writer, "id", writer->id);
}

void exposition_begin(struct exposition *writer)
{
	exposition_begin_suffixed(writer, "");
}

static void end_labels(struct exposition *writer)
{
	put(writer, TAKE(writer->has_labels, false) ? "} " : " ");
}

/* This takes a fraction of the time of printf(). */
const char *exposition_number(uint64_t value, bool in_ns, struct short_text *buffer)
{
	char *text = buffer->text + sizeof(buffer->text) - 1;
	int n_decimals = in_ns ? 9 : 0;

	*text = '\0';
	for (int n = 1; value > 0 || n <= n_decimals + 1; n++, value /= 10) {
		*--text = (char)('0' + value % 10);
		if (n == n_decimals)
			*--text = '.';
	}
	return text;
}

void exposition_end_as(struct exposition *writer, uint64_t value, bool in_ns)
{
	struct short_text buffer;

	end_labels(writer);
	put(writer, exposition_number(value, in_ns, &buffer));
	put(writer, "\n");
}

void exposition_end(struct exposition *writer, uint64_t value)
{
	exposition_end_as(writer, value, writer->kind & EXPOSITION_IN_NS);
}

void exposition_end_double(struct exposition *writer, double value)
{
	end_labels(writer);
	fprintf(writer->out, "%.6g\n", value);
}
