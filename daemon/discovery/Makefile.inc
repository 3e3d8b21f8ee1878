daemon_libdaemon_a_SOURCES += \
	daemon/discovery/conventions.c daemon/discovery/conventions.h \
	daemon/discovery/runtime_json.c daemon/discovery/runtime_json.h \
	daemon/discovery/finder.c daemon/discovery/finder.h \
	daemon/discovery/layout.c daemon/discovery/layout.h \
	daemon/discovery/names.c daemon/discovery/names.h \
	daemon/discovery/name_lookup.c daemon/discovery/name_lookup.h
