# The daemon, with clocks that a system test can shift and a kill that it can schedule. The
# sanitizers call malloc() before they are ready, so these files are not instrumented.
# LeakSanitizer needs frame pointers to see who called malloc().
check_PROGRAMS += tests/cgperfd-faulty
tests_cgperfd_faulty_SOURCES = daemon/main.c \
	tests/faults/clocks.c tests/faults/control.c tests/faults/control.h tests/faults/kill.c
tests_cgperfd_faulty_CFLAGS = $(filter-out -fsanitize=%,$(AM_CFLAGS)) -fno-omit-frame-pointer
tests_cgperfd_faulty_LDFLAGS = $(AM_LDFLAGS) $(PIE_LDFLAGS) $(filter -fsanitize=%,$(AM_CFLAGS))
tests_cgperfd_faulty_LDADD = $(DAEMON_LIBS) -ldl
