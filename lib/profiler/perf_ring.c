/* SPDX-License-Identifier: MIT */
/* Maps a perf ring buffer, and follows the kernel's head and tail protocol for it. */
#include "lib/profiler/perf_ring.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

/* In a sample, the header, pid and tid come first. */
#define SAMPLE_TIME_OFFSET 16

int perf_ring_init(int cpu, size_t size, struct perf_ring *ret)
{
	/* The buffer belongs to a dummy event of this process, so it outlives any target. */
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = true,
		.exclude_kernel = true,
		.watermark = true,
		.wakeup_watermark = size / 4,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
	};
	CLEANUP(closep)
	int fd = (int)syscall(SYS_perf_event_open, &attr, 0, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	size_t page = getpagesize();
	uint8_t *memory;

	if (fd < 0)
		return last_error();
	memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return errno == EPERM || errno == ENOMEM ? -ENOBUFS : last_error();

	*ret = (struct perf_ring){ TAKE_FD(fd), cpu, (void *)memory, memory + page, size };
	return 0;
}

void perf_ring_done(struct perf_ring *ring)
{
	munmap(ring->control, getpagesize() + ring->size);
	closep(&ring->fd);
}

/* Records are made of aligned 8-byte words, so no word wraps around. */
static const void *word_at(const struct perf_ring *ring, size_t offset)
{
	return ring->data + ((ring->control->data_tail + offset) & (ring->size - 1));
}

uint64_t perf_ring_next_time(const struct perf_ring *ring)
{
	const struct perf_event_header *header = word_at(ring, 0);

	if (__atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) ==
	    ring->control->data_tail)
		return UINT64_MAX;
	if (header->type == PERF_RECORD_SAMPLE)
		return *(const uint64_t *)word_at(ring, SAMPLE_TIME_OFFSET);
	return *(const uint64_t *)word_at(ring, header->size - 2 * sizeof(uint64_t));
}

const struct perf_event_header *perf_ring_peek(const struct perf_ring *ring,
					       uint64_t spare[PERF_RING_MAX_RECORD_BYTES / 8])
{
	const struct perf_event_header *header = word_at(ring, 0);
	size_t to_end = ring->data + ring->size - (const uint8_t *)header;

	if (header->size <= to_end)
		return header;
	memcpy(mempcpy(spare, header, to_end), ring->data, header->size - to_end);
	return (const void *)spare;
}

void perf_ring_advance(struct perf_ring *ring)
{
	const struct perf_event_header *header = word_at(ring, 0);

	__atomic_store_n(&ring->control->data_tail, ring->control->data_tail + header->size,
			 __ATOMIC_RELEASE);
}
