UNIT_TESTS += \
	tests/unit/recording/test_anonymize \
	tests/unit/recording/test_backfill \
	tests/unit/recording/test_recording

tests_unit_recording_test_anonymize_LDADD = $(TEST_LIBS) $(COMMAND_LIBS)
tests_unit_recording_test_backfill_LDADD = $(TEST_LIBS) $(COMMAND_LIBS)
tests_unit_recording_test_backfill_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=event_encode
tests_unit_recording_test_recording_LDADD = $(TEST_LIBS) $(COMMAND_LIBS)
