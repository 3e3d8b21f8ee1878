UNIT_TESTS += \
	tests/unit/perf/test_count \
	tests/unit/perf/test_cpu_events \
	tests/unit/perf/test_cpus \
	tests/unit/perf/test_topology \
	tests/unit/perf/test_engine \
	tests/unit/perf/test_event_syntax \
	tests/unit/perf/test_events \
	tests/unit/perf/test_no_perf_events

tests_unit_perf_test_engine_LDFLAGS = $(WITH_FAKE_KERNEL)

if ENABLE_BPF
UNIT_TESTS += tests/unit/perf/test_estimator tests/unit/perf/test_slot_table
tests_unit_perf_test_slot_table_SOURCES = tests/unit/perf/test_slot_table.c \
	tests/unit/perf/fake_bpf.c tests/unit/perf/fake_bpf.h
tests_unit_perf_test_slot_table_LDFLAGS = $(WITH_FAKE_KERNEL) \
	-Wl,--wrap=charge_loader_done,--wrap=charge_loader_run_on,--wrap=bpf_map_update_elem \
	-Wl,--wrap=charge_loader_watch_resumes \
	-Wl,--wrap=bpf_map_delete_elem,--wrap=bpf_map_lookup_and_delete_elem
endif
