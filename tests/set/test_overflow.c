/* SPDX-License-Identifier: MIT */
/* Handlers on the running kernel. */
#include <poll.h>

#include "real.h"

static struct calls calls;
static struct worker worker;

/* The worker's first round faults in all that it needs, so later ones are exact. */
static void start_warm_worker(void)
{
	require_own_tasks();
	workers_start(&worker, 1);
	worker_do(&worker, touch_pages, 1000);
}

static void touch_counted(struct upmu_set *set, size_t pages)
{
	assert_ok(upmu_start(set));
	touch_pages(pages);
	assert_ok(upmu_stop(set));
}

TEST(period_100_calls_1000_times_for_100000_faults)
{
	require_own_tasks();
	int cpu = stay_on_this_cpu();
	struct upmu_set *set = open_set("page-faults", OPTIONS(NOTING(&calls), .period = 100));
	uint64_t before = clock_ns(CLOCK_MONOTONIC);

	touch_counted(set, 100000);
	assert_int_equal(drain(set), 1000);
	assert_int_equal(calls.count, 1000);
	assert_int_equal(overflows_of(set, 0).delivered, 1000);
	assert_int_equal(overflows_of(set, 0).lost, 0);
	assert_int_equal(calls.last.pid, getpid());
	assert_int_equal(calls.last.tid, gettid());
	assert_int_equal(calls.last.cpu, cpu);
	assert_in_range(calls.last.time_ns, before, clock_ns(CLOCK_MONOTONIC));
	assert_in_range(calls.last.ip - (uintptr_t)touch_pages + (1 << 20), 0, 2 << 20);
	assert_false(calls.time_went_back);
	upmu_close(set);
}

TEST(a_new_period_counts_from_the_change)
{
	start_warm_worker();
	struct upmu_set *set = start_set(
		"page-faults", OPTIONS(ON_THREAD(worker), NOTING(&calls), .period = 1000));

	worker_do(&worker, touch_pages, 2500);
	assert_int_equal(drain(set), 2);
	assert_ok(upmu_change_period(set, 0, 200));
	worker_do(&worker, touch_pages, 100);
	assert_int_equal(drain(set), 0);
	worker_do(&worker, touch_pages, 2000);
	assert_int_equal(drain(set), 10);
	assert_faults(read_first(set), 4600);
	upmu_close(set);
	workers_end(&worker, 1);
}

TEST(so_it_does_for_the_calling_thread)
{
	require_own_tasks();
	struct upmu_set *set = start_set("page-faults", OPTIONS(NOTING(&calls), .period = 100000));

	touch_pages(700);
	assert_ok(upmu_change_period(set, 0, 1000));
	touch_pages(3500);
	assert_ok(upmu_stop(set));
	assert_int_equal(drain(set), 3);
	upmu_close(set);
}

TEST(a_frequency_calls_by_the_clock)
{
	require_own_tasks();
	struct upmu_set *set = start_set("task-clock", OPTIONS(NOTING(&calls), .frequency = 500));

	for (int round = 0; round < 1000 && calls.count < 10; round++) {
		spin_ms(5);
		drain(set);
	}
	assert_in_range(calls.count, 10, read_first(set).count / 2000000 + 1);
	upmu_close(set);
}

TEST(a_stalled_consumers_samples_add_up)
{
	require_own_tasks();
	struct upmu_set *set =
		open_set("page-faults", OPTIONS(NOTING(&calls), .period = 1, .buffer_bytes = 4096));

	touch_counted(set, 5000);
	drain(set);
	/* A kernel before 6.0 tells of a loss only with the next sample. */
	touch_counted(set, 1);
	drain(set);
	struct upmu_overflow_counts counts = overflows_of(set, 0);
	assert_true(counts.lost > 0);
	assert_int_equal(counts.delivered, calls.count);
	assert_int_equal(counts.delivered + counts.lost, read_first(set).count);
	upmu_close(set);
}

TEST(the_descriptor_is_ready_only_when_samples_wait)
{
	start_warm_worker();
	struct upmu_set *set = start_set(
		"page-faults", OPTIONS(ON_THREAD(worker), NOTING(&calls), .period = 1000));
	struct pollfd ready = {.fd = assert_ok(upmu_fd(set)), .events = POLLIN};

	for (int round = 0; round < 3; round++) {
		assert_int_equal(poll(&ready, 1, 0), 0);
		worker_do(&worker, touch_pages, 2000);
		assert_int_equal(poll(&ready, 1, 60000), 1);
		assert_int_equal(upmu_dispatch(set, -1), 2);
		drain(set);
	}
	/* An ended task polls as hung up, which must not keep the caller spinning. */
	workers_end(&worker, 1);
	drain(set);
	assert_int_equal(poll(&ready, 1, 0), 0);
	upmu_close(set);
}

