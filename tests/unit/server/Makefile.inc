UNIT_TESTS += \
	tests/unit/server/test_encoder \
	tests/unit/server/test_follower

tests_unit_server_test_encoder_LDFLAGS = $(WITH_FAKE_CLOCK)
