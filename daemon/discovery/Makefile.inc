daemon_libdaemon_a_SOURCES += \
	daemon/discovery/conventions.c daemon/discovery/conventions.h \
	daemon/discovery/documents.c daemon/discovery/documents.h \
	daemon/discovery/finder.c daemon/discovery/finder.h \
	daemon/discovery/layout.c daemon/discovery/layout.h \
	daemon/discovery/names.c daemon/discovery/names.h \
	daemon/discovery/sources.c daemon/discovery/sources.h
