# Each test is built from the C file of its name. The folders are named after the code they test.
if HAVE_CMOCKA
TESTS = $(UNIT_TESTS)
check_PROGRAMS += $(UNIT_TESTS)
check_LIBRARIES += tests/unit/libsupport.a
else
check-local:
	@echo "The unit tests need cmocka: install libcmocka-dev, and run configure again." >&2
	@exit 1
endif

AM_TESTS_ENVIRONMENT = export CMOCKA_MESSAGE_OUTPUT=stdout;
AM_TESTS_ENVIRONMENT += export CGPERF_SAMPLES='$(abs_srcdir)/tests/recordings';
# A simulated /proc is rewritten thousands of times, which is slow on a disk.
AM_TESTS_ENVIRONMENT += test ! -w /dev/shm || export TMPDIR="$${TMPDIR:-/dev/shm}";

tests_unit_libsupport_a_SOURCES = \
	tests/unit/fake_kernel.c tests/unit/fake_kernel.h \
	tests/unit/printable.h \
	tests/unit/support.c tests/unit/support.h

TEST_LIBS = tests/unit/libsupport.a $(CMOCKA_LIBS)
# For every program that has no LDADD of its own.
LDADD = $(TEST_LIBS) $(DAEMON_LIBS)
tests_workload_LDADD =

WITH_FAKE_CLOCK = $(AM_LDFLAGS) -Wl,--wrap=clock_gettime,--wrap=__clock_gettime64
WITH_FAKE_KERNEL = $(WITH_FAKE_CLOCK) \
	-Wl,--wrap=syscall,--wrap=read,--wrap=__read_chk,--wrap=close \
	-Wl,--wrap=ioctl,--wrap=__ioctl_time64,--wrap=cpu_busy_read \
	-Wl,--wrap=cpu_mask_read,--wrap=cpu_mask_reread,--wrap=cpu_pmus_read,--wrap=charge_loader_init

include tests/unit/cgperf/Makefile.inc
include tests/unit/cgroup/Makefile.inc
include tests/unit/daemon/Makefile.inc
include tests/unit/detector/Makefile.inc
include tests/unit/discovery/Makefile.inc
include tests/unit/http/Makefile.inc
include tests/unit/monitor/Makefile.inc
include tests/unit/perf/Makefile.inc
include tests/unit/profiler/Makefile.inc
include tests/unit/proto/Makefile.inc
include tests/unit/recording/Makefile.inc
include tests/unit/server/Makefile.inc
include tests/unit/util/Makefile.inc

UNIT_TESTS += tests/unit/test_properties
tests_unit_test_properties_LDADD = $(TEST_LIBS) $(LIB_PROFILER) $(DAEMON_LIBS)
