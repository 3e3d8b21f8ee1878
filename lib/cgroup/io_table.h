/* SPDX-License-Identifier: MIT */
/* Gathers I/O figures by device, which the kernel's files give one kind at a time. */
#pragma once

#include "lib/cgroup/block.h"

#define IO_TABLE_MAX_DEVICES 8

enum io_column {
	IO_READ_BYTES,
	IO_WRITE_BYTES,
	IO_READ_OPS,
	IO_WRITE_OPS,
	IO_COLUMN_COUNT,
};

struct io_row {
	dev_t device;
	uint64_t values[IO_COLUMN_COUNT];
};

struct io_table {
	size_t n;
	struct io_row rows[IO_TABLE_MAX_DEVICES];
};

/* A table of any length, while it is being gathered. Starts out zeroed. */
struct io_table_builder {
	size_t n;
	struct io_row *rows;
};

/* Fills in one column, with each amount multiplied by the unit. */
void io_table_builder_add(struct io_table_builder *builder, enum io_column column,
			  const struct block_amounts *amounts, uint64_t unit);

/* Gives the devices that moved the most bytes, largest first, and empties the builder. */
void io_table_builder_take_busiest(struct io_table_builder *builder, struct io_table *ret);

/* Gives the devices that are in the other table too, and empties the builder. */
void io_table_builder_take_common(struct io_table_builder *builder, const struct io_table *other,
				  struct io_table *ret);

void io_table_builder_done(struct io_table_builder *builder);
