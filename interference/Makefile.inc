noinst_LTLIBRARIES += interference/libinterference.la

interference_libinterference_la_SOURCES = \
	interference/detector.c interference/detector.h \
	interference/dossier.c interference/dossier.h \
	interference/gauge.c interference/gauge.h \
	interference/incident.c interference/incident.h \
	interference/inquiry.c interference/inquiry.h \
	interference/intake.c interference/intake.h \
	interference/jobs.c interference/jobs.h \
	interference/meter.c interference/meter.h \
	interference/roster.c interference/roster.h \
	interference/track.c interference/track.h \
	interference/verdict.c interference/verdict.h \
	interference/watch.c interference/watch.h
interference_libinterference_la_LIBADD = $(ZLIB_LIBS) -lm
