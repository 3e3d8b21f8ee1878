sbin_PROGRAMS += cgperf-profiled
cgperf_profiled_SOURCES = client/cgperf-profiled/main.c
cgperf_profiled_LDADD = $(PROFILED_LIBS)
cgperf_profiled_LDFLAGS = $(AM_LDFLAGS) $(PIE_LDFLAGS)

# All but main(), so that tests can link it.
noinst_LIBRARIES += client/cgperf-profiled/libprofiled.a
client_cgperf_profiled_libprofiled_a_SOURCES = \
	client/cgperf-profiled/profile_request.c client/cgperf-profiled/profile_request.h \
	client/cgperf-profiled/profile_server.c client/cgperf-profiled/profile_server.h \
	client/cgperf-profiled/profile_worker.c client/cgperf-profiled/profile_worker.h

PROFILED_LIBS = client/cgperf-profiled/libprofiled.a $(LIB_LOOKUP) $(LIB_PROFILER) \
	$(SERVICE_LIBS) client/libcgperf/libclient.la
