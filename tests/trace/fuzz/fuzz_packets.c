/* SPDX-License-Identifier: MIT */
/*
 * A byte for the size of the pieces, a tracer's registers, and any bytes as its stream, which are
 * also its code. Small pieces keep the decoder off its fast path, so the two paths are compared.
 */
#include "fuzz.h"

#define REGISTER_BYTES (offsetof(struct upmu_trace_tracer, profile) - sizeof(size_t))
#define HEAD_BYTES (1 + REGISTER_BYTES)

struct outcome {
	uint64_t packets;
	struct digest digest;
};

static void decode(const struct upmu_trace_tracer *tracer, const uint8_t *bytes, size_t size,
                   size_t piece, struct outcome *outcome)
{
	/* The lowest, where QEMU's programs are, and across the ends of both address sizes. */
	const uint64_t places[] = {0, 0x10000, 0x200000, 0x210000, 0xffffff00, ~size};
	struct upmu_trace_packets *packets;
	struct upmu_trace_flow *flow;

	*outcome = (struct outcome){.digest.totals.size = sizeof outcome->digest.totals};
	int result = upmu_trace_flow_open(&flow, tracer, digest_batch, &outcome->digest);
	if (result) {
		check_failure(result);
		return;
	}
	REQUIRE(upmu_trace_packets_open(&packets, tracer) == 0);
	for (size_t i = 0; i < UPMU_LENGTH(places); i++)
		REQUIRE(upmu_trace_flow_map(flow, places[i], bytes, size) == 0);
	for (size_t at = 0; at < size; at += piece) {
		size_t count = upmu_least(piece, size - at);

		REQUIRE(!upmu_trace_packets_feed(packets, bytes + at, count, touch_packet,
		                                 &outcome->packets));
		REQUIRE(!upmu_trace_flow_feed(flow, bytes + at, count));
	}
	REQUIRE(upmu_trace_flow_end(flow, &outcome->digest.totals) == 0);
	digest_check_totals(&outcome->digest);
	upmu_trace_flow_close(flow);
	upmu_trace_packets_close(packets);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct upmu_trace_tracer tracer = UPMU_INIT(upmu_trace_tracer);
	struct outcome whole, in_pieces;

	if (size <= HEAD_BYTES)
		return 0;
	memcpy((char *)&tracer + sizeof tracer.size, bytes + 1, REGISTER_BYTES);
	tracer.profile = (*bytes >> 6) % 3;
	decode(&tracer, bytes + HEAD_BYTES, size - HEAD_BYTES, size, &whole);
	decode(&tracer, bytes + HEAD_BYTES, size - HEAD_BYTES, 1 + *bytes % 64, &in_pieces);
	REQUIRE(whole.packets == in_pieces.packets &&
	        digests_agree(&whole.digest, &in_pieces.digest));
	return 0;
}
