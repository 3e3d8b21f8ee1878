ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -include config.h -I$(top_builddir) -I$(top_srcdir) -I$(top_srcdir)/client/libcgperf \
	-DSYSCONFDIR='"$(sysconfdir)"' \
	$(BPF_CFLAGS) $(CAP_CFLAGS) $(CGROUP_CFLAGS) $(CMOCKA_CFLAGS) $(CURL_CFLAGS) $(EVENT_CFLAGS) \
	$(DW_CFLAGS) $(INIH_CFLAGS) $(JSON_CFLAGS) $(filter -I%,$(NCURSES_CFLAGS)) \
	$(PROTOBUF_CFLAGS) $(SODIUM_CFLAGS) $(SYSTEMD_CFLAGS) $(ZLIB_CFLAGS) $(ZSTD_CFLAGS)
AM_CFLAGS = $(OUR_CFLAGS)
AM_LDFLAGS = $(OUR_LDFLAGS)
ARFLAGS = cr

# Fills in a template with what is only known when make runs.
SUBSTITUTE = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) -e 's|@VERSION[@]|$(VERSION)|g' \
	-e 's|@sbindir[@]|$(sbindir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' \
	-e 's|@pkgdatadir[@]|$(pkgdatadir)|g' -e 's|@docdir[@]|$(docdir)|g' $< >$@

BUILT_SOURCES =
CLEANFILES = $(BUILT_SOURCES)
EXTRA_DIST = .ci .clang-format .clang-tidy .eslintrc.json .gitignore LICENSE docs scripts \
	setup.cfg tests
# One by one, since a package build works in this folder.
EXTRA_DIST += $(addprefix debian/,cgperfd.conf cgperfd.install cgperfd.postrm cgperfd.prerm \
	changelog control copyright libcgperf-dev.install libcgperf0.install libcgperf0.symbols \
	not-installed rules source/format source/options)
sbin_PROGRAMS =
noinst_LIBRARIES =
noinst_LTLIBRARIES =
check_PROGRAMS =
check_LIBRARIES =
UNIT_TESTS =
dist_doc_DATA = NEWS.md README.md contrib/cpi.py contrib/go/cpi.go

include lib/util/Makefile.inc
include proto/Makefile.inc
include lib/cgroup/Makefile.inc
include lib/perf/Makefile.inc
include lib/procfs/Makefile.inc
include lib/detector/Makefile.inc
include lib/archive/Makefile.inc
include lib/profiler/Makefile.inc
include daemon/Makefile.inc
include client/Makefile.inc
include contrib/Makefile.inc
include docs/Makefile.inc
include man/Makefile.inc
include systemd/Makefile.inc
include tests/Makefile.inc

# Runs clang-tidy on every C file that the compiler builds, here or in a test; use it with -j.
TIDY_FILES = $(SOURCES) $(subst $(srcdir)/,,$(wildcard $(srcdir)/tests/system/*.c))
TIDY_TARGETS = $(addprefix tidy/,$(filter-out %.pb-c.c,$(sort $(filter %.c,$(TIDY_FILES)))))
# The analyser's own limit is 225000, and takes several times as long over uthash's macros.
TIDY_NODES = 30000
# It takes two thirds of the time. ANALYZE="FILE..." limits it to those files.
ANALYZE = %
tidy: $(TIDY_TARGETS)
tidy/%: $(BUILT_SOURCES)
	@clang-tidy --quiet $(if $(filter $(ANALYZE),$*),,--checks='-clang-analyzer-*') \
		$(srcdir)/$* -- -std=gnu11 $(AM_CPPFLAGS) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)
.PHONY: tidy

# Whole folders are distributed, with whatever a build in the source tree has left in them.
dist-hook:
	cd $(distdir) && rm -rf $(check_DATA) $(check_PROGRAMS) $(EXTRA_PROGRAMS) $(TEST_LOGS) \
		$(TEST_LOGS:.log=.trs)
	find $(distdir) \( -name __pycache__ -o -name .deps -o -name .dirstamp -o -name .libs \
		-o -name '*.l[ao]' -o -name '*.o' -o -name '*.skel.h' -o -name '*~' \) \
		-prune -exec rm -r {} +

uninstall-hook:
	for folder in '$(grafanadir)' '$(npddir)' '$(prometheusdir)' '$(pkgdatadir)' '$(docdir)'; do \
		test ! -d "$(DESTDIR)$$folder" || \
			rmdir --ignore-fail-on-non-empty "$(DESTDIR)$$folder" || exit; \
	done
