UNIT_TESTS += \
	tests/unit/daemon/test_config

tests_unit_daemon_test_config_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=mounts_discover,--wrap=cpu_mask_read
