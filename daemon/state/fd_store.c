/* SPDX-License-Identifier: MIT */
/* Stores each descriptor under a name of its own, since systemd returns them in any order. */
#include "daemon/state/fd_store.h"

#include <systemd/sd-daemon.h>

#include "lib/util/alloc.h"

/* This tells the stored descriptors from the socket unit's. */
#define PREFIX "kept-"

#define BARRIER_TIMEOUT_US 2000000

/* Without FDPOLL=0, systemd would drop the counters, which poll as hung up. */
static int put(const char *name, int fd)
{
	CLEANUP(freep)
	char *message = xasprintf("%s\nFDNAME=" PREFIX "%s",
				  fd < 0 ? "FDSTOREREMOVE=1" : "FDSTORE=1\nFDPOLL=0", name);
	int r = sd_pid_notify_with_fds(0, false, message, &fd, fd >= 0);

	return r > 0 ? 0 : r ?: -ENOTCONN;
}

int fd_store_init(struct handover_store *store, int *ret_other_fd)
{
	CLEANUP(freep) char **names = NULL;
	int n = sd_listen_fds_with_names(true, &names), n_others = 0;

	*store = (struct handover_store){ .fds = xcalloc(n > 0 ? n : 1, sizeof(int)) };
	for (int i = 0; i < n; i++) {
		const char *name = skip_prefix(names[i], PREFIX);

		if (name) {
			strv_add(&store->names, name);
			store->fds[store->n_fds++] = SD_LISTEN_FDS_START + i;
		} else if (n_others++ == 0) {
			*ret_other_fd = SD_LISTEN_FDS_START + i;
		}
		free(names[i]);
	}
	if (store->n_fds > 0 || (getenv("NOTIFY_SOCKET") && !streq(getenv("FDSTORE") ?: "0", "0")))
		store->put = put;
	return n_others;
}

/* systemd ignores a message whose sender it can no longer find. */
void fd_store_done(struct handover_store *store)
{
	if (store->put)
		sd_notify_barrier(false, BARRIER_TIMEOUT_US);
	while (store->n_fds > 0)
		closep(&store->fds[--store->n_fds]);
	free(store->fds);
	strv_done(&store->names);
}
