daemon_libdaemon_la_SOURCES += \
	daemon/http/address.h \
	daemon/http/http.c daemon/http/http.h

noinst_LTLIBRARIES += proto/libmesos.la
proto_libmesos_la_SOURCES = proto/mesos.c proto/mesos.h
proto_libmesos_la_LIBADD = $(JSON_LIBS)
daemon_libdaemon_la_LIBADD += proto/libmesos.la
client_lib_libcgperf_la_LIBADD += proto/libmesos.la
