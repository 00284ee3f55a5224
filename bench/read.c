/* SPDX-License-Identifier: MIT */
/* Reading the calling thread's counters. */
#include <papi.h>

#include "bare.h"

static struct upmu_set *group, *task_clock;
static struct upmu_value values[4] = {UPMU_INIT(upmu_value)};
static uint64_t words[3 + 4];
static long long papi_values[1];
static int bare_leader = -1, papi_set = PAPI_NULL;

TIMED(read_group, 200, upmu_read(group, values, 4, 0))
TIMED(read_bare, 200, REQUIRE(read(bare_leader, words, sizeof words) == sizeof words))
TIMED(read_clock, 2000, upmu_read(task_clock, values, 1, 0))
TIMED(read_papi, 200, PAPI_read(papi_set, papi_values))

static void compare_groups(void)
{
	static const uint64_t configs[] = {PERF_COUNT_SW_TASK_CLOCK, PERF_COUNT_SW_PAGE_FAULTS,
	                                   PERF_COUNT_SW_PAGE_FAULTS_MIN,
	                                   PERF_COUNT_SW_PAGE_FAULTS_MAJ};
	double best[2];

	for (size_t i = 0; i < LENGTH(configs); i++) {
		int fd = open_bare(
			(struct perf_event_attr){.config = configs[i],
		                                 .disabled = i == 0,
		                                 .read_format = PERF_FORMAT_GROUP |
		                                                PERF_FORMAT_TOTAL_TIME_ENABLED |
		                                                PERF_FORMAT_TOTAL_TIME_RUNNING},
			bare_leader);
		bare_leader = i ? bare_leader : fd;
	}
	REQUIRE(ioctl(bare_leader, PERF_EVENT_IOC_ENABLE, 0) == 0);
	REQUIRE(upmu_open(&group, "{task-clock,page-faults,minor-faults,major-faults}:u", NULL) ==
	        0);
	REQUIRE(upmu_start(group) == 0);
	race(1000, 2, (contestant *const[]){read_group, read_bare}, best);
	REQUIRE(values[0].quality == UPMU_MEASURED && values[0].count > 0);
	report_within("read a group of 4", "ns", best[0], "a bare group read", best[1], 1.05);
}

static void compare_clocks(void)
{
	double best[2];

	REQUIRE(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
	if (PAPI_create_eventset(&papi_set) != PAPI_OK ||
	    PAPI_add_named_event(papi_set, "perf::TASK-CLOCK") != PAPI_OK ||
	    PAPI_start(papi_set) != PAPI_OK) {
		puts("read task-clock: left out, as this PAPI cannot count it on this CPU");
		return;
	}
	REQUIRE(upmu_open(&task_clock, "task-clock", NULL) == 0 && upmu_start(task_clock) == 0);
	race(1000, 2, (contestant *const[]){read_clock, read_papi}, best);
	REQUIRE(values[0].quality == UPMU_MEASURED && values[0].count > 0 && papi_values[0] > 0);
	report_better("read the thread's task-clock", "ns", best[0], "PAPI_read", best[1], 20);
}

int main(void)
{
	stay_on_cpu(sched_getcpu());
	compare_groups();
	compare_clocks();
	return 0;
}
