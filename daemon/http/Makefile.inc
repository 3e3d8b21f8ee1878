daemon_libdaemon_la_SOURCES += \
	daemon/http/address.c daemon/http/address.h \
	daemon/http/body.c daemon/http/body.h \
	daemon/http/health.c daemon/http/health.h \
	daemon/http/http.c daemon/http/http.h \
	daemon/http/pool.c daemon/http/pool.h \
	daemon/http/prometheus.c daemon/http/prometheus.h \
	daemon/http/scraper.c daemon/http/scraper.h
daemon_libdaemon_la_LIBADD += proto/libmesos.la proto/libjson.la $(ZLIB_LIBS)

noinst_LTLIBRARIES += proto/libmesos.la
proto_libmesos_la_SOURCES = proto/mesos.c proto/mesos.h
nodist_proto_libmesos_la_SOURCES = proto/mesos.pb-c.c proto/mesos.pb-c.h
BUILT_SOURCES += proto/mesos.pb-c.c proto/mesos.pb-c.h
EXTRA_DIST += proto/mesos.proto
client_lib_libcgperf_la_LIBADD += proto/libmesos.la

man_MANS += man/cgperf-http.7
httpdocdir = $(docdir)
dist_httpdoc_DATA = docs/mesos.md docs/prometheus.md

prometheusdir = $(pkgdatadir)/prometheus
dist_prometheus_DATA = contrib/prometheus/cgperf.alerts.yml contrib/prometheus/cgperf.rules.yml
EXTRA_DIST += contrib/prometheus/cgperf.test.yml

UNIT_TESTS += \
	tests/unit/test_address \
	tests/unit/test_http \
	tests/unit/test_mesos \
	tests/unit/test_prometheus
tests_unit_test_http_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=log_write,--wrap=status_fill,--wrap=batch_new
