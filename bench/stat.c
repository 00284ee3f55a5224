/* SPDX-License-Identifier: MIT */
/* upmu stat beside perf stat: stat UPMU */
#include "programs.h"

static const char *upmu;

#define COUNT_TRUE(tool) RUN(tool, "stat", "-e", "task-clock", "true")

static double our_wall(void)
{
	return COUNT_TRUE(upmu).wall_ns / 1e6;
}

static double perf_wall(void)
{
	return COUNT_TRUE("perf").wall_ns / 1e6;
}

/* The difference between a long run and a short one leaves out the start-up. */
static double tick_us(const char *tool)
{
	double few = RUN(tool, "stat", "-a", "-I", "10", "--interval-count", "2").cpu_ns;
	double many = RUN(tool, "stat", "-a", "-I", "10", "--interval-count", "202").cpu_ns;

	return (many - few) / 200 / 1e3;
}

static int ascending(const void *first, const void *second)
{
	return (*(const double *)first > *(const double *)second) -
	       (*(const double *)first < *(const double *)second);
}

int main(int argc, char **argv)
{
	enum {
		PAIRS = 5
	};
	double wall[2], ours[PAIRS], theirs[PAIRS];

	REQUIRE(argc == 2);
	upmu = argv[1];
	race(200, 2, (contestant *const[]){our_wall, perf_wall}, wall);
	report_better("stat -e task-clock true, time", "ms", wall[0], "perf stat", wall[1], 6);
	report_better("stat -e task-clock true, peak memory", "MiB",
	              COUNT_TRUE(upmu).peak_kib / 1024, "perf stat",
	              COUNT_TRUE("perf").peak_kib / 1024, 5);
	if (geteuid() != 0) {
		puts("stat -a -I 10: left out, as it needs root");
		return 0;
	}
	/* The median, because the least of a difference would favour a slow short run. */
	for (int i = 0; i < PAIRS; i++) {
		ours[i] = tick_us(upmu);
		theirs[i] = tick_us("perf");
	}
	qsort(ours, PAIRS, sizeof *ours, ascending);
	qsort(theirs, PAIRS, sizeof *theirs, ascending);
	report_better("stat -a -I 10, CPU a tick", "us", ours[PAIRS / 2], "perf stat",
	              theirs[PAIRS / 2], 2);
	return 0;
}
