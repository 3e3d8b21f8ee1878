UNIT_TESTS += \
	tests/unit/util/test_arena \
	tests/unit/util/test_escape \
	tests/unit/util/test_parse \
	tests/unit/util/test_suggestion
