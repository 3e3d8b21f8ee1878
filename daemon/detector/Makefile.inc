daemon_libdaemon_a_SOURCES += \
	daemon/detector/detection.c daemon/detector/detection.h \
	daemon/detector/fleet_file.c daemon/detector/fleet_file.h \
	daemon/detector/norms_store.c daemon/detector/norms_store.h
