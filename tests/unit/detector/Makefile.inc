UNIT_TESTS += \
	tests/unit/detector/test_contention \
	tests/unit/detector/test_detector \
	tests/unit/detector/test_detector_memory \
	tests/unit/detector/test_detector_norms \
	tests/unit/detector/test_detector_stalls \
	tests/unit/detector/test_fleet \
	tests/unit/detector/test_job_norms \
	tests/unit/detector/test_norms_store \
	tests/unit/detector/test_summary

tests_unit_detector_test_detector_SOURCES = tests/unit/detector/test_detector.c \
	tests/unit/detector/fake_host.c tests/unit/detector/fake_host.h
tests_unit_detector_test_detector_memory_SOURCES = tests/unit/detector/test_detector_memory.c \
	tests/unit/detector/fake_host.c tests/unit/detector/fake_host.h
tests_unit_detector_test_detector_memory_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=calloc,--wrap=strdup
tests_unit_detector_test_detector_norms_SOURCES = tests/unit/detector/test_detector_norms.c \
	tests/unit/detector/fake_host.c tests/unit/detector/fake_host.h
tests_unit_detector_test_detector_stalls_SOURCES = tests/unit/detector/test_detector_stalls.c \
	tests/unit/detector/fake_host.c tests/unit/detector/fake_host.h
tests_unit_detector_test_norms_store_LDFLAGS = $(WITH_FAKE_CLOCK) \
	-Wl,--wrap=log_write,--wrap=write,--wrap=fsync,--wrap=renameat
tests_unit_detector_test_summary_LDADD = $(TEST_LIBS) $(COMMAND_LIBS)
