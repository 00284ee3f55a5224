/* SPDX-License-Identifier: MIT */
/* Attaching to ten times the threads. */
#include <malloc.h>

#include "crowd.h"

static pid_t crowds[2];
static double heap_kib[2];

static double heap_in_use(void)
{
	struct mallinfo2 heap = mallinfo2();

	return (double)(heap.uordblks + heap.hblkhd) / 1024;
}

/* Open, start and one read. */
static double attach_ms(int which)
{
	struct upmu_options options = UPMU_INIT(upmu_options);
	struct upmu_value value = UPMU_INIT(upmu_value);
	struct upmu_set *set = NULL;

	options.target = UPMU_TARGET_PROCESSES;
	options.flags = UPMU_OPEN_STRICT;
	options.pids = &crowds[which];
	options.pid_count = 1;
	double heap = heap_in_use(), began = now_ns(CLOCK_MONOTONIC);
	REQUIRE(upmu_open(&set, "page-faults", &options) == 0);
	REQUIRE(upmu_start(set) == 0 && upmu_read(set, &value, 1, 0) == 1);
	double elapsed = now_ns(CLOCK_MONOTONIC) - began;
	heap_kib[which] = heap_in_use() - heap;
	REQUIRE(upmu_read_parts(set, NULL, 0, 0) == (which ? 10000 : 1000));
	upmu_close(set);
	return elapsed / 1e6;
}

/* Ten in a row, so that both sizes run for as long and meet as many interruptions. */
static double attach_to_few(void)
{
	double total = 0;

	for (int i = 0; i < 10; i++)
		total += attach_ms(0);
	return total / 10;
}

static double attach_to_many(void)
{
	return attach_ms(1);
}

int main(void)
{
	double best[2];

	crowds[0] = crowd_start(1000, 0);
	crowds[1] = crowd_start(10000, 0);
	race(15, 2, (contestant *const[]){attach_to_few, attach_to_many}, best);
	report_within("attach to 10,000 threads, time", "ms", best[1], "to 1,000", best[0], 12);
	report_within("attach to 10,000 threads, memory", "KiB", heap_kib[1], "to 1,000",
	              heap_kib[0], 12);
	for (size_t i = 0; i < LENGTH(crowds); i++)
		crowd_end(crowds[i]);
	return 0;
}
