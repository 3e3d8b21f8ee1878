noinst_LTLIBRARIES += profiler/output/liboutput.la

profiler_output_liboutput_la_SOURCES = \
	profiler/output/calltree.c profiler/output/calltree.h \
	profiler/output/folded.c \
	profiler/output/formats.h \
	profiler/output/intern.c profiler/output/intern.h \
	profiler/output/load.c profiler/output/load.h profiler/output/loader.h \
	profiler/output/load_folded.c \
	profiler/output/load_pprof.c \
	profiler/output/load_stacks.c \
	profiler/output/output.c profiler/output/output.h \
	profiler/output/pprof.c \
	profiler/output/profile.c profiler/output/profile.h \
	profiler/output/ranking.c profiler/output/ranking.h \
	profiler/output/spelling.c profiler/output/spelling.h \
	profiler/output/stacks.c \
	profiler/output/svg.c
nodist_profiler_output_liboutput_la_SOURCES = \
	profiler/output/pprof.pb-c.c profiler/output/pprof.pb-c.h
profiler_output_liboutput_la_LIBADD = $(PROTOBUF_LIBS) $(ZLIB_LIBS) -lm

OUTPUT_LIBS = profiler/output/liboutput.la common/libcommon.la
cgperf_SOURCES += client/cli/diff.c
cgperf_LDADD += $(OUTPUT_LIBS)

BUILT_SOURCES += $(nodist_profiler_output_liboutput_la_SOURCES) \
	profiler/output/flamegraph.css.inc profiler/output/flamegraph.js.inc
EXTRA_DIST += profiler/output/flamegraph.css profiler/output/flamegraph.js \
	profiler/output/pprof.proto

profiler/output/%.pb-c.c profiler/output/%.pb-c.h: $(srcdir)/profiler/output/%.proto
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<

# Quotes a file as a C string.
profiler/output/flamegraph.%.inc: $(srcdir)/profiler/output/flamegraph.%
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' $< >$@

UNIT_TESTS += tests/unit/test_outputs
tests_unit_test_outputs_LDADD = $(OUTPUT_LIBS) $(LDADD)

check_PROGRAMS += tests/invent-profile
tests_invent_profile_SOURCES = tests/invent_profile.c
tests_invent_profile_LDADD = $(OUTPUT_LIBS)
