noinst_LIBRARIES += lib/detector/libdetector.a
lib_detector_libdetector_a_SOURCES = \
	lib/detector/alert.c \
	lib/detector/attribution.c lib/detector/attribution.h \
	lib/detector/contention.c lib/detector/contention.h \
	lib/detector/contention_period.c \
	lib/detector/contention_suspects.c \
	lib/detector/cusum.c lib/detector/cusum.h \
	lib/detector/degradation.c \
	lib/detector/detector.c lib/detector/detector.h \
	lib/detector/fleet.c lib/detector/fleet.h \
	lib/detector/growth.c lib/detector/growth.h \
	lib/detector/harm.c lib/detector/harm.h \
	lib/detector/incident.c lib/detector/incident.h \
	lib/detector/incident_log.c lib/detector/incident_log.h \
	lib/detector/ingest.c \
	lib/detector/job_norms.c lib/detector/job_norms.h \
	lib/detector/measure.c lib/detector/measure.h \
	lib/detector/metrics.c lib/detector/metrics.h \
	lib/detector/phases.c lib/detector/phases.h \
	lib/detector/series.c lib/detector/series.h \
	lib/detector/stages.h \
	lib/detector/stalls.c \
	lib/detector/summary.c lib/detector/summary.h \
	lib/detector/thresholds.h \
	lib/detector/traffic.c lib/detector/traffic.h \
	lib/detector/verdict.c \
	lib/detector/workload.h \
	lib/detector/workload_table.c lib/detector/workload_table.h

LIB_DETECTOR = lib/detector/libdetector.a $(CSV_LIBS) $(ZLIB_LIBS) -lm
