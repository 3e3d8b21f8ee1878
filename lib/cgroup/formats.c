/* SPDX-License-Identifier: MIT */
/* Extracts single numbers from the text of cgroup and /proc files. */
#include "lib/cgroup/formats.h"

#include <sys/sysmacros.h>

#include "lib/util/alloc.h"
#include "lib/util/parse.h"

static bool ends_word(char c)
{
	return c == ' ' || c == '\n' || c == '\0';
}

/* Returns the start of the word that comes n words later on the line, or the line's end. */
static const char *skip_words(const char *text, int n)
{
	text += strspn(text, " ");
	while (n-- > 0) {
		text += strcspn(text, " \n");
		text += strspn(text, " ");
	}
	return text;
}

static int parse_word(const char *text, uint64_t *ret)
{
	uint64_t value;
	int r;

	r = parse_digits(&text, &value);
	if (r < 0)
		return r;
	if (!ends_word(*text))
		return -EINVAL;

	*ret = value;
	return 0;
}

/* Returns what follows the key on the line that it starts, or NULL. */
static const char *find_line(const char *text, const char *key, size_t length)
{
	for (const char *line = text; line; line = next_line(line))
		if (strncmp(line, key, length) == 0 &&
		    (ends_word(line[length]) || line[length] == ':'))
			return line + length + (line[length] == ':');
	return NULL;
}

/* Parses what follows the prefix in the line's first word that has it. "max" counts as absent. */
static int parse_after(const char *line, const char *prefix, uint64_t *ret)
{
	for (line = skip_words(line, 0); !ends_word(*line); line = skip_words(line, 1)) {
		const char *value = skip_prefix(line, prefix);

		if (value)
			return skip_prefix(value, "max") ? -ENODATA : parse_word(value, ret);
	}
	return -ENODATA;
}

int format_word(const char *text, const char *key, struct block_devices *devices, uint64_t *ret)
{
	uint64_t sum = 0;

	for (; *key; key++) {
		const char *word = skip_words(text, *key - '1');
		const char *rest = skip_prefix(word, "max") ?: skip_prefix(word, "-1");
		uint64_t value = FORMAT_UNLIMITED;
		int r = rest && ends_word(*rest) ? 0 : parse_word(word, &value);

		if (r < 0)
			return r;
		sum += value;
	}
	*ret = sum;
	return 0;
}

/* With cpu.idle set, the kernel shows a weight of 0 or 1, or 3 shares, so that needs no reading. */
int format_weight(const char *text, const char *key, struct block_devices *devices, uint64_t *ret)
{
	uint64_t weight, usual;
	int r = parse_word(text, &weight) ?: parse_word(key, &usual);

	if (r < 0)
		return r;
	if (weight > UINT32_MAX)
		return -ERANGE;
	*ret = max_u64((weight * FORMAT_DEFAULT_WEIGHT + usual / 2) / usual, 1);
	return 0;
}

int format_keyed(const char *text, const char *key, struct block_devices *devices, uint64_t *ret)
{
	uint64_t sum = 0;

	for (char sign = '+'; sign; sign = *key++) {
		size_t length = strcspn(key, "+-");
		const char *rest = find_line(text, key, length);
		uint64_t value;

		int r = rest ? parse_word(skip_words(rest, 0), &value) : -ENODATA;
		if (r < 0)
			return r;
		sum = sign == '+' ? sum + value : saturating_sub(sum, value);
		key += length;
	}
	*ret = sum;
	return 0;
}

int format_pressure(const char *text, const char *key, struct block_devices *devices, uint64_t *ret)
{
	const char *line = find_line(text, key, strlen(key));

	return line ? parse_after(line, "total=", ret) : -ENODATA;
}

/* Reads one device's line. Returns 0, -ENODATA for a line to skip, or another negative errno. */
typedef int line_fn(const char *line, const char *key, struct block_devices *devices,
		    struct block_amount *ret);

/* Sums the lines that have the key. Unless may_be_empty is set, -ENODATA says that none has it. */
static int sum_devices(const char *text, const char *key, line_fn *parse, bool may_be_empty,
		       struct block_devices *devices, uint64_t *ret)
{
	struct block_amounts *amounts = &devices->parsed;
	bool has_key = false;

	amounts->n = 0;
	for (const char *line = text; line; line = next_line(line)) {
		struct block_amount amount;
		int r = parse(line, key, devices, &amount);

		if (r < 0 && r != -ENODATA)
			return r;
		has_key |= r == 0;
		if (r < 0 || amount.value == 0)
			continue;
		if (amounts->n == amounts->capacity) {
			amounts->capacity = 2 * amounts->capacity + 8;
			amounts->items =
				xreallocarray(amounts->items, amounts->capacity, sizeof(amount));
		}
		amounts->items[amounts->n++] = amount;
	}
	if (!has_key && !may_be_empty)
		return -ENODATA;

	*ret = block_sum(devices, amounts->items, amounts->n);
	return 0;
}

static int parse_cgroup_line(const char *line, const char *key, struct block_devices *devices,
			     struct block_amount *ret)
{
	dev_t device;

	if (block_parse_device(&line, &ret->device) < 0)
		return -ENODATA;

	/* Some kernels forget the newline after a device that has no fields. */
	for (line = skip_words(line, 0); block_parse_device(&line, &device) == 0;
	     line = skip_words(line, 0))
		ret->device = device;
	return parse_after(line, key, &ret->value);
}

static int parse_diskstats_line(const char *line, const char *key, struct block_devices *devices,
				struct block_amount *ret)
{
	uint64_t major, minor;
	int r;

	if (parse_word(skip_words(line, 0), &major) < 0 ||
	    parse_word(skip_words(line, 1), &minor) < 0)
		return -ENODATA;
	r = parse_word(skip_words(line, 3 + *key - '1'), &ret->value);
	if (r < 0)
		return r;

	ret->device = makedev(major, minor);
	return ret->value > 0 && block_is_whole(devices, ret->device) ? 0 : -ENODATA;
}

int format_io_stat(const char *text, const char *key, struct block_devices *devices, uint64_t *ret)
{
	return sum_devices(text, key, parse_cgroup_line, true, devices, ret);
}

int format_blkio(const char *text, const char *key, struct block_devices *devices, uint64_t *ret)
{
	return sum_devices(text, key, parse_cgroup_line, false, devices, ret);
}

int format_diskstats(const char *text, const char *key, struct block_devices *devices,
		     uint64_t *ret)
{
	return sum_devices(text, key, parse_diskstats_line, true, devices, ret);
}

int format_loadavg(const char *text, const char *key, struct block_devices *devices, uint64_t *ret)
{
	const char *slash = strchr(text, '/');

	return slash ? parse_word(slash + 1, ret) : -EINVAL;
}
