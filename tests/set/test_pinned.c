/* SPDX-License-Identifier: MIT */
/* Pinned events, and the error state that they enter when they lose their counter. */
#include "fake/kernel.h"
#include "sets.h"

TEST(a_pinned_event_never_takes_turns)
{
	fake_boot_plain(2);
	struct upmu_set *set = start_set("r1,r2,cycles:D", NULL);

	for (int tick = 0; tick < 4; tick++)
		RUN(.steps = 10);
	assert_value(read_all(set, 0).at[0], UPMU_SCALED, 80);
	assert_measured(read_all(set, 0).at[2], 40);
	upmu_close(set);
}

TEST(only_the_leader_carries_the_pin)
{
	struct fake_pmu *pmu = fake_boot_plain(2);
	struct upmu_set *set = start_set("{cycles,instructions}:De", NULL);

	assert_true(fake_event(pmu, 0)->whole.attr.pinned);
	assert_true(fake_event(pmu, 0)->whole.attr.exclusive);
	RUN(.steps = 10);
	assert_measured(read_all(set, 0).at[1], 10 * INSTRUCTIONS_A_STEP);
	upmu_close(set);
}

TEST(one_pinned_event_too_many_is_explained)
{
	fake_boot_plain(2);
	struct upmu_set *set = start_set("cycles:D,cycles:D,cycles:D", NULL);

	RUN(.steps = 10);
	struct values values = read_all(set, 0);
	assert_measured(values.at[1], 10);
	assert_unavailable(values.at[2], "error state");
	assert_contains(values.at[2].note, "pin fewer");
	assert_ok(upmu_stop(set));
	assert_unavailable(read_all(set, 0).at[2], "error state");
	upmu_close(set);
}

TEST(an_evicted_event_keeps_its_total_and_recovers)
{
	struct fake_pmu *pmu = fake_boot_plain(1);
	struct upmu_set *set = start_set("cycles:D", NULL);

	RUN(.steps = 100);
	assert_measured(read_first(set), 100);
	pmu->stolen = 1;
	RUN(.steps = 1000);
	assert_value(read_first(set), UPMU_ESTIMATE, 100);
	assert_contains(read_first(set).note, "error state");
	assert_int_equal(read_first(set).flags, UPMU_VALUE_GAP);

	pmu->stolen = 0;
	read_first(set);
	RUN(.steps = 10);
	struct upmu_value recovered = read_all(set, UPMU_READ_RESET).at[0];
	assert_value(recovered, UPMU_ESTIMATE, 110);
	assert_contains(recovered.note, "too low");
	assert_lacks(recovered.note, "error state");
	assert_int_equal(recovered.flags, UPMU_VALUE_GAP);

	RUN(.steps = 1);
	assert_measured(read_first(set), 1);
	assert_int_equal(read_first(set).flags, 0);
	upmu_close(set);
}

TEST(an_eviction_between_two_reads_is_noticed)
{
	struct fake_pmu *pmu = fake_boot_plain(1);
	struct upmu_set *set = start_set("cycles:D", NULL);

	RUN(.steps = 100);
	pmu->stolen = 1;
	RUN(.steps = 1000);
	pmu->stolen = 0;
	struct upmu_value value = read_first(set);
	assert_value(value, UPMU_ESTIMATE, 100);
	assert_int_equal(value.flags, UPMU_VALUE_GAP);
	upmu_close(set);
}

TEST(what_was_counted_before_an_eviction_survives_a_stop)
{
	struct fake_pmu *pmu = fake_boot_plain(1);
	struct upmu_set *set = start_set("cycles:D", NULL);

	RUN(.steps = 100);
	pmu->stolen = 1;
	RUN(.steps = 1000);
	pmu->stolen = 0;
	assert_ok(upmu_stop(set));
	RUN(.steps = 1000);
	assert_value(read_first(set), UPMU_ESTIMATE, 100);
	upmu_close(set);
}

TEST(a_reset_does_not_hide_a_lasting_eviction)
{
	fake_boot_plain(1)->stolen = 1;
	struct upmu_set *set = start_set("cycles:D", NULL);

	RUN(.steps = 100);
	assert_ok(upmu_reset(set));
	RUN(.steps = 100);
	assert_unavailable(read_first(set), "error state");
	upmu_close(set);
}

TEST(an_eviction_on_one_cpu_leaves_the_others_alone)
{
	struct fake_pmu *pmu = fake_boot_plain(1);
	struct upmu_set *set = start_set("cycles:D", WHOLE_MACHINE);

	RUN(.cpu = 0, .steps = 100);
	pmu->stolen = 1;
	RUN(.cpu = 1, .steps = 100);
	assert_measured(read_cpu(set, 0, 0).at[0], 100);
	assert_unavailable(read_cpu(set, 1, 0).at[0], "error state");
	assert_value(read_first(set), UPMU_ESTIMATE, 100);
	upmu_close(set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_pinned_event_never_takes_turns),
		cmocka_unit_test(only_the_leader_carries_the_pin),
		cmocka_unit_test(one_pinned_event_too_many_is_explained),
		cmocka_unit_test(an_evicted_event_keeps_its_total_and_recovers),
		cmocka_unit_test(an_eviction_between_two_reads_is_noticed),
		cmocka_unit_test(what_was_counted_before_an_eviction_survives_a_stop),
		cmocka_unit_test(a_reset_does_not_hide_a_lasting_eviction),
		cmocka_unit_test(an_eviction_on_one_cpu_leaves_the_others_alone),
	};

	return RUN_TESTS(tests);
}
