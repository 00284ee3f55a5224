/* SPDX-License-Identifier: MIT */
/* Regions on many threads, with a reader running beside them. */
#include <upmu/app.h>

#include "real.h"
#include "results.h"

#define THREADS 8
#define PASSES 50000

UPMU_DEFINE_EVENT(items, "Items handled");

static int finished;

static void *work(void *passes)
{
	for (uintptr_t i = 0; i < (uintptr_t)passes; i++) {
		UPMU_REGION_SCOPE(work);
		UPMU_FIRE(items, 3);
	}
	__atomic_add_fetch(&finished, 1, __ATOMIC_RELEASE);
	return NULL;
}

TEST(a_reader_never_sees_half_a_pass)
{
	pthread_t threads[THREADS];
	uint64_t calls = 0;

	watch("app:items");
	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(work, (void *)PASSES);
	for (bool is_last = false; !is_last;) {
		is_last = __atomic_load_n(&finished, __ATOMIC_ACQUIRE) == THREADS;
		if (!snapshot(UPMU_READ_RESET))
			continue;
		struct result result = result_of("work");
		assert_measured(result.EVENT(0), 3 * result.CALLS.count);
		calls += result.CALLS.count;
	}
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	assert_int_equal(calls, THREADS * PASSES);
	assert_int_equal(summary.problem_count, 0);
}

TEST(threads_that_ended_still_count_and_hold_no_descriptor)
{
	uint64_t calls = 0;

	require_own_tasks();
	watch("app:items,task-clock");
	int descriptors = open_descriptors();
	for (uintptr_t i = 1; i <= 100; i++)
		join_thread(start_thread(work, (void *)i));
	assert_int_equal(open_descriptors(), descriptors);
	assert_int_equal(snapshot(0), 1);
	assert_int_equal(result_at(0).region.thread_count, 100);
	assert_int_equal(result_at(0).region.tid, -1);
	assert_measured(result_at(0).EVENT(0), 3 * 5050);

	assert_int_equal(snapshot(UPMU_REGIONS_BY_THREAD), 100);
	for (size_t row = 0; row < 100; row++) {
		struct result result = result_at(row);

		assert_int_equal(result.region.pid, getpid());
		assert_int_equal(result.CALLS.tid, result.region.tid);
		assert_measured(result.EVENT(0), 3 * result.CALLS.count);
		calls += result.CALLS.count;
	}
	assert_int_equal(calls, 5050);
}

static void *name_regions(void *barrier)
{
	char name[16];

	pthread_barrier_wait(barrier);
	for (int i = 0; i < 500; i++) {
		snprintf(name, sizeof name, "r%d", i);
		upmu_region_begin(name);
		upmu_region_end(name);
	}
	return NULL;
}

TEST(threads_may_race_to_be_first)
{
	pthread_t threads[THREADS];
	pthread_barrier_t barrier;

	setenv("UPMU_EVENTS", "app:items", 1);
	setenv("UPMU_REPORT", "/dev/null", 1);
	pthread_barrier_init(&barrier, NULL, THREADS);
	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(name_regions, &barrier);
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	watch(NULL);
	assert_int_equal(snapshot(0), 500);
	for (size_t row = 0; row < 500; row++)
		assert_measured(result_at(row).CALLS, THREADS);
}

static void *begin_only(void *unused)
{
	UPMU_REGION_BEGIN(handed);
	return unused;
}

TEST(a_pass_cannot_change_threads)
{
	watch("");
	join_thread(start_thread(begin_only, NULL));
	UPMU_REGION_END(handed);
	assert_int_equal(snapshot(0), 0);
	assert_int_equal(problem_of(UPMU_REGION_UNENDED, "handed").count, 1);
	assert_int_equal(problem_of(UPMU_REGION_UNBEGUN, "handed").count, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_reader_never_sees_half_a_pass),
		cmocka_unit_test(threads_that_ended_still_count_and_hold_no_descriptor),
		cmocka_unit_test(threads_may_race_to_be_first),
		cmocka_unit_test(a_pass_cannot_change_threads),
	};

	return RUN_TESTS(tests);
}
