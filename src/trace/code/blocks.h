/* SPDX-License-Identifier: MIT */
/*
 * Code as blocks, each from an address to the next waypoint, read once and linked on first use.
 * Following an atom is then one copy and one load. Each thread has its own table.
 */
#pragma once

#include "trace/code/walker.h"

/*
 * A link is a block's offset in the table. With bit 0 set, it needs more work:
 *   UPMU_LINK_LATER   the block is not yet known; above these two bits is the waypoint's reach
 *   UPMU_LINK_GAP     above them is a block that ends at unreadable memory, and may be empty
 */
typedef uint32_t upmu_link;

#define UPMU_LINK_SLOW 1U
#define UPMU_LINK_LATER 1U
#define UPMU_LINK_GAP 3U
#define UPMU_LINK_KIND 3U
/* Only the trace can say. No block is at offset 0. */
#define UPMU_LINK_UNKNOWN UPMU_LINK_GAP

struct upmu_block {
	struct upmu_trace_element range; /* as it is delivered, but never taken */
	upmu_link next[2];               /* for an N atom and an E atom */
};

struct upmu_slot {
	upmu_link link; /* 0 if it is free */
	uint32_t tag;   /* the mode */
};

struct upmu_blocks {
	struct upmu_walker walker;
	char *table;
	size_t used; /* bytes */
	struct upmu_slot *slots;
	size_t slot_mask;
};

/* An address, and the instruction set that runs there. */
struct upmu_place {
	uint64_t address;
	enum upmu_trace_isa isa;
};

int upmu_blocks_init(struct upmu_blocks *blocks, struct upmu_spaces *spaces);
void upmu_blocks_free(struct upmu_blocks *blocks);
void upmu_blocks_clear(struct upmu_blocks *blocks);

/* Makes room for `count` more, if need be by clearing the table. Links last until the next call. */
void upmu_blocks_reserve(struct upmu_blocks *blocks, size_t count);

upmu_link upmu_blocks_add(struct upmu_blocks *blocks, struct upmu_mode mode, uint64_t address);

static inline struct upmu_block *upmu_block_at(const struct upmu_blocks *blocks, upmu_link link)
{
	return (struct upmu_block *)(blocks->table + (link & ~UPMU_LINK_KIND));
}

static inline uint32_t upmu_block_tag(struct upmu_mode mode, uint64_t address)
{
	/* All processes share the kernel's blocks. */
	return (address >> 63 ? UPMU_COMMON_SPACE : mode.space) << 3 | mode.waits << 2 | mode.isa;
}

static inline size_t upmu_block_hash(uint64_t address, uint32_t tag)
{
	return (address + ((uint64_t)tag << 20)) * UINT64_C(0x9e3779b97f4a7c15) >> 40;
}

/* Never UPMU_LINK_LATER. */
static inline upmu_link upmu_blocks_find(struct upmu_blocks *blocks, struct upmu_mode mode,
                                         uint64_t address)
{
	uint32_t tag = upmu_block_tag(mode, address);

	for (size_t index = upmu_block_hash(address, tag);; index++) {
		struct upmu_slot slot = blocks->slots[index & blocks->slot_mask];

		if (UPMU_UNLIKELY(!slot.link))
			return upmu_blocks_add(blocks, mode, address);
		if (UPMU_LIKELY(slot.tag == tag &&
		                upmu_block_at(blocks, slot.link)->range.address == address))
			return slot.link;
	}
}

/* Where an atom leads from a block. Its link must not be UPMU_LINK_UNKNOWN. */
struct upmu_place upmu_block_successor(const struct upmu_blocks *blocks,
                                       const struct upmu_block *block, bool taken);
