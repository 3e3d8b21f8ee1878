UNIT_TESTS += \
	tests/unit/profiler/test_binaries \
	tests/unit/profiler/test_go_table \
	tests/unit/profiler/test_outputs \
	tests/unit/profiler/test_symbols \
	tests/unit/profiler/test_unwind

PROFILER_TEST_LIBS = $(TEST_LIBS) $(LIB_PROFILER) $(PROTO_LIBS) $(UTIL_LIBS)
tests_unit_profiler_test_binaries_LDADD = $(PROFILER_TEST_LIBS)
tests_unit_profiler_test_go_table_LDADD = $(PROFILER_TEST_LIBS)
tests_unit_profiler_test_outputs_LDADD = $(PROFILER_TEST_LIBS)
tests_unit_profiler_test_symbols_LDADD = $(PROFILER_TEST_LIBS)
tests_unit_profiler_test_unwind_LDADD = $(PROFILER_TEST_LIBS)
