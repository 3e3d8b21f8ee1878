noinst_LTLIBRARIES += profiler/output/liboutput.la

profiler_output_liboutput_la_SOURCES = \
	profiler/output/calltree.c profiler/output/calltree.h \
	profiler/output/folded.c \
	profiler/output/formats.h \
	profiler/output/intern.c profiler/output/intern.h \
	profiler/output/output.c profiler/output/output.h \
	profiler/output/profile.c profiler/output/profile.h \
	profiler/output/ranking.c profiler/output/ranking.h \
	profiler/output/spelling.c profiler/output/spelling.h
profiler_output_liboutput_la_LIBADD = $(PROTOBUF_LIBS) $(ZLIB_LIBS) -lm

OUTPUT_LIBS = profiler/output/liboutput.la common/libcommon.la
cgperf_LDADD += $(OUTPUT_LIBS)
