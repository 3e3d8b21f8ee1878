EXTRA_DIST += tests/soak

soak: all
	$(MAKE) $(AM_MAKEFLAGS) tests/workload
	$(RUN_BENCH) $(srcdir)/tests/soak/churn.py $(ARGS)
.PHONY: soak
