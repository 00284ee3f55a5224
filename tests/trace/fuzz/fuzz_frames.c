/* SPDX-License-Identifier: MIT */
/* A byte that says how, and then any bytes as frames. Whole or in pieces, they give the same. */
#include "fuzz.h"
#include "trace/frames.h"

static int take(int trace_id, const uint8_t *bytes, size_t count, void *context)
{
	uint64_t *hash = context;

	REQUIRE(trace_id == UPMU_TRACE_BARRIER ? !count : count && trace_id > 0 && trace_id < 0x70);
	*hash = count ? *hash : mixed(*hash, UINT64_MAX);
	for (size_t i = 0; i < count; i++)
		*hash = mixed(*hash, (uint64_t)trace_id << 8 | bytes[i]);
	return 0;
}

static uint64_t split(const uint8_t *bytes, size_t size, bool from_port, size_t piece)
{
	struct upmu_trace_frames_options options = {sizeof options, from_port};
	struct upmu_trace_frames *frames;
	uint64_t hash = 0;

	REQUIRE(upmu_trace_frames_open(&frames, &options) == 0);
	for (size_t at = 0; at < size; at += piece)
		REQUIRE(!upmu_trace_frames_feed(frames, bytes + at, upmu_least(piece, size - at),
		                                take, &hash));
	upmu_trace_frames_close(frames);
	return hash;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	if (size < 2)
		return 0;
	upmu_frames_look_like_port(bytes, size);
	REQUIRE(split(bytes + 1, size - 1, *bytes & 1, size) ==
	        split(bytes + 1, size - 1, *bytes & 1, 1 + *bytes / 2));
	return 0;
}
