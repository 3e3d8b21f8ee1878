daemon_libdaemon_a_SOURCES += \
	daemon/server/http/address.c daemon/server/http/address.h \
	daemon/server/http/exposition.c daemon/server/http/exposition.h \
	daemon/server/http/http.c daemon/server/http/http.h \
	daemon/server/http/job_totals.c daemon/server/http/job_totals.h \
	daemon/server/http/prometheus.c daemon/server/http/prometheus.h \
	daemon/server/http/renderer.c daemon/server/http/renderer.h \
	daemon/server/http/scraper.c daemon/server/http/scraper.h
