/* SPDX-License-Identifier: MIT */
/* From the records in a ring to the handler's calls and the counts of what was lost. */
#include "allocations.h"
#include "fake/kernel.h"
#include "sets.h"

static struct calls calls;

TEST(a_sample_has_every_field)
{
	fake_boot_plain(4);
	struct upmu_set *set =
		start_set("r1/period=0/,cycles",
	                  OPTIONS(.target = UPMU_TARGET_MACHINE, NOTING(&calls), .period = 10));

	RUN(.cpu = 3, .tid = 4711, .steps = 10);
	assert_int_equal(drain(set), 1);
	assert_int_equal(calls.last.size, sizeof calls.last);
	assert_int_equal(calls.last.index, 1);
	assert_int_equal(calls.last.cpu, 3);
	assert_int_equal(calls.last.pid, getpid());
	assert_int_equal(calls.last.tid, 4711);
	assert_int_equal(calls.last.ip, FAKE_IP);

	uint64_t before = calls.last.time_ns;
	RUN(.steps = 10);
	assert_int_equal(drain(set), 1);
	assert_int_equal(calls.last.time_ns - before, FAKE_TICK_NS);
	upmu_close(set);
}

static void check_whole(struct upmu_set *set, const struct upmu_sample *sample, void *context)
{
	assert_int_equal(sample->ip, FAKE_IP);
	assert_int_equal(sample->cpu, 2);
	note_call(set, sample, context);
}

TEST(records_that_wrap_are_whole_and_cost_no_allocation)
{
	fake_boot_plain(4);
	struct upmu_set *set =
		start_set("cycles", OPTIONS(.handler = check_whole, .context = &calls, .period = 1,
	                                    .buffer_bytes = 1));

	assert_ok(upmu_fd(set));
	long made = allocations.made;
	for (int round = 0; round < 200; round++) {
		RUN(.cpu = 2, .steps = 37);
		assert_int_equal(drain(set), 37);
	}
	assert_false(calls.time_went_back);
	assert_int_equal(overflows_of(set, 0).delivered, 200 * 37);
	assert_int_equal(allocations.made, made);
	upmu_close(set);
}

TEST(members_of_a_group_overflow_each_at_their_own_period)
{
	fake_boot_plain(4);
	struct upmu_set *set = start_set("{cycles/period=10/,page-faults,instructions/period=50/}",
	                                 OPTIONS(NOTING(&calls)));

	RUN(.steps = 100);
	assert_int_equal(drain(set), 14);
	assert_int_equal(calls.of_event[0], 10);
	assert_int_equal(calls.of_event[2], 4);
	assert_measured(read_all(set, 0).at[1], 100 * FAULTS_A_STEP);
	upmu_close(set);
}

static void check_losses_add_up(void)
{
	struct upmu_set *set = start_set("{r1/period=0/,cycles}",
	                                 OPTIONS(NOTING(&calls), .period = 1, .buffer_bytes = 1));

	for (uint64_t round = 1; round <= 3; round++) {
		RUN(.steps = 9999);
		drain(set);
		RUN(.steps = 1);
		drain(set);
		struct upmu_overflow_counts counts = overflows_of(set, 1);
		assert_true(counts.lost > 0);
		assert_int_equal(counts.delivered, calls.count);
		assert_int_equal(counts.delivered + counts.lost, 10000 * round);
		assert_measured(read_all(set, UPMU_READ_RESET).at[1], 10000);
	}
	assert_int_equal(overflows_of(set, 0).lost, 0);
	upmu_close(set);
}

TEST(losses_are_counted_once_where_the_kernel_tells_twice)
{
	fake_boot_plain(4);
	check_losses_add_up();
}

TEST(losses_are_counted_on_a_kernel_without_format_lost)
{
	fake_boot_plain(4);
	fake.lacks_format_lost = true;
	check_losses_add_up();
}

TEST(throttling_is_counted_and_calls_no_handler)
{
	fake_boot_plain(4);
	struct upmu_set *set = start_set("cycles", OPTIONS(NOTING(&calls), .frequency = 1000));

	for (int round = 0; round < 3; round++) {
		RUN(.steps = 1);
		fake_throttle();
	}
	assert_int_equal(drain(set), 3);
	assert_int_equal(overflows_of(set, 0).throttled, 3);
	assert_int_equal(overflows_of(set, 0).lost, 0);
	upmu_close(set);
}

TEST(a_frequency_stays_a_frequency_when_changed)
{
	fake_boot_plain(4);
	struct upmu_set *set = start_set("cycles", OPTIONS(NOTING(&calls), .frequency = 1000));

	assert_ok(upmu_change_period(set, 0, 4000));
	assert_fails(upmu_change_period(set, 0, 100001), EINVAL);
	assert_contains(upmu_last_error()->fix, "perf_event_max_sample_rate");
	RUN(.steps = 1);
	assert_int_equal(drain(set), 4);
	upmu_close(set);
}

TEST(an_inherited_event_has_a_ring_on_each_cpu_and_is_not_scaled)
{
	fake_boot_plain(4);
	struct upmu_set *set =
		start_set("cycles,page-faults",
	                  OPTIONS(.flags = UPMU_OPEN_INHERIT, NOTING(&calls), .period = 10));

	RUN(.steps = 100);
	assert_int_equal(drain(set), 40);
	assert_measured(read_all(set, 0).at[0], 100);
	assert_measured(read_all(set, 0).at[1], 100 * FAULTS_A_STEP);
	assert_fails(upmu_change_period(set, 0, 5), ENOTSUP);
	upmu_close(set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sample_has_every_field),
		cmocka_unit_test(records_that_wrap_are_whole_and_cost_no_allocation),
		cmocka_unit_test(members_of_a_group_overflow_each_at_their_own_period),
		cmocka_unit_test(losses_are_counted_once_where_the_kernel_tells_twice),
		cmocka_unit_test(losses_are_counted_on_a_kernel_without_format_lost),
		cmocka_unit_test(throttling_is_counted_and_calls_no_handler),
		cmocka_unit_test(a_frequency_stays_a_frequency_when_changed),
		cmocka_unit_test(an_inherited_event_has_a_ring_on_each_cpu_and_is_not_scaled),
	};

	return RUN_TESTS(tests);
}
