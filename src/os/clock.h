/* SPDX-License-Identifier: MIT */
/* The time, without a system call wherever the kernel's vDSO allows. */
#pragma once

#include <stdint.h>
#include <time.h>

#define UPMU_NS_PER_SECOND 1000000000ULL

static inline uint64_t upmu_os_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * UPMU_NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t upmu_os_now_ns(void)
{
	return upmu_os_clock_ns(CLOCK_MONOTONIC);
}
