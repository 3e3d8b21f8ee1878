client_cgperf_libcommand_a_SOURCES += \
	client/cgperf/recording/anonymize.c client/cgperf/recording/anonymize.h \
	client/cgperf/recording/backfill.c client/cgperf/recording/backfill.h \
	client/cgperf/recording/reader.c client/cgperf/recording/reader.h \
	client/cgperf/recording/writer.c client/cgperf/recording/writer.h
