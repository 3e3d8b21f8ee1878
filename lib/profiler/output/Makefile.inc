lib_profiler_libprofiler_a_SOURCES += \
	lib/profiler/output/calltree.c lib/profiler/output/calltree.h \
	lib/profiler/output/folded.c \
	lib/profiler/output/formats.h \
	lib/profiler/output/function_name.c lib/profiler/output/function_name.h \
	lib/profiler/output/input.c lib/profiler/output/input.h \
	lib/profiler/output/intern.c lib/profiler/output/intern.h \
	lib/profiler/output/load.c lib/profiler/output/load.h \
	lib/profiler/output/load_pprof.c \
	lib/profiler/output/load_stacks.c \
	lib/profiler/output/name_escape.c lib/profiler/output/name_escape.h \
	lib/profiler/output/output.c lib/profiler/output/output.h \
	lib/profiler/output/pairing.c lib/profiler/output/pairing.h \
	lib/profiler/output/pprof.c \
	lib/profiler/output/profile.c lib/profiler/output/profile.h \
	lib/profiler/output/ranking.c lib/profiler/output/ranking.h \
	lib/profiler/output/stacks.c \
	lib/profiler/output/stacks_line.c lib/profiler/output/stacks_line.h \
	lib/profiler/output/survey.c lib/profiler/output/survey.h \
	lib/profiler/output/svg.c
# This needs zlib, so it stays out of libutil, which libcgperf links.
lib_profiler_libprofiler_a_SOURCES += lib/util/lines.c lib/util/lines.h
nodist_lib_profiler_libprofiler_a_SOURCES = \
	lib/profiler/output/pprof.pb-c.c lib/profiler/output/pprof.pb-c.h

BUILT_SOURCES += $(nodist_lib_profiler_libprofiler_a_SOURCES) \
	lib/profiler/output/flamegraph.css.inc lib/profiler/output/flamegraph.js.inc
EXTRA_DIST += lib/profiler/output/flamegraph.css lib/profiler/output/flamegraph.js \
	lib/profiler/output/pprof.proto

lib/profiler/output/%.pb-c.c lib/profiler/output/%.pb-c.h: $(srcdir)/lib/profiler/output/%.proto
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<

# Quotes a file as a C string.
lib/profiler/output/flamegraph.%.inc: $(srcdir)/lib/profiler/output/flamegraph.%
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' $< >$@
