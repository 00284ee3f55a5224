/* SPDX-License-Identifier: MIT */
/* All that a decoder delivered, in a form that does not depend on where its batches ended. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <upmu/trace.h>

#include "trace/recording.h"

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

struct digest {
	uint64_t hashes[128]; /* by trace ID */
	uint64_t counts[UPMU_TRACE_LOSS + 1];
	uint64_t instructions;
	struct upmu_trace_totals totals;
};

static inline uint64_t mixed(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 29;
}

/* Also checks what the header promises of a batch. */
static inline int digest_batch(const struct upmu_trace_batch *batch, void *context)
{
	struct digest *digest = context;
	uint64_t owner = mixed(mixed(batch->buffer, batch->space), (uint64_t)batch->tid);
	uint32_t kinds = 0;

	REQUIRE(batch->count && batch->trace_id >= 0 && batch->trace_id < 128);
	for (size_t i = 0; i < batch->count; i++) {
		const struct upmu_trace_element *element = &batch->elements[i];
		uint64_t *hash = &digest->hashes[batch->trace_id], words[3];

		REQUIRE(element->kind <= UPMU_TRACE_LOSS);
		memcpy(words, element, sizeof words);
		*hash = mixed(mixed(mixed(*hash ^ owner, words[0]), words[1]), words[2]);
		digest->counts[element->kind]++;
		digest->instructions += element->kind == UPMU_TRACE_RANGE ? element->count : 0;
		kinds |= 1U << element->kind;
	}
	REQUIRE((kinds & ~(1U << UPMU_TRACE_RANGE)) == batch->other_kinds);
	return 0;
}

static inline void digest_check_totals(const struct digest *digest)
{
	const struct upmu_trace_totals *totals = &digest->totals;

	REQUIRE(totals->ranges == digest->counts[UPMU_TRACE_RANGE]);
	REQUIRE(totals->instructions == digest->instructions);
	REQUIRE(totals->exceptions == digest->counts[UPMU_TRACE_EXCEPTION]);
	REQUIRE(totals->gaps == digest->counts[UPMU_TRACE_GAP]);
	REQUIRE(totals->skipped_bytes <= totals->stream_bytes);
	REQUIRE(totals->stream_bytes + totals->foreign_bytes <= totals->buffer_bytes);
}

/* With several threads, streams are cut at every sync. */
static inline int digest_recording(struct upmu_trace *trace, unsigned threads, bool by_trace_id,
                                   struct digest *digest)
{
	struct upmu_trace_decoding decoding = {.size = sizeof decoding,
	                                       .on_batch = digest_batch,
	                                       .context = digest,
	                                       .threads = threads,
	                                       .by_trace_id = by_trace_id};

	*digest = (struct digest){.totals.size = sizeof digest->totals};
	trace->job_bytes = 1;

	int result = upmu_trace_decode(trace, &decoding, &digest->totals);
	if (!result)
		digest_check_totals(digest);
	return result;
}

static inline bool digests_agree(const struct digest *first, const struct digest *second)
{
	return memcmp(first, second, sizeof *first) == 0;
}
