/* SPDX-License-Identifier: MIT */
/* Keeps mappings in a sorted array, and splits those that a new one partly covers. */
#include "lib/profiler/address_space.h"

#include "lib/util/alloc.h"

/* The kernel does not report munmap(), so without a limit the array could grow for ever. */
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

void address_space_map(struct address_space *space, const struct address_space_mapping *mapping)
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
		return;
	if (total > space->n)
		all = xreallocarray(all, total, sizeof(*all));
	memmove(all + first + n, all + past, (space->n - past) * sizeof(*all));
	memcpy(all + first, pieces, n * sizeof(*all));
	*space = (struct address_space){ all, total };
}

struct address_space address_space_copy(const struct address_space *space)
{
	size_t bytes = space->n * sizeof(*space->mappings);

	if (bytes == 0)
		return (struct address_space){};
	return (struct address_space){ memcpy(xmalloc(bytes), space->mappings, bytes), space->n };
}

void address_space_done(struct address_space *space)
{
	free(space->mappings);
	*space = (struct address_space){};
}
