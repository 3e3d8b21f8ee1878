/* SPDX-License-Identifier: MIT */
/* Joins columns by their devices, and cuts the result to a table of fixed size. */
#include "lib/cgroup/io_table.h"

#include "lib/util/alloc.h"

static struct io_row *find_row(const struct io_table_builder *builder, dev_t device)
{
	for (size_t i = 0; i < builder->n; i++)
		if (builder->rows[i].device == device)
			return &builder->rows[i];
	return NULL;
}

void io_table_builder_add(struct io_table_builder *builder, enum io_column column,
			  const struct block_amounts *amounts, uint64_t unit)
{
	for (size_t i = 0; i < amounts->n; i++) {
		struct io_row *row = find_row(builder, amounts->items[i].device);

		if (!row) {
			builder->rows = xreallocarray(builder->rows, builder->n + 1, sizeof(*row));
			row = &builder->rows[builder->n++];
			*row = (struct io_row){ amounts->items[i].device };
		}
		row->values[column] = amounts->items[i].value * unit;
	}
}

static uint64_t bytes_of(const struct io_row *row)
{
	return row->values[IO_READ_BYTES] + row->values[IO_WRITE_BYTES];
}

static int compare_busiest_first(const void *a, const void *b)
{
	return (bytes_of(a) < bytes_of(b)) - (bytes_of(a) > bytes_of(b));
}

void io_table_builder_take_busiest(struct io_table_builder *builder, struct io_table *ret)
{
	if (builder->n > 1)
		qsort(builder->rows, builder->n, sizeof(*builder->rows), compare_busiest_first);
	for (ret->n = 0; ret->n < min_u64(builder->n, IO_TABLE_MAX_DEVICES); ret->n++)
		ret->rows[ret->n] = builder->rows[ret->n];
	io_table_builder_done(builder);
}

void io_table_builder_take_common(struct io_table_builder *builder, const struct io_table *other,
				  struct io_table *ret)
{
	ret->n = 0;
	for (size_t i = 0; i < other->n; i++) {
		const struct io_row *row = find_row(builder, other->rows[i].device);

		if (row)
			ret->rows[ret->n++] = *row;
	}
	io_table_builder_done(builder);
}

void io_table_builder_done(struct io_table_builder *builder)
{
	free(builder->rows);
	*builder = (struct io_table_builder){};
}
