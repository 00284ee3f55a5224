/* SPDX-License-Identifier: MIT */
/* Events that share counters: what is scaled, by how much, and what is not. */
#include "fake/kernel.h"
#include "sets.h"

TEST(a_third_of_the_time_reads_three_times_as_much)
{
	fake_boot_plain(1);
	struct upmu_set *set = start_set("cycles,instructions,cycles:k", NULL);

	for (int tick = 0; tick < 3; tick++)
		RUN(.steps = 1000);
	struct values values = read_all(set, 0);
	assert_value(values.at[0], UPMU_SCALED, 3000);
	assert_true(values.at[0].value == 3000);
	assert_int_equal(values.at[0].raw, 1000);
	assert_int_equal(values.at[0].enabled_ns, 3 * FAKE_TICK_NS);
	assert_int_equal(values.at[0].running_ns, FAKE_TICK_NS);
	assert_value(values.at[1], UPMU_SCALED, 3000 * INSTRUCTIONS_A_STEP);
	assert_value(values.at[2], UPMU_SCALED, 3000);
	upmu_close(set);
}

TEST(an_event_with_its_own_counter_says_where_it_is_from)
{
	fake_boot_plain(1);
	struct upmu_set *set = start_set("cpu-cycles:u,task-clock", NULL);

	RUN(.steps = 1000);
	struct values values = read_all(set, 0);
	assert_measured(values.at[0], 1000);
	assert_string_equal(values.at[0].event, "cpu-cycles:u");
	assert_string_equal(values.at[0].source, "cpu/cycles/");
	assert_string_equal(values.at[0].note, "");
	assert_string_equal(info_of(set, 0).generic, "cycles");
	assert_int_equal(values.at[0].scope, UPMU_SCOPE_TASK);
	assert_int_equal(values.at[0].flags, 0);
	assert_measured(values.at[1], FAKE_TICK_NS);
	assert_string_equal(values.at[1].unit, "msec");
	assert_true(fabs(values.at[1].value - 1) < 1e-9);
	assert_int_equal(values.at[1].index, 1);
	upmu_close(set);
}

TEST(an_event_that_never_ran_has_no_value)
{
	fake_boot_plain(1);
	struct upmu_set *set = start_set("cycles,instructions", NULL);

	RUN(.steps = 1000);
	struct values values = read_all(set, 0);
	assert_measured(values.at[0], 1000);
	assert_unavailable(values.at[1], "never got a counter");
	assert_int_equal(values.at[1].flags, UPMU_VALUE_NOT_COUNTED);
	assert_int_equal(values.at[1].enabled_ns, FAKE_TICK_NS);
	assert_lacks(values.at[1].note, "watchdog");

	RUN(.steps = 1000);
	assert_value(read_all(set, 0).at[1], UPMU_SCALED, 2000 * INSTRUCTIONS_A_STEP);
	upmu_close(set);
}

TEST(a_set_that_was_never_started_has_no_value)
{
	fake_boot_plain(1);
	struct upmu_set *set = open_set("cycles", NULL);

	RUN(.steps = 1000);
	assert_unavailable(read_first(set), "not been started");
	assert_int_equal(read_first(set).flags, UPMU_VALUE_NOT_COUNTED);
	upmu_close(set);
}

TEST(a_task_that_slept_counted_a_true_zero)
{
	fake_boot_plain(1);
	struct upmu_set *set = start_set("cycles", NULL);

	assert_measured(read_first(set), 0);
	upmu_close(set);
}

TEST(a_read_midway_does_not_cost_the_last_interval_its_scaling)
{
	struct fake_pmu *pmu = fake_boot_plain(1);
	struct upmu_set *set = start_set("cycles", NULL);

	RUN(.steps = 1000);
	assert_measured(read_first(set), 1000);
	pmu->stolen = 1;
	RUN(.steps = 1000, .ns = 2 * FAKE_TICK_NS);
	assert_ok(upmu_stop(set));
	assert_value(read_first(set), UPMU_SCALED, 3000);
	upmu_close(set);
}

TEST(each_interval_is_scaled_at_its_own_rate)
{
	struct fake_pmu *pmu = fake_boot_plain(1);
	struct upmu_set *set = start_set("cycles", NULL);

	RUN(.steps = 1000000);
	assert_measured(read_first(set), 1000000);
	RUN(.steps = 10);
	pmu->stolen = 1;
	RUN(.steps = 10);
	assert_value(read_first(set), UPMU_SCALED, 1000020);
	upmu_close(set);
}

TEST(each_cpu_is_scaled_by_itself)
{
	struct fake_pmu *pmu = fake_boot_plain(1);
	struct upmu_set *set = start_set("cycles", WHOLE_MACHINE);

	RUN(.cpu = 0, .steps = 1000000);
	RUN(.cpu = 1, .steps = 10);
	pmu->stolen = 1;
	RUN(.cpu = 1, .steps = 10);
	assert_value(read_first(set), UPMU_SCALED, 1000020);
	assert_measured(read_cpu(set, 0, 0).at[0], 1000000);
	assert_value(read_cpu(set, 1, 0).at[0], UPMU_SCALED, 20);

	RUN(.cpu = 2, .steps = 10);
	assert_value(read_first(set), UPMU_ESTIMATE, 1000020);
	assert_contains(read_first(set).note, "too low");
	assert_unavailable(read_cpu(set, 2, 0).at[0], "never got a counter");
	upmu_close(set);
}

