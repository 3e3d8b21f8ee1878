UNIT_TESTS += \
	tests/unit/cgperf/test_charts \
	tests/unit/cgperf/test_estimate \
	tests/unit/cgperf/test_expectations \
	tests/unit/cgperf/test_top \
	tests/unit/cgperf/test_why

tests_unit_cgperf_test_charts_LDADD = $(TEST_LIBS) $(COMMAND_LIBS)
tests_unit_cgperf_test_estimate_LDADD = $(TEST_LIBS) $(COMMAND_LIBS)
tests_unit_cgperf_test_expectations_LDADD = $(TEST_LIBS) $(COMMAND_LIBS)
tests_unit_cgperf_test_top_LDADD = $(TEST_LIBS) $(COMMAND_LIBS)
tests_unit_cgperf_test_why_LDADD = $(TEST_LIBS) $(COMMAND_LIBS)

UNIT_TESTS += tests/unit/cgperf/test_archive tests/unit/cgperf/test_time_option
tests_unit_cgperf_test_archive_LDADD = $(TEST_LIBS) $(COMMAND_LIBS)
tests_unit_cgperf_test_time_option_LDADD = $(TEST_LIBS) $(COMMAND_LIBS)
