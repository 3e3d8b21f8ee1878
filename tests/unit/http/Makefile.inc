UNIT_TESTS += \
	tests/unit/http/test_address \
	tests/unit/http/test_http \
	tests/unit/http/test_prometheus

tests_unit_http_test_http_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=log_write,--wrap=monitor_check_health,--wrap=monitor_health \
	-Wl,--wrap=scraper_new,--wrap=scraper_free
