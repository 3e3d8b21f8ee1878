client_cgperf_libcommand_a_SOURCES += \
	client/cgperf/why/disk_traffic.c client/cgperf/why/disk_traffic.h \
	client/cgperf/why/past.c client/cgperf/why/past.h \
	client/cgperf/why/report.c client/cgperf/why/report.h \
	client/cgperf/why/report_json.c \
	client/cgperf/why/report_text.c
