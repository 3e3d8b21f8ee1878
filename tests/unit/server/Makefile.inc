UNIT_TESTS += \
	tests/unit/server/test_encoder \
	tests/unit/server/test_eviction \
	tests/unit/server/test_follower
