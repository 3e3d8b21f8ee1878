/* SPDX-License-Identifier: MIT */
/*
 * A file in the state folder that holds one message for the next daemon; see proto/state.proto.
 * Worker threads do the I/O. Nothing is synced, since a reboot makes the message useless anyway.
 */
#pragma once

#include "lib/util/arena.h"
#include "lib/util/io_job.h"
#include "proto/state.pb-c.h"

/* Call state_file_init() first. */
struct state_file {
	struct io_job_slot slot;
	const char *folder, *name;	/* borrowed */
	struct state_file_job *waiting; /* the latest save, while an earlier one is under way */
	int error;			/* of the last save that ended */
};

void state_file_init(struct state_file *file, struct event_base *base, const char *folder,
		     const char *name);
void state_file_done(struct state_file *file);

/*
 * Reads the message into the arena, and waits a few seconds for that at most. Returns 0, 1 if it is
 * from another boot, or a negative errno, whose reason is logged unless there simply is no file.
 * If it is to be removed and cannot be, it is not used.
 */
int state_file_load(struct state_file *file, const ProtobufCMessageDescriptor *type, bool removes,
		    struct arena *arena, ProtobufCMessage **ret);

/* Starts to replace the file, or with NULL to remove it. A failure is logged when it is new. */
void state_file_save(struct state_file *file, const ProtobufCMessage *message);

/* Starts a save that has had to wait for an earlier one. */
void state_file_poll(struct state_file *file);

/* Waits a few seconds at most for the saves so far. Returns 0 if the last has worked. */
int state_file_flush(struct state_file *file);
