/* SPDX-License-Identifier: MIT */
/* Finds the folders of the runtimes: where distributions put them, and where settings move them. */
#pragma once

#include "daemon/discovery/host_user.h"
#include "lib/util/strv.h"

/* Below containerd's state, this has a bundle, NAMESPACE/NAME, for each task. */
#define RUNTIME_FOLDERS_TASKS "io.containerd.runtime.v2.task"

/* Docker and containers/storage name a folder after the storage driver. This glob has them all. */
#define RUNTIME_FOLDERS_DRIVERS "{overlay,overlay2,fuse-overlayfs,vfs,btrfs,zfs,aufs,devicemapper}"

enum runtime_folder {
	RUNTIME_FOLDER_CONTAINERD_STATE,
	RUNTIME_FOLDER_CONTAINERD_ROOT,
	RUNTIME_FOLDER_DOCKER,	/* its data-root */
	RUNTIME_FOLDER_STORAGE, /* the graphroot and runroot of Podman and CRI-O */
	RUNTIME_FOLDER_NERDCTL,
	RUNTIME_FOLDER_LOG_LINKS,
	RUNTIME_FOLDER_MESOS,
	RUNTIME_FOLDER_COUNT,
};

/* Set the first three fields, which are borrowed, and zero the rest. */
struct runtime_folders {
	const char *host_root;
	const char *mesos_work_dir;   /* below host_root; or NULL */
	const struct host_user *user; /* whose rootless runtimes are meant; NULL for the host's */

	struct strv lists[RUNTIME_FOLDER_COUNT];
	unsigned known; /* a bit for each list */
};

/*
 * Returns the folders of a kind, as this process finds them. They need not exist. The first call
 * for a kind reads the runtime's settings, and so may block.
 */
const struct strv *runtime_folders_get(struct runtime_folders *folders, enum runtime_folder kind);

/* Frees the lists. They are made anew if they are asked for again. */
void runtime_folders_done(struct runtime_folders *folders);
