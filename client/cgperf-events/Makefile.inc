if ENABLE_KUBERNETES
sbin_PROGRAMS += cgperf-events
endif
cgperf_events_SOURCES = \
	client/cgperf-events/api_server.c client/cgperf-events/api_server.h \
	client/cgperf-events/event_queue.c client/cgperf-events/event_queue.h \
	client/cgperf-events/main.c \
	client/cgperf-events/party.c client/cgperf-events/party.h \
	client/cgperf-events/pod_events.c client/cgperf-events/pod_events.h \
	client/cgperf-events/relay.c client/cgperf-events/relay.h
cgperf_events_LDADD = client/cgperf/libcommand.a $(LIB_DETECTOR) $(SERVICE_LIBS) \
	client/libcgperf/libclient.la $(CURL_LIBS)
cgperf_events_LDFLAGS = $(AM_LDFLAGS) $(PIE_LDFLAGS)
