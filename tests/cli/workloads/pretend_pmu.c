/* SPDX-License-Identifier: MIT */
/*
 * Linked round upmu's OS layer, this stands in for a core PMU, so that metrics and multiplexing are
 * tested on any machine. A hardware event opens as the kernel's dummy, and once it has run reads a
 * fixed count. $PRETEND_RUNNING_NS says for how much of 3000 ns it held a counter.
 */
#include <stdlib.h>

#include "os/perf.h"

#define MAX_FDS 1024

/* 0 for a descriptor that is not pretended. */
static uint64_t count_of_fd[MAX_FDS];

static uint64_t count_for(const struct perf_event_attr *attr)
{
	static const uint64_t hardware[PERF_COUNT_HW_MAX] = {
		[PERF_COUNT_HW_CPU_CYCLES] = 1000,
		[PERF_COUNT_HW_INSTRUCTIONS] = 2500,
		[PERF_COUNT_HW_CACHE_REFERENCES] = 800,
		[PERF_COUNT_HW_CACHE_MISSES] = 100,
		[PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = 400,
		[PERF_COUNT_HW_BRANCH_MISSES] = 10,
		[PERF_COUNT_HW_BUS_CYCLES] = (UINT64_C(1) << 60) + 1,
		[PERF_COUNT_HW_STALLED_CYCLES_FRONTEND] = 300,
	};
	uint64_t cache = attr->config & 0xff;

	if (attr->type == PERF_TYPE_HARDWARE && attr->config < PERF_COUNT_HW_MAX)
		return hardware[attr->config];
	if (attr->type == PERF_TYPE_HW_CACHE)
		return attr->config >> 16 == PERF_COUNT_HW_CACHE_RESULT_MISS ? 10 * (cache + 1)
		                                                             : 1000;
	return 0;
}

/* Read as a group of one, the count comes after the times. Otherwise it comes before them. */
static void pretend_reading(uint64_t count, uint64_t reading[static 3], long bytes)
{
	const char *running = getenv("PRETEND_RUNNING_NS");

	if (!reading[1])
		return;
	reading[1] = 3000;
	reading[2] = running ? strtoull(running, NULL, 10) : reading[1];
	reading[bytes > 24 ? 3 : 0] = reading[2] ? count : 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(upmu_os_perf_open) __real_upmu_os_perf_open, __wrap_upmu_os_perf_open;
__typeof__(upmu_os_perf_read) __real_upmu_os_perf_read, __wrap_upmu_os_perf_read;

int __wrap_upmu_os_perf_open(const union upmu_perf_attr *attr, struct upmu_place place,
                             int leader_fd)
{
	union upmu_perf_attr copy = *attr;
	uint64_t count = count_for(&attr->attr);

	if (count) {
		copy.attr.type = PERF_TYPE_SOFTWARE;
		copy.attr.config = PERF_COUNT_SW_DUMMY;
	}
	int fd = __real_upmu_os_perf_open(&copy, place, leader_fd);
	if (fd >= 0 && fd < MAX_FDS)
		count_of_fd[fd] = count;
	return fd;
}

ssize_t __wrap_upmu_os_perf_read(int fd, void *buffer, size_t bytes)
{
	ssize_t got = __real_upmu_os_perf_read(fd, buffer, bytes);

	if (got >= 24 && fd < MAX_FDS && count_of_fd[fd])
		pretend_reading(count_of_fd[fd], buffer, got);
	return got;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
