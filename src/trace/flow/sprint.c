/* SPDX-License-Identifier: MIT */
/*
 * Nearly all of a trace is atoms and plain addresses. Taken packet by packet, their time goes on
 * branches that the CPU cannot predict: which packet, how many atoms, whether an address follows.
 * So a stretch of them is first laid out flat, a byte for each atom and beside it the block of any
 * address, and then followed in one loop whose only choice is a conditional move.
 */
#include "trace/flow/flow.h"

#define MOST_PACKET_ATOMS 24
#define LONGEST_ADDRESS_BYTES 9
#define HIGH_HALF UINT64_C(0xffffffff00000000)

struct stretch {
	size_t count;
	uint8_t taken[UPMU_SPRINT_ATOMS];
};

/* Eight bits into eight bytes. */
static inline uint64_t spread(uint32_t bits)
{
	uint64_t own = (bits & 0xff) * UINT64_C(0x0101010101010101) & UINT64_C(0x8040201008040201);

	return (own + UINT64_C(0x7f7f7f7f7f7f7f7f)) >> 7 & UINT64_C(0x0101010101010101);
}

static inline upmu_link find(struct upmu_flow *flow, uint64_t address)
{
	return upmu_blocks_find(&flow->blocks, upmu_flow_mode(flow, address),
	                        upmu_unmarked(address));
}

static const uint8_t *lay_out(struct upmu_flow *flow, struct stretch *stretch, const uint8_t *at,
                              const uint8_t *end)
{
	struct upmu_parser *parser = &flow->state->course.parser;
	uint64_t *history = parser->addresses, high = parser->is_32_bit ? 0 : HIGH_HALF;
	size_t count = 0, addresses = 0;

	while (end - at >= LONGEST_ADDRESS_BYTES &&
	       count + MOST_PACKET_ATOMS <= UPMU_SPRINT_ATOMS && addresses < UPMU_SPRINT_ATOMS) {
		uint8_t header = *at;
		uint64_t address;

		if (header >= UPMU_FIRST_ATOM_HEADER) {
			uint32_t pattern = upmu_atom_patterns[header - UPMU_FIRST_ATOM_HEADER];

			for (unsigned i = 0; i < pattern >> 24; i += 8) {
				uint64_t bytes = spread(pattern >> i);

				memcpy(stretch->taken + count + i, &bytes, sizeof bytes);
			}
			count += pattern >> 24;
			at++;
			continue;
		}
		if (header == 0x95 || header == 0x96) {
			address = upmu_short_address(at + 1, header == 0x96, history[0]);
			at += 2 + (at[1] >> 7);
		} else if (header == 0x9a || header == 0x9b) {
			address = (history[0] & high) | upmu_long_address(at + 1, header & 1);
			at += 5;
		} else if (header >= 0x90 && header <= 0x92) {
			address = history[header & 3];
			at++;
		} else if (header == 0x9d || header == 0x9e) {
			address = (upmu_load64(at + 1) & HIGH_HALF) |
			          upmu_long_address(at + 1, header == 0x9e);
			at += 9;
		} else {
			break;
		}
		history[2] = history[1];
		history[1] = history[0];
		history[0] = address;
		flow->targets[count] = find(flow, address);
		addresses++;
	}
	stretch->count = count;
	return at;
}

/* Gives the block for the next atom, or UPMU_LINK_UNKNOWN once that atom has been dealt with. */
static upmu_link resolve(struct upmu_flow *flow, upmu_link link, struct upmu_block *from,
                         bool taken)
{
	if ((link & UPMU_LINK_KIND) == UPMU_LINK_LATER) {
		link = find(flow, upmu_marked(upmu_block_successor(&flow->blocks, from, taken)));
		from->next[taken] = link;
	}
	if (!(link & UPMU_LINK_SLOW))
		return link;
	if (link == UPMU_LINK_UNKNOWN)
		flow->output->totals.lost_branches++;
	else
		upmu_follow_gap(flow, upmu_block_at(&flow->blocks, link));
	return UPMU_LINK_UNKNOWN;
}

static void follow(struct upmu_flow *flow, const struct stretch *stretch)
{
	struct upmu_course *course = &flow->state->course;
	struct upmu_output *output = flow->output;
	upmu_link *targets = flow->targets;
	upmu_link link = course->has_address && !targets[0] ? find(flow, course->address)
	                                                    : UPMU_LINK_UNKNOWN;
	char *table = flow->blocks.table;
	struct upmu_block *block = NULL;
	size_t count = stretch->count, i = 0;

	while (i < count) {
		upmu_output_reserve(output, count - i);

		struct upmu_trace_element *out = output->at;
		uint64_t instructions = 0;
		for (; i < count; i++) {
			upmu_link target = targets[i];

			link = target ? target : link;
			if (UPMU_UNLIKELY(link & UPMU_LINK_SLOW))
				break;
			block = (struct upmu_block *)(table + link);

			uint64_t taken = stretch->taken[i];
			uint64_t rest = upmu_load64(&block->range.count);
			link = block->next[taken];
			memcpy(out, block, 16);
			instructions += (uint32_t)rest;
			rest |= taken << 32;
			memcpy(&out++->count, &rest, 8);
		}
		output->totals.instructions += instructions;
		output->totals.ranges += (uint64_t)(out - output->at);
		output->at = out;
		if (block)
			upmu_course_stray(course, block->range.end);
		if (i < count) {
			link = resolve(flow, link, block, i && stretch->taken[i - 1]);
			block = NULL;
			targets[i] = 0;
			i += link == UPMU_LINK_UNKNOWN;
		}
	}
	if (targets[count])
		upmu_course_go(course, course->parser.addresses[0]);
	else if (link != UPMU_LINK_UNKNOWN && block)
		upmu_course_go(course, upmu_marked(upmu_block_successor(
					       &flow->blocks, block, stretch->taken[count - 1])));
	memset(targets, 0, (count + 1) * sizeof *targets);
}

const uint8_t *upmu_sprint(struct upmu_flow *flow, const uint8_t *at, const uint8_t *end)
{
	struct stretch stretch;

	for (const uint8_t *before = NULL; at != before && !flow->output->result;) {
		before = at;
		upmu_blocks_reserve(&flow->blocks, 2 * UPMU_SPRINT_ATOMS + 2);
		at = lay_out(flow, &stretch, at, end);
		if (at != before)
			follow(flow, &stretch);
	}
	return at;
}
