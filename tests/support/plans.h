/* SPDX-License-Identifier: MIT */
/* Resolving names under a root, and checking what they would open. */
#pragma once

#include "expect.h"

static inline void use_root(const char *root)
{
	assert_int_equal(setenv("UPMU_ROOT", root, 1), 0);
}

static inline struct upmu_plan *open_plan(const char *events, const struct upmu_options *options)
{
	struct upmu_plan *plan = NULL;

	assert_ok(upmu_plan_open(&plan, events, options));
	return plan;
}

/* Gives upmu_plan_open's result, and keeps no plan. */
static inline int try_plan(const char *events, const struct upmu_options *options)
{
	struct upmu_plan *plan = NULL;
	int result = upmu_plan_open(&plan, events, options);

	assert_true((result == 0) == (plan != NULL));
	upmu_plan_close(plan);
	return result;
}

static inline struct upmu_alternative best_of(const struct upmu_plan *plan, size_t index)
{
	struct upmu_alternative best = UPMU_INIT(upmu_alternative);

	assert_ok(upmu_plan_alternative(plan, index, 0, &best));
	return best;
}

static inline struct upmu_counter counter_of(const struct upmu_plan *plan, size_t index,
                                             size_t which)
{
	struct upmu_counter counter = UPMU_INIT(upmu_counter);

	assert_ok(upmu_plan_counter(plan, index, 0, which, &counter));
	return counter;
}

static inline void print_cpus(FILE *text, const int *cpus, size_t count)
{
	for (size_t first = 0, last = 0; first < count; first = ++last) {
		while (last + 1 < count && cpus[last + 1] == cpus[last] + 1)
			last++;
		fprintf(text, "%s%d", first ? "," : " @", cpus[first]);
		if (last > first)
			fprintf(text, "-%d", cpus[last]);
	}
}

static inline void print_counter(FILE *text, struct upmu_counter counter)
{
	const uint64_t words[] = {counter.config, counter.config1, counter.config2,
	                          counter.config3};
	size_t shown = LENGTH(words);

	while (shown > 1 && !words[shown - 1])
		shown--;
	fprintf(text, "%s(%lld)", counter.pmu, (long long)counter.type);
	for (size_t i = 0; i < shown; i++)
		fprintf(text, "%c%llx", i ? ':' : ' ', (unsigned long long)words[i]);
	print_cpus(text, counter.cpus, counter.cpu_count);
}

/*
 * A list's best counters as text: "pmu(type) config:config1 @cpus", in hexadecimal, with " + "
 * between counters and "; " between events. Or the error. It lasts until the next call.
 */
static inline const char *plan_text(const char *events, const struct upmu_options *options)
{
	static char buffer[4096];
	struct upmu_plan *plan;

	if (upmu_plan_open(&plan, events, options) < 0)
		return upmu_last_error()->text;
	FILE *text = fmemopen(buffer, sizeof buffer, "w");
	assert_non_null(text);
	for (size_t event = 0; event < upmu_plan_event_count(plan); event++) {
		fputs(event ? "; " : "", text);
		if (!best_of(plan, event).counter_count)
			fputs("none", text);
		for (size_t i = 0; i < best_of(plan, event).counter_count; i++) {
			fputs(i ? " + " : "", text);
			print_counter(text, counter_of(plan, event, i));
		}
	}
	fclose(text);
	upmu_plan_close(plan);
	return buffer;
}

#define assert_plan(events, expected) assert_string_equal(plan_text(events, NULL), expected)
#define assert_machine_plan(events, expected)                                                      \
	assert_string_equal(plan_text(events, WHOLE_MACHINE), expected)

#define assert_list_fails(events, errno_, column_, words)                                          \
	do {                                                                                       \
		assert_fails(try_plan(events, NULL), errno_);                                      \
		assert_contains(upmu_last_error()->text, words);                                   \
		assert_int_equal(upmu_last_error()->column, column_);                              \
	} while (0)

#define assert_unit(events, unit_, scale_)                                                         \
	do {                                                                                       \
		struct upmu_plan *plan_ = open_plan(events, WHOLE_MACHINE);                        \
		assert_string_equal(best_of(plan_, 0).unit, unit_);                                \
		assert_true(counter_of(plan_, 0, 0).scale == (scale_));                            \
		upmu_plan_close(plan_);                                                            \
	} while (0)
