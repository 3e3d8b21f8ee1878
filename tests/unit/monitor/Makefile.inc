UNIT_TESTS += \
	tests/unit/monitor/test_compact \
	tests/unit/monitor/test_derive \
	tests/unit/monitor/test_describe \
	tests/unit/monitor/test_history \
	tests/unit/monitor/test_ledger \
	tests/unit/monitor/test_monitor \
	tests/unit/monitor/test_process \
	tests/unit/monitor/test_scheduler \
	tests/unit/monitor/test_waits

FAKE_MONITOR_FILES = tests/unit/monitor/fake_monitor.c tests/unit/monitor/fake_monitor.h
WITH_FAKE_MONITOR = $(WITH_FAKE_KERNEL) \
	-Wl,--wrap=mounts_discover,--wrap=hotplug_open,--wrap=log_write,--wrap=event_add \
	-Wl,--wrap=event_active,--wrap=ticker_new,--wrap=discovery_new,--wrap=snapshot_batch_new
tests_unit_monitor_test_compact_SOURCES = tests/unit/monitor/test_compact.c $(FAKE_MONITOR_FILES)
tests_unit_monitor_test_compact_LDFLAGS = $(WITH_FAKE_MONITOR)
tests_unit_monitor_test_compact_LDADD = client/libcgperf/libclient.la $(LDADD)
tests_unit_monitor_test_ledger_LDADD = client/libcgperf/libclient.la $(LDADD)
tests_unit_monitor_test_monitor_SOURCES = tests/unit/monitor/test_monitor.c $(FAKE_MONITOR_FILES)
tests_unit_monitor_test_monitor_LDFLAGS = $(WITH_FAKE_MONITOR)
tests_unit_monitor_test_scheduler_SOURCES = tests/unit/monitor/test_scheduler.c \
	$(FAKE_MONITOR_FILES)
tests_unit_monitor_test_scheduler_LDFLAGS = $(WITH_FAKE_MONITOR)

tests_unit_monitor_test_process_SOURCES = tests/unit/monitor/test_process.c \
	tests/unit/monitor/fake_proc.c tests/unit/monitor/fake_proc.h
tests_unit_monitor_test_process_LDFLAGS = $(WITH_FAKE_CLOCK) \
	-Wl,--wrap=process_trees_new,--wrap=getpgid,--wrap=procfs_open,--wrap=procfs_list \
	-Wl,--wrap=procfs_read_children,--wrap=procfs_read_stat_by_pid \
	-Wl,--wrap=procfs_read_memory,--wrap=procfs_read_stat,--wrap=sysinfo \
	-Wl,--wrap=pread,--wrap=pread64,--wrap=__pread_chk,--wrap=__pread64_chk
