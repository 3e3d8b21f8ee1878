noinst_LTLIBRARIES += interference/libfleet.la

interference_libfleet_la_SOURCES = \
	interference/fleet.c interference/fleet.h \
	interference/sentence.c interference/sentence.h
