# Each test is built from the C file of its name.
UNIT_TESTS += \
	tests/unit/test_address \
	tests/unit/test_anonymize \
	tests/unit/test_arena \
	tests/unit/test_config \
	tests/unit/test_count \
	tests/unit/test_cpus \
	tests/unit/test_derive \
	tests/unit/test_encoder \
	tests/unit/test_engine \
	tests/unit/test_escape \
	tests/unit/test_events \
	tests/unit/test_formats \
	tests/unit/test_frame \
	tests/unit/test_history \
	tests/unit/test_http \
	tests/unit/test_json \
	tests/unit/test_json_parse \
	tests/unit/test_layout \
	tests/unit/test_memstream \
	tests/unit/test_mesos \
	tests/unit/test_monitor \
	tests/unit/test_mounts \
	tests/unit/test_names \
	tests/unit/test_names_sources \
	tests/unit/test_pack \
	tests/unit/test_parse \
	tests/unit/test_process \
	tests/unit/test_prometheus \
	tests/unit/test_properties \
	tests/unit/test_recording \
	tests/unit/test_select \
	tests/unit/test_top \
	tests/unit/test_tree \
	tests/unit/test_usage

if HAVE_CMOCKA
TESTS = $(UNIT_TESTS)
check_PROGRAMS += $(UNIT_TESTS)
check_LTLIBRARIES = tests/unit/libsupport.la
else
check-local:
	@echo "The unit tests need cmocka: install libcmocka-dev, and run configure again." >&2
	@exit 1
endif

AM_TESTS_ENVIRONMENT = export CMOCKA_MESSAGE_OUTPUT=stdout;
# A simulated /proc is rewritten thousands of times, which is slow on a disk.
AM_TESTS_ENVIRONMENT += test ! -w /dev/shm || export TMPDIR="$${TMPDIR:-/dev/shm}";

tests_unit_libsupport_la_SOURCES = \
	tests/unit/fake_kernel.c tests/unit/fake_kernel.h \
	tests/unit/printable.h \
	tests/unit/support.c tests/unit/support.h

# For every program that has no LDADD of its own.
LDADD = tests/unit/libsupport.la proto/libjson.la daemon/libdaemon.la $(CMOCKA_LIBS)
tests_workload_LDADD =

WITH_FAKE_CLOCK = $(AM_LDFLAGS) -Wl,--wrap=clock_gettime,--wrap=__clock_gettime64
WITH_FAKE_KERNEL = $(WITH_FAKE_CLOCK) \
	-Wl,--wrap=syscall,--wrap=read,--wrap=__read_chk,--wrap=close \
	-Wl,--wrap=ioctl,--wrap=__ioctl_time64 \
	-Wl,--wrap=cpu_mask_read,--wrap=core_pmus_read,--wrap=loader_init

tests_unit_test_config_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=mounts_discover,--wrap=cpu_mask_read
tests_unit_test_encoder_LDFLAGS = $(WITH_FAKE_CLOCK)
tests_unit_test_engine_LDFLAGS = $(WITH_FAKE_KERNEL)
tests_unit_test_memstream_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=realloc
tests_unit_test_monitor_LDFLAGS = $(WITH_FAKE_KERNEL) \
	-Wl,--wrap=mounts_discover,--wrap=hotplug_open,--wrap=log_write,--wrap=tree_tenant_above
tests_unit_test_tree_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=inotify_add_watch,--wrap=read
tests_unit_test_usage_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=file_read_attribute
tests_unit_test_names_sources_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=document_load
tests_unit_test_http_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=log_write,--wrap=status_fill,--wrap=batch_new
tests_unit_test_properties_LDADD = $(OUTPUT_LIBS) $(LDADD)
tests_unit_test_process_SOURCES = \
	tests/unit/fake_proc.c tests/unit/fake_proc.h tests/unit/test_process.c
tests_unit_test_process_LDFLAGS = $(WITH_FAKE_CLOCK) \
	-Wl,--wrap=forest_new,--wrap=getpgid,--wrap=procfs_open,--wrap=procfs_list \
	-Wl,--wrap=procfs_read_children,--wrap=procfs_read_lineage \
	-Wl,--wrap=procfs_read_memory,--wrap=procfs_read_stat,--wrap=sysinfo \
	-Wl,--wrap=pread,--wrap=pread64,--wrap=__pread_chk,--wrap=__pread64_chk
tests_unit_test_anonymize_LDADD = $(LDADD) $(RECORDING_LIBS)
tests_unit_test_json_parse_LDADD = $(LDADD) $(RECORDING_LIBS)
tests_unit_test_recording_LDADD = $(LDADD) $(RECORDING_LIBS)
AM_TESTS_ENVIRONMENT += export CGPERF_SAMPLES='$(abs_srcdir)/tests/recordings';
tests_unit_test_top_SOURCES = tests/unit/test_top.c $(TOP_MODEL_FILES) $(TOP_SUPPORT_FILES)
tests_unit_test_top_LDADD = $(LDADD) $(RECORDING_LIBS)
