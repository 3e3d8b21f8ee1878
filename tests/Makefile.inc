# Static and plain, so that it runs in an empty container and takes no page faults of its own.
check_PROGRAMS += tests/workload
tests_workload_SOURCES = tests/workload.c
tests_workload_CFLAGS = $(filter-out -fsanitize=% -fPIE,$(AM_CFLAGS))
tests_workload_LDFLAGS = -all-static

include tests/unit/Makefile.inc
include tests/bench/Makefile.inc
include tests/compat/Makefile.inc
include tests/faults/Makefile.inc
include tests/fuzz/Makefile.inc
include tests/soak/Makefile.inc

# All that the system tests run. In two steps, since "all" starts a make of its own, which would
# race with other goals.
test-programs: all
	$(MAKE) $(AM_MAKEFLAGS) $(filter-out $(UNIT_TESTS),$(check_PROGRAMS)) $(check_LTLIBRARIES)
.PHONY: test-programs
