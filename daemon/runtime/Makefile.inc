daemon_libdaemon_la_SOURCES += \
	daemon/monitor/naming.c daemon/monitor/naming.h \
	daemon/runtime/layout.c daemon/runtime/layout.h
