daemon_libdaemon_la_SOURCES += \
	daemon/monitor/naming.c daemon/monitor/naming.h \
	daemon/runtime/conventions.c daemon/runtime/conventions.h \
	daemon/runtime/documents.c daemon/runtime/documents.h \
	daemon/runtime/finder.c daemon/runtime/finder.h \
	daemon/runtime/layout.c daemon/runtime/layout.h \
	daemon/runtime/names.c daemon/runtime/names.h \
	daemon/runtime/sources.c daemon/runtime/sources.h
daemon_libdaemon_la_LIBADD += $(JSON_LIBS) -lpthread

UNIT_TESTS += tests/unit/test_names tests/unit/test_names_sources
tests_unit_test_names_sources_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=document_load
