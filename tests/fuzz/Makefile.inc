# Each target is built from the C file of its name. As a test, it replays its seeds and corpus.
FUZZ_TARGETS = \
	tests/fuzz/binaries \
	tests/fuzz/config \
	tests/fuzz/history \
	tests/fuzz/kernel \
	tests/fuzz/names \
	tests/fuzz/norms \
	tests/fuzz/profiles \
	tests/fuzz/requests \
	tests/fuzz/snapshots
UNIT_TESTS += $(FUZZ_TARGETS)
EXTRA_DIST += tests/fuzz/corpus.tar.gz tests/fuzz/run tests/fuzz/seeds
AM_TESTS_ENVIRONMENT += export CGPERF_SEEDS='$(abs_srcdir)/tests/fuzz/seeds' \
	CGPERF_CORPUS='$(abs_builddir)/tests/fuzz/corpus';

# libFuzzer comes first in a link, and its main() then keeps that of replay.c out.
if HAVE_CMOCKA
check_LIBRARIES += tests/fuzz/libfuzz.a
endif
tests_fuzz_libfuzz_a_SOURCES = tests/fuzz/fuzz.c tests/fuzz/fuzz.h tests/fuzz/replay.c
FUZZ_LIBS = tests/fuzz/libfuzz.a $(LDADD)

tests_fuzz_binaries_LDADD = $(LIB_PROFILER) $(FUZZ_LIBS)
tests_fuzz_binaries_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=fopen,--wrap=fopen64,--wrap=file_read,--wrap=binaries_of_region
tests_fuzz_config_LDADD = $(FUZZ_LIBS)
tests_fuzz_config_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=mounts_discover
tests_fuzz_history_LDADD = tests/fuzz/libfuzz.a $(TEST_LIBS) $(COMMAND_LIBS) $(SERVICE_LIBS)
tests_fuzz_kernel_LDADD = $(FUZZ_LIBS)
tests_fuzz_names_LDADD = $(FUZZ_LIBS)
tests_fuzz_norms_LDADD = $(FUZZ_LIBS)
tests_fuzz_profiles_LDADD = $(LIB_PROFILER) $(FUZZ_LIBS)
tests_fuzz_requests_LDADD = $(FUZZ_LIBS) client/cgperf-profiled/libprofiled.a $(LIB_PROFILER) \
	$(UTIL_LIBS)
tests_fuzz_requests_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=mounts_discover,--wrap=syscall,--wrap=process_trees_new,--wrap=http_address_listen
tests_fuzz_snapshots_LDADD = tests/fuzz/libfuzz.a $(TEST_LIBS) $(COMMAND_LIBS) $(SERVICE_LIBS)

check_DATA = tests/fuzz/corpus
tests/fuzz/corpus: $(srcdir)/tests/fuzz/corpus.tar.gz
	$(AM_V_GEN)rm -rf $@ && $(MKDIR_P) $@ && tar -xzmf $< --no-same-owner -C $@

FUZZ_SECONDS = 600
FUZZ_RUN = $(srcdir)/tests/fuzz/run

# With -j, several targets run at once. fuzz/NAME runs one.
fuzz: $(FUZZ_TARGETS:tests/%=%)
fuzz/%: fuzz-build tests/fuzz/corpus
	@$(FUZZ_RUN) fuzz $* $(FUZZ_SECONDS)

# Replaces the archive by the least of it, and of what has been found since, that covers as much.
fuzz-corpus: fuzz-build tests/fuzz/corpus
	@$(FUZZ_RUN) merge $(notdir $(FUZZ_TARGETS))

# From a copy, since sources that are configured in place cannot be configured a second time.
fuzz-build:
	$(MKDIR_P) build-fuzz
	$(MAKE) distdir distdir=build-fuzz/source
	test -e build-fuzz/Makefile || (cd build-fuzz && source/configure -q --disable-bpf \
		--disable-shared --enable-sanitizers CC=clang CFLAGS='-O1 -g -fsanitize=fuzzer-no-link')
	$(MAKE) -C build-fuzz fuzz-sources
	$(MAKE) -C build-fuzz $(FUZZ_TARGETS) LDFLAGS=-fsanitize=fuzzer
fuzz-sources: $(BUILT_SOURCES)

mostlyclean-local: fuzz-clean
fuzz-clean:
	rm -rf tests/fuzz/corpus
.PHONY: fuzz fuzz-build fuzz-clean fuzz-corpus fuzz-sources
