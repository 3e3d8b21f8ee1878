/* SPDX-License-Identifier: MIT */
/* Maps the file through which the test controls the faults. */
#include "tests/faults/control.h"

#include <err.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "lib/util/util.h"

struct fault_control *fault_control;

__attribute__((constructor)) static void map_control(void)
{
	CLEANUP(closep) int fd = open(getenv("FAULT_CONTROL") ?: "", O_RDWR | O_CLOEXEC);
	void *memory =
		mmap(NULL, sizeof(*fault_control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		err(125, "cannot map $FAULT_CONTROL");
	fault_control = memory;
}
