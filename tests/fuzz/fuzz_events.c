/* SPDX-License-Identifier: MIT */
/* libFuzzer's target: any bytes as an event list, parsed and resolved against a small machine. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <upmu/upmu.h>

#include "tree.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

static void check_error(int result, size_t length)
{
	const struct upmu_error *error = upmu_last_error();

	REQUIRE(result == -EINVAL || result == -ENOENT || result == -ERANGE || result == -E2BIG);
	REQUIRE(error->code == -result && *error->what && *error->why && *error->fix);
	REQUIRE(error->column >= 1 && (size_t)error->column <= length + 1);
}

static void check_event(const struct upmu_plan *plan, size_t index)
{
	struct upmu_alternative way = UPMU_INIT(upmu_alternative);
	struct upmu_counter counter = UPMU_INIT(upmu_counter);
	size_t rank = 0;

	do {
		REQUIRE(upmu_plan_alternative(plan, index, rank, &way) == 0 && *way.event);
		REQUIRE(way.quality == UPMU_UNAVAILABLE ? *way.why && *way.fix
		                                        : way.counter_count && *way.source);
		for (size_t i = 0; i < way.counter_count; i++)
			REQUIRE(upmu_plan_counter(plan, index, rank, i, &counter) == 0 &&
			        *counter.pmu && counter.cpu_count <= 4);
	} while (++rank < way.alternative_count);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static struct upmu_options options = UPMU_INIT(upmu_options);
	char *list = strndup((const char *)bytes, size);
	struct upmu_plan *plan;

	REQUIRE(list);
	if (!options.machine) {
		tree_write_server();
		REQUIRE(upmu_machine_open(&options.machine, tree_root()) == 0);
	}
	options.target = size % 2 ? UPMU_TARGET_SELF : UPMU_TARGET_MACHINE;
	int result = upmu_plan_open(&plan, list, &options);
	if (result < 0)
		check_error(result, strlen(list));
	/* The plan must not need it. */
	free(list);
	if (result < 0)
		return 0;
	REQUIRE(upmu_plan_event_count(plan) >= 1 && upmu_plan_event_count(plan) <= UPMU_MAX_EVENTS);
	for (size_t i = 0; i < upmu_plan_event_count(plan); i++)
		check_event(plan, i);
	upmu_plan_close(plan);
	return 0;
}
