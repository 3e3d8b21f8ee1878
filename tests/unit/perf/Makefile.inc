UNIT_TESTS += \
	tests/unit/perf/test_count \
	tests/unit/perf/test_cpus \
	tests/unit/perf/test_engine \
	tests/unit/perf/test_events

tests_unit_perf_test_engine_LDFLAGS = $(WITH_FAKE_KERNEL)
