noinst_LTLIBRARIES += interference/libinterference.la

interference_libinterference_la_SOURCES = \
	interference/census.c interference/census.h \
	interference/detector.c interference/detector.h \
	interference/gauge.c interference/gauge.h \
	interference/incident.c interference/incident.h \
	interference/inquiry.c interference/inquiry.h \
	interference/jobs.c interference/jobs.h \
	interference/meter.c interference/meter.h \
	interference/profile.c interference/profile.h \
	interference/roster.c interference/roster.h \
	interference/track.c interference/track.h \
	interference/verdict.c interference/verdict.h \
	interference/watch.c interference/watch.h
interference_libinterference_la_LIBADD = $(ZLIB_LIBS) -lm
