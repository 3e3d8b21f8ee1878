/* SPDX-License-Identifier: MIT */
#include "client/recording/reader.h"

int recording_open(const char *path, struct problem *why, struct recording_reader **ret)
{
	return problem_set(why, -ENOSYS, "this build reads no recordings");
}

void recording_close(struct recording_reader *reader)
{
}

int recording_next(struct recording_reader *reader, struct problem *why, struct cgperf_reply **ret)
{
	return 0;
}
