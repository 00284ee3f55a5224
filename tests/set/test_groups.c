/* SPDX-License-Identifier: MIT */
/* What is grouped in the kernel, and what happens to a group that cannot be. */
#include "allocations.h"
#include "fake/kernel.h"
#include "sets.h"

static struct fake_pmu *add_memory_controller(void)
{
	return fake_add_pmu((struct fake_pmu){"imc", 20, FAKE_UNCORE, CPU(0), .counters = 4});
}

TEST(hardware_events_of_a_plain_list_are_never_grouped)
{
	struct fake_pmu *pmu = fake_boot_plain(8);
	struct upmu_set *set = open_set("task-clock,cycles,page-faults,instructions,r3,cs", NULL);

	for (int i = 0; i < 3; i++) {
		assert_ptr_equal(fake_event(pmu, i)->leader, fake_event(pmu, i));
		assert_null(fake_event(NULL, i)->leader->pmu);
	}
	upmu_close(set);
}

TEST(a_plain_list_mixes_any_sources)
{
	fake_boot_plain(1);
	add_memory_controller();
	struct upmu_set *set =
		start_set("cycles,imc/event=4/,page-faults,duration_time,instructions", NULL);

	RUN(.steps = 10);
	RUN(.steps = 10);
	struct values values = read_all(set, 0);
	assert_value(values.at[0], UPMU_SCALED, 20);
	assert_measured(values.at[1], 100);
	assert_measured(values.at[2], 20 * FAULTS_A_STEP);
	assert_int_equal(values.at[3].quality, UPMU_MEASURED);
	upmu_close(set);
}

TEST(members_run_together_or_not_at_all)
{
	fake_boot_plain(2);
	struct upmu_set *set = start_set("{cycles,instructions},{r2,r3}", NULL);

	RUN(.steps = 100);
	RUN(.steps = 1);
	struct values values = read_all(set, 0);
	assert_int_equal(values.at[0].raw, 100);
	assert_int_equal(values.at[1].raw, 200);
	assert_int_equal(values.at[2].raw, 3);
	assert_int_equal(values.at[3].raw, 4);
	upmu_close(set);
}

TEST(software_joins_any_group_and_needs_no_counter)
{
	struct fake_pmu *pmu = fake_boot_plain(2);
	struct upmu_set *set =
		start_set("{page-faults,cycles,task-clock,instructions,duration_time}", NULL);

	assert_ptr_equal(fake_event(pmu, 1)->leader, fake_event(NULL, 0)->leader);
	RUN(.steps = 10);
	struct values values = read_all(set, 0);
	assert_measured(values.at[0], 10 * FAULTS_A_STEP);
	assert_measured(values.at[1], 10);
	assert_measured(values.at[2], FAKE_TICK_NS);
	assert_measured(values.at[3], 10 * INSTRUCTIONS_A_STEP);
	assert_int_equal(values.at[4].quality, UPMU_MEASURED);
	upmu_close(set);
}

TEST(software_in_an_uncore_group_covers_every_cpu)
{
	fake_boot_plain(2);
	add_memory_controller();
	struct upmu_set *set = start_set("{imc/event=0/,page-faults}", WHOLE_MACHINE);

	RUN(.cpu = 0, .steps = 10);
	RUN(.cpu = 3, .steps = 10);
	assert_measured(read_all(set, 0).at[1], 20 * FAULTS_A_STEP);
	upmu_close(set);
}

TEST(a_group_that_mixes_pmus_is_refused_alone)
{
	fake_boot_plain(4);
	add_memory_controller();
	struct upmu_set *set = start_set("{cycles,imc/event=1/},instructions", WHOLE_MACHINE);

	RUN(.steps = 10);
	struct values values = read_all(set, 0);
	assert_unavailable(values.at[0], "mixes hardware PMUs");
	assert_unavailable(values.at[1], "imc/event=1/");
	assert_contains(info_of(set, 0).fix, "braces");
	assert_measured(values.at[2], 10 * INSTRUCTIONS_A_STEP);
	upmu_close(set);
}

static void check_three_do_not_fit_in_two(const struct upmu_options *options)
{
	struct upmu_set *set =
		start_set("{cycles,page-faults,instructions,branches},{r1,r2}", options);

	RUN(.steps = 10);
	struct values values = read_all(set, 0);
	for (int i = 0; i < 4; i++)
		assert_unavailable(values.at[i], "cannot fit");
	assert_contains(info_of(set, 0).why, "needs 3 counters");
	assert_contains(info_of(set, 0).why, "only 2");
	assert_contains(info_of(set, 0).fix, ":W");
	assert_measured(values.at[5], 30);
	upmu_close(set);
	assert_int_equal(fake.events, 0);
}

