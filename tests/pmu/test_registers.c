/* SPDX-License-Identifier: MIT */
/* The protocol for reading a counter's register through its mapped page. */
#include <pthread.h>

#include "fake/kernel.h"
#include "sets.h"

static struct fake_pmu *boot(int counters)
{
	struct fake_pmu *pmu = fake_boot_plain(counters);

	fake.user_reads = fake.user_time = true;
	return pmu;
}

TEST(reads_make_no_system_call_on_either_side_of_zero)
{
	boot(2);
	struct upmu_set *set = start_set("{cycles,instructions}", NULL);
	long calls = fake.calls;

	/* The register starts about 10,000 below zero. */
	for (uint64_t round = 1; round <= 300; round++) {
		RUN(.steps = 100, .undisturbed = true);
		struct values values = read_all(set, 0);
		assert_measured(values.at[0], 100 * round);
		assert_measured(values.at[1], 100 * round * INSTRUCTIONS_A_STEP);
	}
	assert_int_equal(fake.calls, calls);
	assert_int_equal(fake.register_reads, 600);
	upmu_close(set);
}

TEST(a_count_wider_than_the_register_is_whole)
{
	boot(1);
	struct upmu_set *set = start_set("cycles", NULL);

	RUN(.steps = 1ULL << 55);
	RUN(.steps = 1ULL << 40, .undisturbed = true);
	assert_measured(read_first(set), (1ULL << 55) + (1ULL << 40));
	assert_int_equal(fake.register_reads, 1);
	upmu_close(set);
}

static void be_switched(void)
{
	RUN(.steps = 5000);
}

TEST(a_switch_in_the_middle_of_a_read_repeats_it)
{
	boot(1);
	struct upmu_set *set = start_set("cycles", NULL);

	RUN(.steps = 100, .undisturbed = true);
	fake.during_register_read = be_switched;
	assert_measured(read_first(set), 5100);
	assert_int_equal(fake.register_reads, 2);
	upmu_close(set);
}

TEST(an_event_off_its_counter_is_read_by_the_kernel)
{
	struct fake_pmu *pmu = boot(1);
	struct upmu_set *set = start_set("cycles", NULL);

	RUN(.steps = 1000);
	pmu->stolen = 1;
	RUN(.steps = 1000);
	assert_value(read_first(set), UPMU_SCALED, 2000);
	assert_int_equal(fake.register_reads, 0);
	upmu_close(set);
}

TEST(the_capability_is_checked_at_each_read)
{
	boot(1);
	fake.user_reads = false;
	struct upmu_set *set = start_set("cycles", NULL);

	for (uint64_t round = 1; round <= 4; round++) {
		fake.user_reads = round % 2 == 0;
		RUN(.steps = 10);
		assert_measured(read_first(set), 10 * round);
		assert_int_equal(fake.register_reads, round / 2);
	}
	upmu_close(set);
}

/* The page's own times would say that it ran for half of the time, and not three quarters. */
static void check_times_after_sharing(struct fake_pmu *pmu)
{
	struct upmu_set *set = start_set("cycles", NULL);

	pmu->stolen = 1;
	RUN(.steps = 1000);
	pmu->stolen = 0;
	RUN(.steps = 1000);
	RUN(.steps = 2000, .ns = 2 * FAKE_TICK_NS, .undisturbed = true);
	struct upmu_value value = read_first(set);
	assert_value(value, UPMU_SCALED, 4000);
	assert_int_equal(value.enabled_ns, 4 * FAKE_TICK_NS);
	assert_int_equal(value.running_ns, 3 * FAKE_TICK_NS);
	upmu_close(set);
}

TEST(the_time_register_brings_the_times_up_to_date)
{
	check_times_after_sharing(boot(1));
	assert_int_equal(fake.register_reads, 1);
}

TEST(a_short_time_register_is_widened)
{
	struct fake_pmu *pmu = boot(1);

	fake.user_time_is_short = true;
	check_times_after_sharing(pmu);
	assert_int_equal(fake.register_reads, 1);
}

