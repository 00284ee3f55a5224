/* SPDX-License-Identifier: MIT */
/* A watched pass through a region, against reading a counter before and after it with PAPI. */
#include <papi.h>
#include <upmu/app.h>
#include <upmu/region.h>

#include "harness.h"

#define ROUNDS 1000
#define PASSES 2000

UPMU_DEFINE_EVENT(requests, "Requests served");

static long long papi_before, papi_after;
static int papi_set = PAPI_NULL;

TIMED(mark_region, PASSES, UPMU_REGION_BEGIN(pass); UPMU_REGION_END(pass))
TIMED(read_papi_twice, 100, PAPI_read(papi_set, &papi_before); PAPI_read(papi_set, &papi_after))

/* The markers must have been counting both events all along. */
static void check_totals(struct upmu_regions *regions)
{
	struct upmu_value values[UPMU_REGION_FIRST_EVENT + 2] = {UPMU_INIT(upmu_value)};
	const struct upmu_value *events = values + UPMU_REGION_FIRST_EVENT;

	UPMU_REGION_BEGIN(pass);
	UPMU_FIRE(requests, 7);
	UPMU_REGION_END(pass);
	REQUIRE(upmu_regions_read(regions, NULL, 0) == 1);
	REQUIRE(upmu_regions_values(regions, 0, values, LENGTH(values)) == LENGTH(values));
	REQUIRE(values[UPMU_REGION_CALLS].count == ROUNDS * PASSES + 1);
	REQUIRE(events[0].quality == UPMU_MEASURED && events[0].count > 0);
	REQUIRE(events[1].quality == UPMU_MEASURED && events[1].count == 7);
}

int main(void)
{
	struct upmu_regions *regions;
	double best[2];

	stay_on_cpu(sched_getcpu());
	REQUIRE(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
	if (PAPI_create_eventset(&papi_set) != PAPI_OK ||
	    PAPI_add_named_event(papi_set, "perf::TASK-CLOCK") != PAPI_OK ||
	    PAPI_start(papi_set) != PAPI_OK) {
		puts("regions: left out, as this PAPI cannot count task-clock on this CPU");
		return 0;
	}
	REQUIRE(upmu_regions_open(&regions, "task-clock,app:requests", NULL) == 0);
	race(ROUNDS, 2, (contestant *const[]){mark_region, read_papi_twice}, best);
	check_totals(regions);
	REQUIRE(papi_after > papi_before);
	report_better("a region, with task-clock and an app: event", "ns", best[0],
	              "two PAPI_read calls", best[1], 10);
	upmu_regions_close(regions);
	return 0;
}
