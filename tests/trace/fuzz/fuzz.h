/* SPDX-License-Identifier: MIT */
/* What the decoder's four libFuzzer targets share. */
#pragma once

#include "digest.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static inline int touch_packet(const struct upmu_trace_packet *packet, void *context)
{
	uint64_t *hash = context;

	REQUIRE(packet->length && *upmu_trace_packet_name(packet->kind));
	for (size_t i = 0; i < packet->length; i++)
		*hash = mixed(*hash, packet->bytes[i]);
	*hash = mixed(mixed(mixed(*hash, packet->offset), packet->address), packet->value);
	*hash = mixed(mixed(*hash, packet->kind), (uint64_t)packet->count << 32 | packet->cycles);
	return 0;
}

static inline void check_failure(int result)
{
	const struct upmu_error *error = upmu_last_error();

	REQUIRE(result < 0 && error->code == -result && *error->what && *error->why && *error->fix);
}

/* Opening gave `result`. Whatever opens must decode alike in one thread and in two. */
static inline void check_recording(int result, struct upmu_trace *trace)
{
	struct digest alone, together;
	uint64_t hash = 0;
	struct upmu_trace_decoding listing = {.size = sizeof listing, .context = &hash};
	bool is_ours = true;

	if (result) {
		check_failure(result);
		return;
	}
	/* OpenCSD's faults are not ours to find. */
	UPMU_EACH(source, trace->sources)
		is_ours &= source->protocol == UPMU_ETM4;
	if (is_ours && (result = digest_recording(trace, 1, true, &alone))) {
		check_failure(result);
	} else if (is_ours) {
		REQUIRE(digest_recording(trace, 2, false, &together) == 0);
		REQUIRE(digests_agree(&alone, &together));
		REQUIRE(upmu_trace_list_packets(trace, &listing, touch_packet) == 0);
	}
	upmu_trace_close(trace);
}
