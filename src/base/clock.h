/* SPDX-License-Identifier: MIT */
/* The time, without a system call wherever the kernel's vDSO allows. */
#pragma once

#include <stdint.h>
#include <time.h>

#define UPMU_NS_PER_US UINT64_C(1000)
#define UPMU_NS_PER_MS UINT64_C(1000000)
#define UPMU_NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t upmu_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * UPMU_NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t upmu_now_ns(void)
{
	return upmu_clock_ns(CLOCK_MONOTONIC);
}