TEST(a_group_that_cannot_fit_is_refused)
{
	fake_boot_plain(2);
	check_three_do_not_fit_in_two(NULL);
	check_three_do_not_fit_in_two(WHOLE_MACHINE);
}

TEST(so_it_is_where_the_kernel_overlooks_a_stopped_leader)
{
	fake_boot_plain(2)->skips_stopped_leader = true;
	check_three_do_not_fit_in_two(NULL);
	check_three_do_not_fit_in_two(WHOLE_MACHINE);
}

TEST(so_it_is_without_privilege)
{
	fake_boot_plain(2);
	fake_drop_privilege(2);
	check_three_do_not_fit_in_two(NULL);
}

TEST(a_weak_group_that_cannot_fit_takes_turns)
{
	fake_boot_plain(1);
	struct upmu_set *set = start_set("{cycles,instructions}:W", NULL);

	RUN(.steps = 10);
	RUN(.steps = 10);
	assert_value(read_all(set, 0).at[0], UPMU_SCALED, 20);
	assert_value(read_all(set, 0).at[1], UPMU_SCALED, 20 * INSTRUCTIONS_A_STEP);
	upmu_close(set);
}

TEST(a_weak_group_that_fits_stays_a_group)
{
	struct fake_pmu *pmu = fake_boot_plain(2);
	struct upmu_set *set = open_set("{cycles,instructions}:W", NULL);

	assert_ptr_equal(fake_event(pmu, 1)->leader, fake_event(pmu, 0));
	upmu_close(set);
}

TEST(a_weak_group_may_mix_pmus)
{
	fake_boot_plain(4);
	add_memory_controller();
	struct upmu_set *set = start_set("{cycles,imc/event=1/}:W", WHOLE_MACHINE);

	RUN(.steps = 10);
	assert_measured(read_all(set, 0).at[0], 10);
	assert_measured(read_all(set, 0).at[1], 20);
	upmu_close(set);
}

TEST(a_refused_leader_does_not_cost_the_other_members)
{
	struct fake_pmu *pmu = fake_boot_plain(4);

	pmu->refuses.config = PERF_COUNT_HW_BUS_CYCLES;
	pmu->refuses.code = ENOENT;
	struct upmu_set *set = start_set("{bus-cycles,cycles,instructions}", NULL);
	RUN(.steps = 10);
	assert_unavailable(read_all(set, 0).at[0], "no encoding");
	assert_measured(read_all(set, 0).at[2], 10 * INSTRUCTIONS_A_STEP);
	assert_ptr_equal(fake_event(pmu, 1)->leader, fake_event(pmu, 0));
	upmu_close(set);
}

TEST(a_full_group_beside_the_watchdog_is_not_counted)
{
	fake_boot_plain(2)->stolen = 1;
	fake.rights.nmi_watchdog = true;
	struct upmu_set *set = start_set("{cycles,instructions}", NULL);

	RUN(.steps = 10);
	assert_unavailable(read_first(set), "NMI watchdog");
	assert_contains(read_first(set).note, "kernel.nmi_watchdog=0");
	assert_int_equal(read_first(set).flags, UPMU_VALUE_NOT_COUNTED);
	upmu_close(set);
}

TEST(a_group_of_four_takes_one_call_and_no_allocation)
{
	fake_boot_plain(4);
	struct upmu_set *set = start_set("{cycles,instructions,page-faults,task-clock}", NULL);
	long calls = fake.calls, made = allocations.made;

	assert_true(made > 0);
	for (uint64_t round = 1; round <= 1000; round++) {
		RUN(.steps = 1);
		assert_measured(read_all(set, 0).at[2], round * FAULTS_A_STEP);
	}
	assert_int_equal(fake.calls - calls, 1000);
	assert_int_equal(allocations.made, made);
	upmu_close(set);
}

TEST(no_kind_of_read_allocates_while_events_take_turns)
{
	fake_boot_hybrid(2, 1);
	struct upmu_set *set =
		start_set("cycles,instructions,page-faults,duration_time,user_time", WHOLE_MACHINE);
	long made = allocations.made;

	for (int round = 0; round < 100; round++) {
		RUN(.cpu = round % 4, .steps = 1);
		RUN(.cpu = round % 4, .steps = 1);
		read_all(set, 0);
		read_parts(set, UPMU_READ_RESET);
	}
	assert_int_equal(allocations.made, made);
	upmu_close(set);
}