TEST(without_a_time_register_scaling_needs_the_kernel)
{
	struct fake_pmu *pmu = boot(1);

	fake.user_time = false;
	check_times_after_sharing(pmu);
	assert_int_equal(fake.register_reads, 0);
}

TEST(without_a_time_register_an_unshared_counter_is_still_direct)
{
	boot(1);
	fake.user_time = false;
	struct upmu_set *set = start_set("cycles", NULL);

	RUN(.steps = 10, .undisturbed = true);
	assert_measured(read_first(set), 10);
	assert_int_equal(fake.register_reads, 1);
	upmu_close(set);
}

static void *read_elsewhere(void *set)
{
	static struct upmu_value value = UPMU_INIT(upmu_value);

	upmu_read(set, &value, 1, 0);
	return &value;
}

TEST(another_thread_asks_the_kernel)
{
	boot(1);
	struct upmu_set *set = start_set("cycles", NULL);
	pthread_t thread;
	void *value;

	RUN(.steps = 10, .undisturbed = true);
	assert_int_equal(pthread_create(&thread, NULL, read_elsewhere, set), 0);
	assert_int_equal(pthread_join(thread, &value), 0);
	assert_measured(*(struct upmu_value *)value, 10);
	assert_int_equal(fake.register_reads, 0);
	upmu_close(set);
}

TEST(only_a_thread_counting_itself_alone_reads_registers)
{
	const struct upmu_options *others[] = {WHOLE_MACHINE, OPTIONS(.flags = UPMU_OPEN_INHERIT)};

	boot(1);
	for (size_t i = 0; i < LENGTH(others); i++) {
		struct upmu_set *set = start_set("cycles", others[i]);

		RUN(.steps = 10);
		assert_measured(read_first(set), 10);
		upmu_close(set);
	}
	assert_int_equal(fake.register_reads, 0);
}

TEST(a_page_that_cannot_be_mapped_costs_only_speed)
{
	boot(2);
	fake.lockable_bytes = (size_t)getpagesize();
	struct upmu_set *set = start_set("{cycles,instructions}", NULL);

	RUN(.steps = 10);
	assert_measured(read_all(set, 0).at[1], 10 * INSTRUCTIONS_A_STEP);
	upmu_close(set);
	assert_int_equal(fake.mappings, 0);
}

TEST(direct_reads_and_the_kernels_agree_across_a_stop)
{
	boot(1);
	struct upmu_set *set = start_set("cycles", NULL);

	RUN(.steps = 10, .undisturbed = true);
	assert_measured(read_first(set), 10);
	assert_ok(upmu_stop(set));
	RUN(.steps = 1000);
	assert_ok(upmu_start(set));
	RUN(.steps = 1, .undisturbed = true);
	assert_measured(read_first(set), 11);
	assert_int_equal(read_first(set).enabled_ns, 2 * FAKE_TICK_NS);
	upmu_close(set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_make_no_system_call_on_either_side_of_zero),
		cmocka_unit_test(a_count_wider_than_the_register_is_whole),
		cmocka_unit_test(a_switch_in_the_middle_of_a_read_repeats_it),
		cmocka_unit_test(an_event_off_its_counter_is_read_by_the_kernel),
		cmocka_unit_test(the_capability_is_checked_at_each_read),
		cmocka_unit_test(the_time_register_brings_the_times_up_to_date),
		cmocka_unit_test(a_short_time_register_is_widened),
		cmocka_unit_test(without_a_time_register_scaling_needs_the_kernel),
		cmocka_unit_test(without_a_time_register_an_unshared_counter_is_still_direct),
		cmocka_unit_test(another_thread_asks_the_kernel),
		cmocka_unit_test(only_a_thread_counting_itself_alone_reads_registers),
		cmocka_unit_test(a_page_that_cannot_be_mapped_costs_only_speed),
		cmocka_unit_test(direct_reads_and_the_kernels_agree_across_a_stop),
	};

	return RUN_TESTS(tests);
}