TEST(scaling_days_of_cycles_does_not_overflow)
{
	const uint64_t day_ns = 86400000000000;
	struct fake_pmu *pmu = fake_boot_plain(1);
	struct upmu_set *set = start_set("cycles", NULL);

	RUN(.steps = 5 * day_ns + 1, .ns = day_ns);
	pmu->stolen = 1;
	RUN(.ns = 99 * day_ns);
	assert_value(read_first(set), UPMU_SCALED, 100 * (5 * day_ns + 1));
	upmu_close(set);
}

TEST(a_reset_forgets_the_scaling)
{
	struct fake_pmu *pmu = fake_boot_plain(1);
	struct upmu_set *set = start_set("cycles", NULL);

	RUN(.steps = 1000);
	pmu->stolen = 1;
	RUN(.steps = 1000);
	assert_value(read_all(set, UPMU_READ_RESET).at[0], UPMU_SCALED, 2000);
	RUN(.steps = 1000);
	assert_ok(upmu_reset(set));
	pmu->stolen = 0;
	RUN(.steps = 7);
	assert_measured(read_first(set), 7);
	assert_int_equal(read_first(set).enabled_ns, FAKE_TICK_NS);
	upmu_close(set);
}

static void check_random_sharing(struct fake_pmu *pmus, int kinds,
                                 const struct upmu_options *options)
{
	for (uint64_t round = 0; round < 20; round++) {
		struct upmu_set *set =
			start_set("cycles,instructions,{cycles,page-faults},r3,r4", options);
		struct values before = {0};
		uint64_t seed = round;

		for (int tick = 0; tick < 200; tick++) {
			pmus[random_below(&seed, (size_t)kinds)].stolen =
				(int)random_below(&seed, 3);
			RUN(.cpu = (int)random_below(&seed, 4),
			    .steps = random_bits(&seed) >> (34 + random_below(&seed, 30)),
			    .ns = 1 + random_below(&seed, 4 * FAKE_TICK_NS));
			if (random_below(&seed, 3))
				continue;
			struct values now = read_all(set, 0);
			for (int i = 0; i < now.count; i++) {
				assert_true(now.at[i].count >= before.at[i].count);
				assert_true(now.at[i].count >= now.at[i].raw);
				assert_true(now.at[i].running_ns <= now.at[i].enabled_ns);
				assert_true(now.at[i].quality != UPMU_MEASURED ||
				            now.at[i].count == now.at[i].raw);
			}
			before = now;
		}
		assert_true(before.at[0].count > before.at[0].raw);
		upmu_close(set);
	}
}

TEST(totals_never_fall_under_random_sharing)
{
	struct fake_pmu *pmu = fake_boot_plain(2);

	check_random_sharing(pmu, 1, NULL);
	check_random_sharing(pmu, 1, WHOLE_MACHINE);
}

TEST(totals_never_fall_on_hybrid_cores)
{
	check_random_sharing(fake_boot_hybrid(2, 2), 2, NULL);
}

TEST(a_steady_rate_is_recovered_however_it_is_read)
{
	struct fake_pmu *pmu = fake_boot_plain(1);

	for (uint64_t round = 0; round < 50; round++) {
		struct upmu_set *set = start_set("cycles", NULL);
		uint64_t seed = round;

		for (int tick = 0; tick < 100; tick++) {
			pmu->stolen = tick < 99 && random_below(&seed, 3);
			RUN(.steps = 1000);
			if (random_below(&seed, 2))
				read_first(set);
		}
		assert_value(read_first(set), UPMU_SCALED, 100000);
		upmu_close(set);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_third_of_the_time_reads_three_times_as_much),
		cmocka_unit_test(an_event_with_its_own_counter_says_where_it_is_from),
		cmocka_unit_test(an_event_that_never_ran_has_no_value),
		cmocka_unit_test(a_set_that_was_never_started_has_no_value),
		cmocka_unit_test(a_task_that_slept_counted_a_true_zero),
		cmocka_unit_test(a_read_midway_does_not_cost_the_last_interval_its_scaling),
		cmocka_unit_test(each_interval_is_scaled_at_its_own_rate),
		cmocka_unit_test(each_cpu_is_scaled_by_itself),
		cmocka_unit_test(scaling_days_of_cycles_does_not_overflow),
		cmocka_unit_test(a_reset_forgets_the_scaling),
		cmocka_unit_test(totals_never_fall_under_random_sharing),
		cmocka_unit_test(totals_never_fall_on_hybrid_cores),
		cmocka_unit_test(a_steady_rate_is_recovered_however_it_is_read),
	};

	return RUN_TESTS(tests);
}
