/* SPDX-License-Identifier: MIT */
/* A recording is lines of JSON: a header, which is any object with this key, and then snapshots. */
#pragma once

/* New fields do not change the version. Only a change that an old reader would misread does. */
#define RECORDING_KEY "cgperf_recording"
#define RECORDING_VERSION 1
