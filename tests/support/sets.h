/* SPDX-License-Identifier: MIT */
/* Opening and reading sets, where failure fails the test. */
#pragma once

#include "expect.h"

#define MOST_VALUES 64

struct values {
	int count;
	struct upmu_value at[MOST_VALUES];
};

static inline struct upmu_set *open_set(const char *events, const struct upmu_options *options)
{
	struct upmu_set *set = NULL;

	assert_ok(upmu_open(&set, events, options));
	return set;
}

static inline struct upmu_set *start_set(const char *events, const struct upmu_options *options)
{
	struct upmu_set *set = open_set(events, options);

	assert_ok(upmu_start(set));
	return set;
}

static inline struct values read_all(struct upmu_set *set, unsigned flags)
{
	struct values values = {.at = {UPMU_INIT(upmu_value)}};

	values.count = assert_ok(upmu_read(set, values.at, MOST_VALUES, flags));
	return values;
}

static inline struct upmu_value read_first(struct upmu_set *set)
{
	return read_all(set, 0).at[0];
}

static inline struct values read_cpu(struct upmu_set *set, int cpu, unsigned flags)
{
	struct values values = {.at = {UPMU_INIT(upmu_value)}};

	values.count = assert_ok(upmu_read_cpu(set, cpu, values.at, MOST_VALUES, flags));
	return values;
}

static inline struct values read_parts(struct upmu_set *set, unsigned flags)
{
	struct values values = {.at = {UPMU_INIT(upmu_value)}};

	values.count = assert_ok(upmu_read_parts(set, values.at, MOST_VALUES, flags));
	assert_in_range(values.count, 1, MOST_VALUES);
	return values;
}

static inline struct upmu_event_info info_of(struct upmu_set *set, size_t index)
{
	struct upmu_event_info info = UPMU_INIT(upmu_event_info);

	assert_ok(upmu_event_info(set, index, &info));
	return info;
}

static inline struct upmu_overflow_counts overflows_of(struct upmu_set *set, size_t index)
{
	struct upmu_overflow_counts counts = UPMU_INIT(upmu_overflow_counts);

	assert_ok(upmu_overflow_counts(set, index, &counts));
	return counts;
}

/* The context of note_call. */
struct calls {
	uint64_t count;
	uint64_t of_event[8];
	struct upmu_sample last;
	bool time_went_back;
};

static inline void note_call(struct upmu_set *set, const struct upmu_sample *sample, void *context)
{
	struct calls *calls = context;

	(void)set;
	calls->time_went_back |= sample->time_ns < calls->last.time_ns;
	calls->last = *sample;
	calls->of_event[sample->index % LENGTH(calls->of_event)]++;
	__atomic_add_fetch(&calls->count, 1, __ATOMIC_RELEASE);
}

#define NOTING(calls) .handler = note_call, .context = (calls)

/* Delivers all that waits, and says how much that was. */
static inline int drain(struct upmu_set *set)
{
	int total = 0;

	for (int more; (more = assert_ok(upmu_dispatch(set, 0))) > 0;)
		total += more;
	return total;
}

/* Waits for another thread. The limit only turns a hang into a failure. */
#define AWAIT(condition)                                                                           \
	for (int patience_ = 60000; !(condition); usleep(1000))                                    \
		if (!patience_--)                                                                  \
	fail_msg("never came true: %s", #condition)
