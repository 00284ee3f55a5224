/* SPDX-License-Identifier: MIT */
/* Which A64, A32 and T32 instructions are waypoints, and where the direct branches lead. */
#pragma once

#include <stdbool.h>
#include <upmu/trace.h>

struct upmu_instruction {
	/* From its own address to a direct branch's target, plus 1 if it swaps A32 and T32. */
	int32_t reach;
	uint8_t ending; /* upmu_trace_ending; none unless it is a waypoint */
	uint8_t bytes;
};

static inline bool upmu_is_wide_t32(uint16_t first_half)
{
	return first_half >= 0xe800;
}

/* Every A64 waypoint is in the group of branches and system instructions. */
static inline bool upmu_may_be_a64_waypoint(uint32_t word)
{
	return (word & 0x1c000000) == 0x14000000;
}

static inline bool upmu_is_direct(unsigned ending)
{
	return ending == UPMU_TRACE_END_JUMP || ending == UPMU_TRACE_END_CALL;
}

static inline bool upmu_is_indirect(unsigned ending)
{
	return ending >= UPMU_TRACE_END_INDIRECT_JUMP && ending <= UPMU_TRACE_END_EXCEPTION_RETURN;
}

static inline bool upmu_is_call(unsigned ending)
{
	return ending == UPMU_TRACE_END_CALL || ending == UPMU_TRACE_END_INDIRECT_CALL;
}

/* `word` is the four bytes at `address`. With `waits`, WFI and its kin are waypoints. */
struct upmu_instruction upmu_instruction_of(uint32_t word, uint64_t address,
                                            enum upmu_trace_isa isa, bool waits);
