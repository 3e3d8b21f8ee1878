/* SPDX-License-Identifier: MIT */
#include "tests/faults/panel.h"

#include <err.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "lib/util/util.h"

struct panel *panel;

__attribute__((constructor)) static void map_panel(void)
{
	CLEANUP(closep) int fd = open(getenv("FAULT_PANEL") ?: "", O_RDWR | O_CLOEXEC);
	void *memory = mmap(NULL, sizeof(*panel), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		err(125, "cannot map $FAULT_PANEL");
	panel = memory;
}
