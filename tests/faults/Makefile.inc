# The daemon, with memory and clocks that the system tests can spoil. The sanitizers call malloc()
# before they are ready, so the stand-in is not instrumented.
check_PROGRAMS += tests/cgperfd-faulty
tests_cgperfd_faulty_SOURCES = daemon/main.c \
	tests/faults/clocks.c tests/faults/memory.c tests/faults/panel.c tests/faults/panel.h
tests_cgperfd_faulty_CFLAGS = $(filter-out -fsanitize=%,$(AM_CFLAGS)) \
	-fasynchronous-unwind-tables -fno-omit-frame-pointer
tests_cgperfd_faulty_LDFLAGS = $(AM_LDFLAGS) $(PIE_LDFLAGS) $(filter -fsanitize=%,$(AM_CFLAGS))
tests_cgperfd_faulty_LDADD = $(DAEMON_LIBS) -ldl
