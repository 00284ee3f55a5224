/* SPDX-License-Identifier: MIT */
/* Watching regions and reading them, where failure fails the test. */
#pragma once

#include <upmu/region.h>

#include "expect.h"

#define MOST_REGION_VALUES 12
#define CALLS at[UPMU_REGION_CALLS]
#define TIME at[UPMU_REGION_TIME]
#define SELF_TIME at[UPMU_REGION_SELF_TIME]
#define OVERHEAD at[UPMU_REGION_OVERHEAD]
#define EVENT(index) at[UPMU_REGION_FIRST_EVENT + (index)]

/* Each test has a process of its own, and so a watcher of its own. */
static struct upmu_regions *regions;
static struct upmu_regions_summary summary = UPMU_INIT(upmu_regions_summary);

struct result {
	struct upmu_region region;
	struct upmu_value at[MOST_REGION_VALUES];
};

static inline void watch(const char *events)
{
	assert_ok(upmu_regions_open(&regions, events, NULL));
}

static inline int snapshot(unsigned flags)
{
	return assert_ok(upmu_regions_read(regions, &summary, flags));
}

static inline struct result result_at(size_t row)
{
	struct result result = {UPMU_INIT(upmu_region), {UPMU_INIT(upmu_value)}};

	assert_ok(upmu_regions_row(regions, row, &result.region));
	assert_ok(upmu_regions_values(regions, row, result.at, MOST_REGION_VALUES));
	return result;
}

static inline struct result result_of(const char *name)
{
	size_t row = 0;

	while (row + 1 < summary.row_count && strcmp(result_at(row).region.name, name) != 0)
		row++;
	assert_string_equal(result_at(row).region.name, name);
	return result_at(row);
}

/* Its count is 0 if there is no such problem. */
static inline struct upmu_region_problem problem_of(enum upmu_region_fault fault, const char *name)
{
	struct upmu_region_problem problem = UPMU_INIT(upmu_region_problem);

	for (size_t i = 0; i < summary.problem_count; i++) {
		assert_ok(upmu_regions_problem(regions, i, &problem));
		assert_true(*problem.what && *problem.why && *problem.fix);
		if (problem.fault == fault && strcmp(problem.region, name) == 0)
			return problem;
	}
	return (struct upmu_region_problem){.what = "", .why = ""};
}

static inline void assert_child_passes(pid_t child)
{
	int status = -1;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}
