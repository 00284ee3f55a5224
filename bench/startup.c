/* SPDX-License-Identifier: MIT */
/* What events add to the start of a program that nobody watches: startup WITH_EVENTS WITHOUT */
#include "programs.h"

static char **programs;

static double with_events(void)
{
	return RUN(programs[0]).wall_ns / 1e6;
}

static double without(void)
{
	return RUN(programs[1]).wall_ns / 1e6;
}

int main(int argc, char **argv)
{
	double best[2];

	REQUIRE(argc == 3);
	programs = argv + 1;
	stay_on_cpu(sched_getcpu());
	race(1000, 2, (contestant *const[]){with_events, without}, best);
	report("start a program with events, unwatched", "ms", best[0], "the same without",
	       best[1]);
	printf("  %7.2f ms more, at most 0.2 %s\n", best[0] - best[1],
	       best[0] - best[1] <= 0.2 ? "met" : "MISSED");
	return 0;
}
