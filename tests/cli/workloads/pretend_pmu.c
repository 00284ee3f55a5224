/* SPDX-License-Identifier: MIT */
/*
 * Preloaded into upmu, this stands in for a core PMU, so that metrics and multiplexing are tested
 * on any machine. A hardware event opens as the kernel's dummy, and once it has run reads a fixed
 * count. $PRETEND_RUNNING_NS says for how much of 3000 ns it held a counter.
 */
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_FDS 1024
#define ARGUMENTS 6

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

long syscall(long number, ...)
{
	long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	union {
		struct perf_event_attr attr;
		char room[256];
	} copy = {0};
	long words[ARGUMENTS];
	uint64_t count = 0;
	va_list arguments;

	va_start(arguments, number);
	for (int i = 0; i < ARGUMENTS; i++)
		words[i] = va_arg(arguments, long);
	va_end(arguments);

	const struct perf_event_attr *attr = (const void *)words[0];
	if (number == SYS_perf_event_open && (count = count_for(attr))) {
		memcpy(&copy, attr, attr->size < sizeof copy ? attr->size : sizeof copy);
		copy.attr.type = PERF_TYPE_SOFTWARE;
		copy.attr.config = PERF_COUNT_SW_DUMMY;
		words[0] = (long)&copy;
	}

	long result = real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
	unsigned fd = (unsigned)words[0];
	if (number == SYS_perf_event_open && result >= 0 && result < MAX_FDS)
		count_of_fd[result] = count;
	if (number == SYS_read && result >= 24 && fd < MAX_FDS && count_of_fd[fd])
		pretend_reading(count_of_fd[fd], (uint64_t *)words[1], result);
	return result;
}
