EXTRA_DIST += tests/compat/lists tests/compat/spy.c

check_PROGRAMS += tests/compat/describe
tests_compat_describe_LDADD = $(DAEMON_LIBS)

# Appends what the product has gained to the lists here, and takes nothing out of them.
extend-compat: all
	$(MAKE) $(AM_MAKEFLAGS) tests/compat/describe
	CGPERF_BUILD='$(abs_builddir)' CGPERF_EXTEND_COMPAT=1 PYTHONDONTWRITEBYTECODE=1 \
		/usr/bin/python3 -m pytest -q $(srcdir)/tests/system/test_compat.py
.PHONY: extend-compat