TEST(samples_from_before_the_descriptor_make_it_ready)
{
	require_own_tasks();
	struct upmu_set *set = open_set("page-faults", OPTIONS(NOTING(&calls), .period = 100));

	touch_counted(set, 1000);
	assert_int_equal(
		poll(&(struct pollfd){.fd = assert_ok(upmu_fd(set)), .events = POLLIN}, 1, 0), 1);
	upmu_close(set);
}

TEST(children_overflow_into_their_parents_set)
{
	require_own_tasks();
	stay_on_this_cpu();
	struct upmu_command *command = prepare_touch("0", "5500", "0");
	struct upmu_set *set =
		start_set("page-faults", OPTIONS(.target = UPMU_TARGET_COMMAND, .command = command,
	                                         NOTING(&calls), .period = 1000));

	run_to_the_end(command);
	/* Each of the two tasks leaves a remainder. */
	assert_in_range(drain(set), 4, 5);
	assert_faults(read_first(set), 5500);
	assert_fails(upmu_change_period(set, 0, 10), ENOTSUP);
	upmu_close(set);
	upmu_command_close(command);
}

TEST(one_cpus_overflows_are_exact)
{
	char list[16];

	require_cpus();
	snprintf(list, sizeof list, "%d", stay_on_this_cpu());
	struct upmu_set *set =
		open_set("page-faults", OPTIONS(.target = UPMU_TARGET_CPUS, .cpus = list,
	                                        NOTING(&calls), .period = 500));
	touch_counted(set, 5000);
	assert_true(drain(set) >= 10);
	assert_int_equal(calls.count, read_first(set).count / 500);
	upmu_close(set);
}

static void use_the_set(struct upmu_set *set, const struct upmu_sample *sample, void *context)
{
	note_call(set, sample, context);
	assert_fails(upmu_dispatch(set, 0), EDEADLK);
	assert_int_equal(overflows_of(set, 0).delivered, calls.count);
	assert_int_equal(read_all(set, UPMU_READ_RESET).at[0].quality, UPMU_MEASURED);
	assert_ok(upmu_change_period(set, 0, 1000000));
	assert_ok(upmu_start(set));
	assert_ok(upmu_stop(set));
}

TEST(a_handler_may_do_anything_but_dispatch)
{
	require_own_tasks();
	struct upmu_set *set = open_set(
		"page-faults", OPTIONS(.handler = use_the_set, .context = &calls, .period = 1000));

	touch_counted(set, 3000);
	assert_int_equal(drain(set), 3);
	upmu_close(set);
}

static void close_the_set(struct upmu_set *set, const struct upmu_sample *sample, void *context)
{
	note_call(set, sample, context);
	upmu_close(set);
}

TEST(a_handler_may_close_its_set)
{
	int descriptors = open_descriptors();

	require_own_tasks();
	struct upmu_set *set =
		open_set("page-faults,minor-faults",
	                 OPTIONS(.handler = close_the_set, .context = &calls, .period = 10));
	touch_counted(set, 1000);
	assert_fails(upmu_dispatch(set, 0), ECANCELED);
	assert_int_equal(calls.count, 1);
	assert_int_equal(open_descriptors(), descriptors);
}

static void fault_again(struct upmu_set *set, const struct upmu_sample *sample, void *context)
{
	note_call(set, sample, context);
	touch_pages(2);
}

TEST(a_handler_that_causes_its_own_event_still_returns)
{
	require_own_tasks();
	struct upmu_set *set = start_set(
		"page-faults", OPTIONS(.handler = fault_again, .context = &calls, .period = 1));

	touch_pages(10);
	assert_in_range(upmu_dispatch(set, 0), 10, FAULT_SLACK);
	upmu_close(set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ALSO_AS_NOBODY(period_100_calls_1000_times_for_100000_faults),
		ALSO_AS_NOBODY(a_new_period_counts_from_the_change),
		cmocka_unit_test(so_it_does_for_the_calling_thread),
		ALSO_AS_NOBODY(a_frequency_calls_by_the_clock),
		ALSO_AS_NOBODY(a_stalled_consumers_samples_add_up),
		ALSO_AS_NOBODY(the_descriptor_is_ready_only_when_samples_wait),
		cmocka_unit_test(samples_from_before_the_descriptor_make_it_ready),
		ALSO_AS_NOBODY(children_overflow_into_their_parents_set),
		cmocka_unit_test(one_cpus_overflows_are_exact),
		cmocka_unit_test(a_handler_may_do_anything_but_dispatch),
		cmocka_unit_test(a_handler_may_close_its_set),
		cmocka_unit_test(a_handler_that_causes_its_own_event_still_returns),
	};

	return RUN_TESTS(tests);
}