TEST(the_largest_group_is_read_whole)
{
	char list[1024] = "{r0";

	fake_boot_plain(UPMU_MAX_GROUP_EVENTS);
	for (int i = 1; i < UPMU_MAX_GROUP_EVENTS; i++)
		snprintf(list + strlen(list), 8, ",r%x%s", i,
		         i + 1 < UPMU_MAX_GROUP_EVENTS ? "" : "}");
	/* With a period, each member has a count of lost samples too. */
	struct upmu_set *set = start_set(list, OPTIONS(NOTING(NULL), .period = 1000));
	RUN(.steps = 1);
	struct values values = read_all(set, 0);
	for (int i = 0; i < UPMU_MAX_GROUP_EVENTS; i++)
		assert_measured(values.at[i], (uint64_t)i + 1);
	upmu_close(set);
}

TEST(a_member_refused_because_its_thread_forked_is_retried)
{
	static const int codes[] = {EINVAL, ENODEV, ESRCH};

	fake_boot_plain(4);
	for (size_t i = 0; i < LENGTH(codes); i++) {
		fake.failing_call = fake.calls + 2;
		fake.failing_code = codes[i];
		struct upmu_set *set =
			start_set("{faults,minor-faults}", OPTIONS(.flags = UPMU_OPEN_INHERIT));

		assert_true(fake.calls > fake.failing_call);
		RUN(.steps = 10);
		assert_measured(read_first(set), 10 * FAULTS_A_STEP);
		upmu_close(set);
	}
}

TEST(a_read_torn_by_a_child_is_retried)
{
	fake_boot_plain(4);
	struct upmu_set *set =
		start_set("{cycles,instructions}", OPTIONS(.flags = UPMU_OPEN_INHERIT));

	RUN(.steps = 10);
	fake.torn_reads = 5;
	assert_measured(read_first(set), 10);
	assert_int_equal(fake.torn_reads, 0);
	upmu_close(set);
}

TEST(a_group_that_stays_torn_says_so_and_then_catches_up)
{
	fake_boot_plain(4);
	struct upmu_set *set =
		start_set("{cycles,instructions}", OPTIONS(.flags = UPMU_OPEN_INHERIT));

	RUN(.steps = 10);
	assert_measured(read_first(set), 10);
	RUN(.steps = 10);
	fake.torn_reads = INT_MAX;
	struct upmu_value stale = read_first(set);
	assert_value(stale, UPMU_ESTIMATE, 10);
	assert_int_equal(stale.flags, UPMU_VALUE_GAP);
	fake.torn_reads = 0;
	assert_measured(read_first(set), 20);
	assert_int_equal(read_first(set).flags, 0);
	upmu_close(set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hardware_events_of_a_plain_list_are_never_grouped),
		cmocka_unit_test(a_plain_list_mixes_any_sources),
		cmocka_unit_test(members_run_together_or_not_at_all),
		cmocka_unit_test(software_joins_any_group_and_needs_no_counter),
		cmocka_unit_test(software_in_an_uncore_group_covers_every_cpu),
		cmocka_unit_test(a_group_that_mixes_pmus_is_refused_alone),
		cmocka_unit_test(a_group_that_cannot_fit_is_refused),
		cmocka_unit_test(so_it_is_where_the_kernel_overlooks_a_stopped_leader),
		cmocka_unit_test(so_it_is_without_privilege),
		cmocka_unit_test(a_weak_group_that_cannot_fit_takes_turns),
		cmocka_unit_test(a_weak_group_that_fits_stays_a_group),
		cmocka_unit_test(a_weak_group_may_mix_pmus),
		cmocka_unit_test(a_refused_leader_does_not_cost_the_other_members),
		cmocka_unit_test(a_full_group_beside_the_watchdog_is_not_counted),
		cmocka_unit_test(a_group_of_four_takes_one_call_and_no_allocation),
		cmocka_unit_test(no_kind_of_read_allocates_while_events_take_turns),
		cmocka_unit_test(the_largest_group_is_read_whole),
		cmocka_unit_test(a_member_refused_because_its_thread_forked_is_retried),
		cmocka_unit_test(a_read_torn_by_a_child_is_retried),
		cmocka_unit_test(a_group_that_stays_torn_says_so_and_then_catches_up),
	};

	return RUN_TESTS(tests);
}
