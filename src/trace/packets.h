/* SPDX-License-Identifier: MIT */
/* ETMv4 and ETE packets, from a stream that comes in pieces. */
#pragma once

#include <stdbool.h>
#include <upmu/trace.h>

#include "trace/bytes.h"

#define UPMU_MAX_PACKET_BYTES 32
#define UPMU_SYNC_BYTES 12
#define UPMU_FIRST_ATOM_HEADER 0xc0

/* What a tracer's registers mean for its stream. */
struct upmu_dialect {
	uint32_t max_speculation;
	uint8_t trace_id;
	uint8_t version; /* as 0x46; ETE is 0x50 and up */
	uint8_t profile;
	uint8_t context_id_bytes;
	uint8_t vmid_bytes;
	uint8_t cycle_bits;
	bool cycles_commit; /* cycle counts also commit elements */
	bool has_q;
	bool has_return_stack;
	bool has_timestamp_markers;
	bool traces_conditions;
	bool traces_data;
	bool traces_loads_or_stores;
	bool waits_are_waypoints;
	bool transactions_speculate;
	bool vmid_is_thread; /* the kernel runs at EL2, and keeps the thread's ID there */
};

/* False if the registers are not those of ETMv4 or ETE. */
bool upmu_dialect_of(const struct upmu_trace_tracer *tracer, struct upmu_dialect *dialect);

static inline bool upmu_is_ete(const struct upmu_dialect *dialect)
{
	return dialect->version >= 0x50;
}

/*
 * Starts zeroed. Two that will read the rest of a stream alike have the same bytes, so it has no
 * padding, and what is unused is 0.
 */
struct upmu_parser {
	/* The last three, newest first. No instruction is at an odd address, so bit 0 marks T32. */
	uint64_t addresses[3];
	uint64_t timestamp;
	uint32_t cycle_threshold;
	uint8_t is_synced;
	uint8_t zeros; /* in a row, while it seeks a sync */
	uint8_t is_32_bit;
	uint8_t held_count; /* the start of a packet whose end is yet to come */
	uint8_t held[UPMU_MAX_PACKET_BYTES];
};

struct upmu_input {
	const uint8_t *at;
	const uint8_t *end;
	uint64_t skipped; /* in search of a sync; a sync's own zeros count until it is complete */
	uint8_t copy[UPMU_MAX_PACKET_BYTES];
};

/* Gives false once the input is used up. The packet ends at `input->at`; it gets no offset. */
bool upmu_parser_next(struct upmu_parser *parser, const struct upmu_dialect *dialect,
                      struct upmu_input *input, struct upmu_trace_packet *packet);

/* The first sync, or NULL. */
const uint8_t *upmu_find_sync(const uint8_t *bytes, size_t count);

/* For each header from UPMU_FIRST_ATOM_HEADER: the count of atoms << 24, and a bit for each E. */
extern const uint32_t upmu_atom_patterns[64];

/* A short address's one or two bytes replace the low bits of the last address. */
static inline uint64_t upmu_short_address(const uint8_t *payload, unsigned is_t32, uint64_t last)
{
	unsigned shift = 2 - is_t32;
	uint64_t mask = payload[0] & 0x80 ? 0x7fff : 0x7f;
	uint64_t bits = ((payload[0] & 0x7fU) | (unsigned)payload[1] << 7) & mask;

	return (last >> shift & ~mask) << shift | bits << shift | is_t32;
}

/* The four bytes that give bits 31 to 0 of a long address. */
static inline uint32_t upmu_long_address(const uint8_t *payload, unsigned is_t32)
{
	uint32_t word = upmu_load32(payload);

	if (is_t32)
		return (word & 0xffffff00) | (word & 0x7f) << 1 | 1;
	return (word & 0xffff0000) | (word & 0x7f00) << 1 | (word & 0x7f) << 2;
}
