daemon_libdaemon_a_SOURCES += \
	daemon/archive/appender.c daemon/archive/appender.h \
	daemon/archive/archive.c daemon/archive/archive.h \
	daemon/archive/folder.c daemon/archive/folder.h \
	daemon/archive/requests.c daemon/archive/requests.h \
	daemon/archive/seconds.c daemon/archive/seconds.h
