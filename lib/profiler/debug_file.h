/* SPDX-License-Identifier: MIT */
/* Finds the ELF files that hold the symbols of a stripped binary. */
#pragma once

#include "lib/profiler/elf_image.h"

/*
 * Looks for the separate debug file of the binary at path, by build id and by debug link, only
 * inside the root. Returns a descriptor, or -ENOENT.
 */
MUST_CHECK int debug_file_open(const struct elf_image *image, int root_fd, const char *path);

/*
 * Unpacks the file that Fedora and its relatives embed as .gnu_debugdata (MiniDebugInfo), and
 * subtracts its size from the budget. Returns a descriptor or a negative errno.
 */
MUST_CHECK int debug_file_unpack(const struct elf_image *image, uint64_t *budget_bytes);
