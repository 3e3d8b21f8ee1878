UNIT_TESTS += \
	tests/unit/monitor/test_derive \
	tests/unit/monitor/test_history \
	tests/unit/monitor/test_monitor \
	tests/unit/monitor/test_process

tests_unit_monitor_test_monitor_LDFLAGS = $(WITH_FAKE_KERNEL) \
	-Wl,--wrap=mounts_discover,--wrap=hotplug_open,--wrap=log_write,--wrap=tree_tenant_above
tests_unit_monitor_test_process_SOURCES = tests/unit/monitor/test_process.c \
	tests/unit/monitor/fake_proc.c tests/unit/monitor/fake_proc.h
tests_unit_monitor_test_process_LDFLAGS = $(WITH_FAKE_CLOCK) \
	-Wl,--wrap=process_trees_new,--wrap=getpgid,--wrap=procfs_open,--wrap=procfs_list \
	-Wl,--wrap=procfs_read_children,--wrap=procfs_read_lineage \
	-Wl,--wrap=procfs_read_memory,--wrap=procfs_read_stat,--wrap=sysinfo \
	-Wl,--wrap=pread,--wrap=pread64,--wrap=__pread_chk,--wrap=__pread64_chk
