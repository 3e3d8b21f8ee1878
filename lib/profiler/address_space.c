/* SPDX-License-Identifier: MIT */
#include "lib/profiler/address_space.h"

/* The kernel does not say what is unmapped, so there has to be an end. */
#define MAX_MAPPINGS 65536

static size_t first_ending_after(const struct address_space *space, uint64_t address)
{
	size_t low = 0, high = space->n;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (space->mappings[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct address_space_mapping *address_space_find(const struct address_space *space,
						       uint64_t address)
{
	size_t i = first_ending_after(space, address);

	return i < space->n && space->mappings[i].start <= address ? &space->mappings[i] : NULL;
}

int address_space_map(struct address_space *space, const struct address_space_mapping *mapping)
{
	size_t first = first_ending_after(space, mapping->start), past = first, n = 0;
	struct address_space_mapping *all = space->mappings, pieces[3];

	while (past < space->n && all[past].start < mapping->end)
		past++;

	if (first < past && all[first].start < mapping->start) {
		pieces[n] = all[first];
		pieces[n++].end = mapping->start;
	}
	pieces[n++] = *mapping;
	if (first < past && all[past - 1].end > mapping->end) {
		pieces[n] = all[past - 1];
		pieces[n].offset += mapping->end - pieces[n].start;
		pieces[n++].start = mapping->end;
	}

	size_t total = space->n - (past - first) + n;
	if (total > MAX_MAPPINGS)
		return 0;
	if (total > space->n) {
		all = reallocarray(all, total, sizeof(*all));
		if (!all)
			return -ENOMEM;
	}
	memmove(all + first + n, all + past, (space->n - past) * sizeof(*all));
	memcpy(all + first, pieces, n * sizeof(*all));
	*space = (struct address_space){ all, total };
	return 0;
}

int address_space_copy(const struct address_space *space, struct address_space *ret)
{
	struct address_space_mapping *copy = NULL;

	if (space->n > 0) {
		copy = reallocarray(NULL, space->n, sizeof(*copy));
		if (!copy)
			return -ENOMEM;
		memcpy(copy, space->mappings, space->n * sizeof(*copy));
	}
	*ret = (struct address_space){ copy, space->n };
	return 0;
}

void address_space_done(struct address_space *space)
{
	free(space->mappings);
	*space = (struct address_space){};
}
