UNIT_TESTS += \
	tests/unit/util/test_arena \
	tests/unit/util/test_escape \
	tests/unit/util/test_memstream \
	tests/unit/util/test_parse \
	tests/unit/util/test_suggestion

tests_unit_util_test_memstream_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=realloc
