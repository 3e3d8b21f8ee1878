client_cgperf_libcommand_a_SOURCES += \
	client/cgperf/common/cli.c client/cgperf/common/cli.h \
	client/cgperf/common/cli_table.c client/cgperf/common/cli_table.h \
	client/cgperf/common/columns.c client/cgperf/common/columns.h \
	client/cgperf/common/footnotes.c client/cgperf/common/footnotes.h \
	client/cgperf/common/human.c client/cgperf/common/human.h \
	client/cgperf/common/incident_stream.c client/cgperf/common/incident_stream.h \
	client/cgperf/common/shares.c client/cgperf/common/shares.h \
	client/cgperf/common/shutdown.c client/cgperf/common/shutdown.h \
	client/cgperf/common/snapshot.h \
	client/cgperf/common/tempfile.c client/cgperf/common/tempfile.h \
	client/cgperf/common/text_layout.c client/cgperf/common/text_layout.h \
	client/cgperf/common/time_option.c client/cgperf/common/time_option.h
