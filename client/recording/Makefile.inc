cgperf_SOURCES += \
	client/cli/watch.c \
	client/recording/reader.c client/recording/reader.h
cgperf_LDADD += $(ZLIB_LIBS)
