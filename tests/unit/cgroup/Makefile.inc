UNIT_TESTS += \
	tests/unit/cgroup/test_formats \
	tests/unit/cgroup/test_mounts \
	tests/unit/cgroup/test_tree \
	tests/unit/cgroup/test_usage

tests_unit_cgroup_test_tree_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=inotify_add_watch,--wrap=read
tests_unit_cgroup_test_usage_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=file_read_attribute
