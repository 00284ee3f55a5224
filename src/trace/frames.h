/* SPDX-License-Identifier: MIT */
/* The CoreSight formatter's 16-byte frames, which interleave the streams of several tracers. */
#pragma once

#include <stdbool.h>
#include <upmu/trace.h>

#define UPMU_FRAME_BYTES 16
#define UPMU_TRACE_IDS 128

/* Starts zeroed for a capture from memory. */
struct upmu_trace_frames {
	uint8_t partial[UPMU_FRAME_BYTES];
	unsigned partial_count;
	uint32_t recent; /* the last four bytes, the newest on top */
	uint8_t id;
	bool from_port;
	bool seeks_sync;
	bool at_barrier; /* the last split stopped just after one */
};

/* Whether a capture's first bytes hold a frame sync that is no part of a barrier. */
bool upmu_frames_look_like_port(const uint8_t *bytes, size_t count);

struct upmu_frames_sink {
	upmu_trace_bytes_callback *on_bytes;
	void *context;
	int result; /* the first that was not 0 */
};

/* Gives how many bytes it took: all, unless it met a barrier. */
size_t upmu_frames_split(struct upmu_trace_frames *frames, const uint8_t *bytes, size_t count,
                         struct upmu_frames_sink *sink);
