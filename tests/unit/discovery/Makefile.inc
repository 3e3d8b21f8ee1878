UNIT_TESTS += \
	tests/unit/discovery/test_recognition \
	tests/unit/discovery/test_names \
	tests/unit/discovery/test_name_lookup \
	tests/unit/discovery/test_name_schedule \
	tests/unit/discovery/test_selection

tests_unit_discovery_test_name_lookup_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=runtime_json_load,--wrap=inotify_add_watch
