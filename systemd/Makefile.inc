systemdunitdir = $(systemddir)/systemd/system
sysusersdir = $(systemddir)/sysusers.d

nodist_systemdunit_DATA = systemd/cgperfd.service
dist_systemdunit_DATA = systemd/cgperfd.socket
dist_sysusers_DATA = systemd/sysusers.d/cgperfd.conf

EXTRA_DIST += systemd/cgperfd.service.in
CLEANFILES += systemd/cgperfd.service

systemd/cgperfd.service: systemd/cgperfd.service.in Makefile
	$(SUBSTITUTE)
