man_MANS = man/cgperf.1 man/libcgperf.3 man/cgperfd.conf.5 man/cgperf-http.7 \
	man/cgperf-protocol.7 man/cgperfd.8 man/cgperf-profiled.8
CLEANFILES += $(man_MANS)
EXTRA_DIST += $(man_MANS:=.in)

$(man_MANS): man/%: $(srcdir)/man/%.in Makefile
	$(SUBSTITUTE)
