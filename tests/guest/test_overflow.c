/* SPDX-License-Identifier: MIT */
/*
 * Handlers driven by the PMU's interrupt. Only under -icount does the emulator raise it on time.
 * lab: cpus=1 icount
 */
#include "support/lab.h"

#define PERIOD 1000000

struct tally {
	int calls;
	int in_workload;
	int strays; /* with the wrong CPU, process, thread or time */
	uint64_t time_ns;
};

/* Its own section, so that the linker marks where it lies. */
__attribute__((noinline, section("workload"))) static void work_for_periods(double periods)
{
	uint64_t left = 2 * (uint64_t)(periods * PERIOD / 2);

	/* An instruction takes one cycle. */
	run_instructions(left);
}

extern const char __start_workload[], __stop_workload[];

static void add_sample(struct upmu_set *set, const struct upmu_sample *sample, void *context)
{
	struct tally *tally = context;

	(void)set;
	tally->calls++;
	tally->in_workload += sample->ip >= (uintptr_t)__start_workload &&
	                      sample->ip < (uintptr_t)__stop_workload;
	tally->strays += sample->cpu != 0 || sample->pid != getpid() || sample->tid != gettid() ||
	                 sample->time_ns <= tally->time_ns ||
	                 sample->time_ns > clock_ns(CLOCK_MONOTONIC);
	tally->time_ns = sample->time_ns;
}

static struct upmu_set *start_sampling(struct upmu_options options, struct tally *tally)
{
	options.size = sizeof options;
	options.handler = add_sample;
	options.context = tally;
	tally->time_ns = clock_ns(CLOCK_MONOTONIC);
	return start_set("cycles", &options);
}

static void stop_and_deliver(struct upmu_set *set)
{
	assert_succeeds(upmu_stop(set));
	assert_succeeds(upmu_dispatch(set, 0));
}

static struct upmu_overflow_counts overflow_counts(struct upmu_set *set)
{
	struct upmu_overflow_counts counts = UPMU_INIT(upmu_overflow_counts);

	assert_succeeds(upmu_overflow_counts(set, 0, &counts));
	return counts;
}

static void a_thread_gets_one_call_a_period(void **state)
{
	struct tally tally = {0};
	struct upmu_set *set = start_sampling((struct upmu_options){.period = PERIOD}, &tally);

	(void)state;
	work_for_periods(100);
	stop_and_deliver(set);
	assert_between(tally.calls, 100, 110);
	assert_int_equal(tally.calls, read_one(set).count / PERIOD);
	assert_between(tally.in_workload, 90, tally.calls);
	assert_int_equal(tally.strays, 0);
	assert_int_equal(overflow_counts(set).delivered, tally.calls);
	assert_int_equal(overflow_counts(set).lost, 0);
	upmu_close(set);
}

static void a_cpu_gets_one_call_a_period(void **state)
{
	struct upmu_options options = {.target = UPMU_TARGET_CPUS, .cpus = "0", .period = PERIOD};
	struct tally tally = {0};
	struct upmu_set *set = start_sampling(options, &tally);

	(void)state;
	work_for_periods(100);
	stop_and_deliver(set);
	assert_between(tally.in_workload, 90, 110);
	assert_int_equal(tally.calls, read_one(set).count / PERIOD);
	upmu_close(set);
}

static void the_period_changes_while_running(void **state)
{
	struct tally tally = {0};
	struct upmu_set *set = start_sampling((struct upmu_options){.period = PERIOD}, &tally);

	(void)state;
	work_for_periods(20);
	assert_succeeds(upmu_change_period(set, 0, 10 * PERIOD));
	assert_succeeds(upmu_dispatch(set, 0));
	assert_between(tally.calls, 20, 22);
	tally.calls = 0;
	work_for_periods(101);
	stop_and_deliver(set);
	assert_int_equal(tally.calls, 10);
	upmu_close(set);
}

static void a_frequency_gives_about_that_many_calls(void **state)
{
	struct tally tally = {0};
	struct upmu_set *set = start_sampling((struct upmu_options){.frequency = 1000}, &tally);

	(void)state;
	/* The kernel takes a few ticks to find the period. */
	work_for_periods(100);
	assert_succeeds(upmu_dispatch(set, 0));
	tally.calls = 0;
	work_for_periods(200);
	stop_and_deliver(set);
	assert_near(tally.calls, 200, 0.2);
	upmu_close(set);
}

static void a_stalled_consumers_samples_add_up(void **state)
{
	struct upmu_options options = {.period = PERIOD, .buffer_bytes = 4096};
	struct tally tally = {0};
	struct upmu_set *set = start_sampling(options, &tally);

	(void)state;
	work_for_periods(300);
	stop_and_deliver(set);
	struct upmu_overflow_counts counts = overflow_counts(set);

	assert_between(counts.lost, 100, 300);
	assert_int_equal(counts.delivered, tally.calls);
	assert_int_equal(counts.delivered + counts.lost, read_one(set).count / PERIOD);
	upmu_close(set);
}

/* Runs a set that overflows twenty times as often as the kernel allows. */
static struct upmu_set *run_throttled(struct tally *tally)
{
	write_setting("/proc/sys/kernel/perf_cpu_time_max_percent", 25);
	write_setting("/proc/sys/kernel/perf_event_max_sample_rate", 1000);
	struct upmu_set *set = start_sampling((struct upmu_options){.period = PERIOD / 20}, tally);

	work_for_periods(100);
	stop_and_deliver(set);
	return set;
}

static void throttling_is_counted(void **state)
{
	struct tally tally = {0};
	struct upmu_set *set = run_throttled(&tally);

	(void)state;
	assert_between(overflow_counts(set).throttled, 1, INFINITY);
	assert_between(tally.calls, 1, 1000);
	upmu_close(set);
}

/* The kernel stops a throttled counter, but its running time goes on. */
static void a_throttled_count_says_that_it_is_short(void **state)
{
	struct tally tally = {0};
	struct upmu_set *set = run_throttled(&tally);
	struct upmu_value value = read_one(set);

	(void)state;
	assert_between(value.raw, 1, 50 * PERIOD);
	assert_contains(value.note, "throttl");
	assert_true(value.flags & UPMU_VALUE_GAP);
	upmu_close(set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_thread_gets_one_call_a_period),
		cmocka_unit_test(a_cpu_gets_one_call_a_period),
		cmocka_unit_test(the_period_changes_while_running),
		cmocka_unit_test(a_frequency_gives_about_that_many_calls),
		cmocka_unit_test(a_stalled_consumers_samples_add_up),
		/* Last, because they lower the machine's limit. */
		cmocka_unit_test(throttling_is_counted),
		cmocka_unit_test(a_throttled_count_says_that_it_is_short),
	};

	return RUN_TESTS(tests);
}
