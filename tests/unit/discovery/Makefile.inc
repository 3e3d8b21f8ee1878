UNIT_TESTS += \
	tests/unit/discovery/test_layout \
	tests/unit/discovery/test_names \
	tests/unit/discovery/test_names_sources \
	tests/unit/discovery/test_select

tests_unit_discovery_test_names_sources_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=document_load
