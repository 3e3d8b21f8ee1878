UNIT_TESTS += \
	tests/unit/cgperf/test_top

tests_unit_cgperf_test_top_LDADD = $(TEST_LIBS) $(COMMAND_LIBS)
