/* SPDX-License-Identifier: MIT */
/* What events add to the start of a program that nobody watches: startup WITHOUT SHARED STATIC */
#include "programs.h"

static char **programs;

static double without(void)
{
	return RUN(programs[0]).wall_ns / 1e6;
}

static double with_shared(void)
{
	return RUN(programs[1]).wall_ns / 1e6;
}

static double with_static(void)
{
	return RUN(programs[2]).wall_ns / 1e6;
}

static void report_added(const char *what, double ours, double plain)
{
	report(what, "ms", ours, "the same without events", plain);
	printf("  %7.2f ms more, at most 0.2 %s\n", ours - plain,
	       ours - plain <= 0.2 ? "met" : "MISSED");
}

int main(int argc, char **argv)
{
	double best[3];

	REQUIRE(argc == 4);
	programs = argv + 1;
	stay_on_cpu(sched_getcpu());
	race(1000, 3, (contestant *const[]){without, with_shared, with_static}, best);
	report_added("start a program with libupmu.so, unwatched", best[1], best[0]);
	report_added("start a program with libupmu.a, unwatched", best[2], best[0]);
	return 0;
}
