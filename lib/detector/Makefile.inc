noinst_LIBRARIES += lib/detector/libdetector.a
lib_detector_libdetector_a_SOURCES = \
	lib/detector/detector.c lib/detector/detector.h \
	lib/detector/dossier.c lib/detector/dossier.h \
	lib/detector/fleet.c lib/detector/fleet.h \
	lib/detector/gauge.c lib/detector/gauge.h \
	lib/detector/incident.c lib/detector/incident.h \
	lib/detector/incident_log.c lib/detector/incident_log.h \
	lib/detector/inquiry.c lib/detector/inquiry.h \
	lib/detector/intake.c lib/detector/intake.h \
	lib/detector/jobs.c lib/detector/jobs.h \
	lib/detector/meter.c lib/detector/meter.h \
	lib/detector/roster.c lib/detector/roster.h \
	lib/detector/summary.c lib/detector/summary.h \
	lib/detector/track.c lib/detector/track.h \
	lib/detector/verdict.c lib/detector/verdict.h \
	lib/detector/watch.c lib/detector/watch.h

LIB_DETECTOR = lib/detector/libdetector.a $(CSV_LIBS) $(ZLIB_LIBS) -lm
