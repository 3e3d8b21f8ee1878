/* SPDX-License-Identifier: MIT */
#include "client/cgperf/recording/reply.h"

#include "proto/frame.h"

int reply_from_snapshot(Cgperf__V1__Snapshot *snapshot, struct cgperf_reply **ret)
{
	Cgperf__V1__Response response = CGPERF__V1__RESPONSE__INIT;
	CLEANUP(freep) uint8_t *frame = NULL;
	size_t size, prefix;

	response.body_case = CGPERF__V1__RESPONSE__BODY_SNAPSHOT;
	response.snapshot = snapshot;
	size = cgperf__v1__response__get_packed_size(&response);
	frame = malloc(VARINT_MAX_BYTES + size);
	if (!frame)
		return -ENOMEM;

	prefix = frame_put_varint(size, frame);
	cgperf__v1__response__pack(&response, frame + prefix);
	return cgperf_reply_from_frame(frame, prefix + size, ret);
}
