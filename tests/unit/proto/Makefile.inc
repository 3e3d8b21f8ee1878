UNIT_TESTS += \
	tests/unit/proto/test_frame \
	tests/unit/proto/test_json \
	tests/unit/proto/test_json_parse \
	tests/unit/proto/test_mesos \
	tests/unit/proto/test_no_memory \
	tests/unit/proto/test_pack

tests_unit_proto_test_json_parse_LDADD = $(TEST_LIBS) $(COMMAND_LIBS)
tests_unit_proto_test_no_memory_LDADD = $(TEST_LIBS) $(COMMAND_LIBS)
tests_unit_proto_test_no_memory_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=malloc,--wrap=realloc,--wrap=reallocarray,--wrap=strdup
