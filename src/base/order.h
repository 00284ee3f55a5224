/* SPDX-License-Identifier: MIT */
/* Which of two numbers comes first. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* -1, 0 or 1, as qsort wants. A subtraction could overflow. */
#define UPMU_COMPARE(first, second) (((first) > (second)) - ((first) < (second)))

static inline uint64_t upmu_least(uint64_t first, uint64_t second)
{
	return first < second ? first : second;
}

static inline uint64_t upmu_most(uint64_t first, uint64_t second)
{
	return first > second ? first : second;
}

/* For qsort and bsearch, over IDs or over structs that begin with one. */
static inline int upmu_compare_pids(const void *first, const void *second)
{
	return UPMU_COMPARE(*(const pid_t *)first, *(const pid_t *)second);
}
