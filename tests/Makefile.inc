# Static and plain, so that it runs in an empty container and takes no page faults of its own.
check_PROGRAMS += tests/workload
tests_workload_SOURCES = tests/workload.c
tests_workload_CFLAGS = $(filter-out -fsanitize=% -fPIE,$(AM_CFLAGS))
tests_workload_LDFLAGS = -all-static

# The daemon, with a detector whose input and output the system tests can reach.
check_PROGRAMS += tests/cgperfd-staged
tests_cgperfd_staged_SOURCES = daemon/main.c tests/system/stage.c
tests_cgperfd_staged_LDADD = daemon/libdaemon.a client/cgperf/libcommand.a $(DAEMON_LIBS) \
	$(COMMAND_LIBS)
tests_cgperfd_staged_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=detector_new,--wrap=detector_begin,--wrap=sd_journal_sendv

check_PROGRAMS += tests/invent-profile
tests_invent_profile_SOURCES = tests/invent_profile.c
tests_invent_profile_LDADD = $(LIB_PROFILER) $(UTIL_LIBS)

include tests/unit/Makefile.inc
include tests/bench/Makefile.inc
include tests/compat/Makefile.inc
include tests/faults/Makefile.inc
include tests/fuzz/Makefile.inc
include tests/soak/Makefile.inc

# All that the system tests run. In two steps, since "all" starts a make of its own, which would
# race with other goals.
test-programs: all
	$(MAKE) $(AM_MAKEFLAGS) $(filter-out $(UNIT_TESTS),$(check_PROGRAMS)) $(check_LIBRARIES)
.PHONY: test-programs
