/* SPDX-License-Identifier: MIT */
#include "trace/code/blocks.h"

#include <sys/mman.h>

#include "trace/bytes.h"

/* Pages are touched only as the table fills. Few programs run this many blocks. */
#define MOST_BLOCKS ((size_t)1 << 19)
#define MOST_SLOTS (2 * MOST_BLOCKS)
#define FIRST_SLOTS ((size_t)1 << 12)
#define TABLE_BYTES (MOST_BLOCKS * sizeof(struct upmu_block))
#define ALL_BYTES (TABLE_BYTES + (MOST_SLOTS + MOST_SLOTS / 2) * sizeof(struct upmu_slot))

_Static_assert(sizeof(struct upmu_block) == 32, "two blocks fill a cache line");

int upmu_blocks_init(struct upmu_blocks *blocks, struct upmu_spaces *spaces)
{
	char *memory = mmap(NULL, ALL_BYTES, PROT_READ | PROT_WRITE,
	                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return UPMU_FAIL_MEMORY();
	*blocks = (struct upmu_blocks){
		.walker.spaces = spaces,
		.table = memory,
		.slots = (struct upmu_slot *)(memory + TABLE_BYTES),
	};
	upmu_blocks_clear(blocks);
	return 0;
}

void upmu_blocks_free(struct upmu_blocks *blocks)
{
	if (blocks->table)
		munmap(blocks->table, ALL_BYTES);
}

void upmu_blocks_clear(struct upmu_blocks *blocks)
{
	blocks->walker.size = 0;
	blocks->used = sizeof(struct upmu_block);
	blocks->slot_mask = FIRST_SLOTS - 1;
	memset(blocks->slots, 0, FIRST_SLOTS * sizeof(struct upmu_slot));
}

void upmu_blocks_reserve(struct upmu_blocks *blocks, size_t count)
{
	if (blocks->used + count * sizeof(struct upmu_block) > TABLE_BYTES)
		upmu_blocks_clear(blocks);
}

static void insert(struct upmu_blocks *blocks, struct upmu_slot slot)
{
	size_t index = upmu_block_hash(upmu_block_at(blocks, slot.link)->range.address, slot.tag);

	while (blocks->slots[index & blocks->slot_mask].link)
		index++;
	blocks->slots[index & blocks->slot_mask] = slot;
}

/* The old slots go to the far end of the slots' room, which the new ones never reach. */
static void double_slots(struct upmu_blocks *blocks)
{
	size_t count = blocks->slot_mask + 1;
	struct upmu_slot *slots = blocks->slots, *old = slots + MOST_SLOTS;

	memcpy(old, slots, count * sizeof *old);
	memset(slots, 0, 2 * count * sizeof *slots);
	blocks->slot_mask = 2 * count - 1;
	for (size_t index = 0; index < count; index++)
		if (old[index].link)
			insert(blocks, old[index]);
}

static upmu_link link_when_taken(struct upmu_instruction last)
{
	if (upmu_is_indirect(last.ending))
		return UPMU_LINK_UNKNOWN;
	return (uint32_t)(upmu_is_direct(last.ending) ? last.reach : last.bytes) << 2 |
	       UPMU_LINK_LATER;
}

upmu_link upmu_blocks_add(struct upmu_blocks *blocks, struct upmu_mode mode, uint64_t address)
{
	struct upmu_walk walk = upmu_walk_to_waypoint(&blocks->walker, mode, address, UINT32_MAX);
	upmu_link link = (upmu_link)blocks->used | (walk.last.ending ? 0 : UPMU_LINK_GAP);

	*upmu_block_at(blocks, link) = (struct upmu_block){
		.range = {.address = address,
	                  .end = walk.end,
	                  .count = walk.count,
	                  .flags = walk.last.bytes == 2 ? UPMU_TRACE_SHORT : 0,
	                  .detail = walk.last.ending,
	                  .isa = (uint8_t)mode.isa},
		.next = {(uint32_t)walk.last.bytes << 2 | UPMU_LINK_LATER,
	                 link_when_taken(walk.last)},
	};
	if (2 * (blocks->used / sizeof(struct upmu_block)) > blocks->slot_mask)
		double_slots(blocks);
	blocks->used += sizeof(struct upmu_block);
	insert(blocks, (struct upmu_slot){link, upmu_block_tag(mode, address)});
	return link;
}

struct upmu_place upmu_block_successor(const struct upmu_blocks *blocks,
                                       const struct upmu_block *block, bool taken)
{
	const struct upmu_trace_element *range = &block->range;
	upmu_link link = block->next[taken];

	if ((link & UPMU_LINK_KIND) != UPMU_LINK_LATER) {
		range = &upmu_block_at(blocks, link)->range;
		return (struct upmu_place){range->address, range->isa};
	}

	int32_t reach = (int32_t)link >> 2;
	uint64_t waypoint = range->end - (range->flags & UPMU_TRACE_SHORT ? 2 : 4);
	uint64_t address = waypoint + (uint64_t)(int64_t)(reach & ~1);
	if (range->isa == UPMU_TRACE_A64)
		return (struct upmu_place){address, UPMU_TRACE_A64};
	return (struct upmu_place){
		(uint32_t)address,
		reach & 1 ? UPMU_TRACE_A32 + UPMU_TRACE_T32 - range->isa : range->isa,
	};
}
