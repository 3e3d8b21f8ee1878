man_MANS = man/cgperf.1 man/libcgperf.3 man/cgperfd.conf.5 man/cgperf-http.7 \
	man/cgperf-protocol.7 man/cgperfd.8 man/cgperf-profiled.8
if ENABLE_KUBERNETES
man_MANS += man/cgperf-events.8
else
EXTRA_DIST += man/cgperf-events.8.in
endif
CLEANFILES += $(man_MANS)
EXTRA_DIST += $(man_MANS:=.in)

$(man_MANS): man/%: $(srcdir)/man/%.in Makefile
	$(SUBSTITUTE)
