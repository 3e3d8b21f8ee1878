noinst_LTLIBRARIES += kernel/libprocess.la

kernel_libprocess_la_SOURCES = \
	kernel/process/census.c kernel/process/census.h \
	kernel/process/forest.c kernel/process/forest.h \
	kernel/process/procfs.c kernel/process/procfs.h \
	kernel/process/walk.c kernel/process/walk.h

daemon_libdaemon_la_SOURCES += daemon/monitor/processes.c daemon/monitor/processes.h
daemon_libdaemon_la_LIBADD += kernel/libprocess.la

UNIT_TESTS += tests/unit/test_process
tests_unit_test_process_LDFLAGS = $(WITH_FAKE_CLOCK) \
	-Wl,--wrap=forest_new,--wrap=getpgid,--wrap=procfs_open,--wrap=procfs_list \
	-Wl,--wrap=procfs_read_children,--wrap=procfs_read_lineage \
	-Wl,--wrap=procfs_read_memory,--wrap=procfs_read_stat \
	-Wl,--wrap=pread,--wrap=pread64,--wrap=__pread_chk,--wrap=__pread64_chk

include contrib/completions/Makefile.inc
