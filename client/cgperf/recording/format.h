/* SPDX-License-Identifier: MIT */
#pragma once

/*
 * A recording is lines of JSON: a header, which is any object with this key, and then snapshots.
 * New fields do not change the version; only what an old reader would misread does.
 */
#define RECORDING_KEY "cgperf_recording"
#define RECORDING_VERSION 1
