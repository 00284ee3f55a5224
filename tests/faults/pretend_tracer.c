/* SPDX-License-Identifier: MIT */
/*
 * Stands in for the PMU cs_etm, so that a capture's paths run on any machine. An event of
 * PRETENDED_TYPE opens as the kernel's dummy, whose records are real. Its trace is empty.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "os/perf.h"

#define PRETENDED_TYPE (1U << 30)

int __real_upmu_os_perf_open(const union upmu_perf_attr *, struct upmu_place, int);
int __wrap_upmu_os_perf_open(const union upmu_perf_attr *, struct upmu_place, int);
void *__real_mmap64(void *, size_t, int, int, int, off_t);
void *__wrap_mmap64(void *, size_t, int, int, int, off_t);

/* Until a tracer is opened, no mapping is changed. */
static bool is_pretending;

int __wrap_upmu_os_perf_open(const union upmu_perf_attr *attr, struct upmu_place place, int leader)
{
	union upmu_perf_attr dummy = *attr;

	if (attr->attr.type == PRETENDED_TYPE) {
		is_pretending = true;
		dummy.attr.type = PERF_TYPE_SOFTWARE;
		dummy.attr.config = PERF_COUNT_SW_DUMMY;
	}
	return __real_upmu_os_perf_open(&dummy, place, leader);
}

void *__wrap_mmap64(void *at, size_t bytes, int protection, int flags, int fd, off_t offset)
{
	bool is_trace = is_pretending && offset > 0 && (flags & MAP_SHARED);

	return is_trace ? __real_mmap64(at, bytes, protection, MAP_SHARED | MAP_ANONYMOUS, -1, 0)
	                : __real_mmap64(at, bytes, protection, flags, fd, offset);
}
