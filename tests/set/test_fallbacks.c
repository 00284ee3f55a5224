/* SPDX-License-Identifier: MIT */
/* What an event gives up in order to open, and how its value says so. */
#include "fake/kernel.h"
#include "sets.h"
#include "tree.h"

TEST(an_unprivileged_user_counts_user_space_and_is_told)
{
	struct fake_pmu *pmu = fake_boot_plain(4);

	fake_drop_privilege(2);
	struct upmu_set *set = start_set("cycles,instructions:u,task-clock,page-faults", NULL);
	assert_true(fake_event(pmu, 0)->whole.attr.exclude_kernel);
	RUN(.steps = 10);
	struct values values = read_all(set, 0);
	assert_measured(values.at[0], 10);
	assert_string_equal(values.at[0].event, "cycles");
	assert_int_equal(values.at[0].flags, UPMU_VALUE_USER_ONLY);
	assert_contains(values.at[0].note, "user space only");
	assert_contains(values.at[0].note, "perf_event_paranoid=1");
	/* One asked for no more, and a clock counts the kernel's time all the same. */
	assert_int_equal(values.at[1].flags, 0);
	assert_int_equal(values.at[2].flags, 0);
	assert_int_equal(values.at[3].flags, UPMU_VALUE_USER_ONLY);
	upmu_close(set);
}

TEST(paranoid_1_and_cap_perfmon_each_allow_the_kernel)
{
	struct fake_pmu *pmu = fake_boot_plain(4);

	for (int paranoid = 1; paranoid <= 2; paranoid++) {
		fake_drop_privilege(paranoid);
		fake.rights.cap_perfmon = paranoid == 2;
		struct upmu_set *set = open_set("cycles", NULL);
		assert_false(fake_event(pmu, 0)->whole.attr.exclude_kernel);
		assert_int_equal(info_of(set, 0).flags, 0);
		upmu_close(set);
	}
}

TEST(switches_are_counted_from_records_even_after_the_ring_wraps)
{
	fake_boot_plain(4);
	fake_drop_privilege(2);
	struct upmu_set *set = start_set("context-switches", NULL);

	RUN(.switches = 7);
	assert_measured(read_first(set), 7);
	assert_int_equal(read_first(set).flags, 0);
	RUN(.switches = 20001);
	assert_measured(read_first(set), 20008);
	upmu_close(set);
}

TEST(overwritten_switches_of_several_tasks_are_an_estimate)
{
	fake_boot_plain(4);
	fake_drop_privilege(2);
	struct upmu_set *set = start_set("cs", OPTIONS(.flags = UPMU_OPEN_INHERIT));

	RUN(.switches = 7);
	assert_measured(read_first(set), 7);
	RUN(.switches = 20001);
	assert_value(read_first(set), UPMU_ESTIMATE, 20008);
	assert_contains(read_first(set).note, "overwritten");
	upmu_close(set);
}

TEST(switches_come_from_proc_where_perf_is_denied)
{
	fake_boot_plain(4);
	fake_drop_privilege(3);
	struct upmu_set *set = start_set("cs", NULL);

	for (int i = 0; i < 10000 && read_first(set).count < 5; i++)
		usleep(100);
	assert_true(read_first(set).count >= 5);
	assert_int_equal(read_first(set).quality, UPMU_MEASURED);
	assert_contains(read_first(set).source, "/proc");
	upmu_close(set);
}

TEST(switches_in_user_space_say_why_they_are_zero)
{
	fake_boot_plain(4);
	struct upmu_set *set = start_set("cs:u", NULL);

	RUN(.switches = 7);
	assert_measured(read_first(set), 0);
	assert_contains(read_first(set).note, "only in the kernel");
	upmu_close(set);
}

TEST(a_pmu_like_apples_gets_exclude_guest)
{
	struct fake_pmu *pmu = fake_boot_plain(4);

	pmu->needs_exclude_guest = true;
	fake_drop_privilege(2);
	struct upmu_set *set = start_set("{cycles,instructions},cycles:G", NULL);
	RUN(.steps = 10);
	struct values values = read_all(set, 0);
	assert_measured(values.at[1], 10 * INSTRUCTIONS_A_STEP);
	assert_contains(values.at[1].note, "virtual machines");
	assert_false(fake_event(pmu, 0)->whole.attr.exclude_host);
	assert_int_equal(values.at[2].quality, UPMU_UNAVAILABLE);
	upmu_close(set);
}

TEST(a_refused_exclude_idle_is_dropped_and_noted)
{
	fake_boot_plain(4)->refuses_exclude_idle = true;
	struct upmu_set *set = start_set("cycles:I", WHOLE_MACHINE);

	RUN(.steps = 10);
	assert_measured(read_first(set), 10);
	assert_contains(read_first(set).note, "exclude_idle was not applied");
	assert_lacks(read_first(set).note, "virtual machines");
	upmu_close(set);
}

TEST(an_ignored_exclude_idle_is_noted)
{
	fake_boot_plain(4);
	struct upmu_set *set = open_set("page-faults:I,cpu-clock/period=100000/I,cycles:I",
	                                OPTIONS(.target = UPMU_TARGET_MACHINE, NOTING(NULL)));

	assert_contains(info_of(set, 0).note, "exclude_idle was not applied");
	assert_contains(info_of(set, 1).note, "applied to the overflows");
#if defined(__x86_64__)
	assert_contains(info_of(set, 2).note, "exclude_idle was not applied");
#endif
	upmu_close(set);
}

TEST(a_pmu_that_refuses_direct_reads_is_opened_without)
{
	struct fake_pmu *pmu = fake_boot_plain(4);

	tree_write("config1:1", TREE_PMUS "cpu/format/rdpmc");
	struct upmu_set *set = open_set("cycles", NULL);
	assert_int_equal(fake_event(pmu, 0)->whole.attr.config1, 2);
	upmu_close(set);

	pmu->refuses_user_reads = true;
	set = start_set("cycles", NULL);
	RUN(.steps = 10);
	assert_measured(read_first(set), 10);
	/* Nothing else may be given up on the way. */
	assert_string_equal(read_first(set).note, "");
	assert_false(fake_event(pmu, 0)->whole.attr.exclude_guest);
	upmu_close(set);
}

TEST(a_ring_shrinks_to_the_locked_memory_that_is_left)
{
	struct fake_pmu *pmu = fake_boot_plain(4);
	struct calls calls = {0};

	fake.lockable_bytes = 3 * (size_t)getpagesize();
	struct upmu_set *set =
		start_set("cycles", OPTIONS(NOTING(&calls), .period = 1, .buffer_bytes = 1 << 20));
	assert_int_equal(fake_event(pmu, 0)->ring_bytes, 2 * getpagesize());
	RUN(.steps = 10);
	assert_int_equal(drain(set), 10);
	upmu_close(set);
}

TEST(every_cpu_gets_a_ring_if_small_ones_would_fit)
{
	fake_boot_plain(4);
	/* One ring of the default size, or four that are smaller. */
	fake.lockable_bytes = (128 << 10) + 7 * (size_t)getpagesize();
	struct upmu_set *set = open_set(
		"cycles", OPTIONS(.target = UPMU_TARGET_MACHINE, NOTING(NULL), .period = 1));

	assert_string_equal(info_of(set, 0).why, "");
	upmu_close(set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_unprivileged_user_counts_user_space_and_is_told),
		cmocka_unit_test(paranoid_1_and_cap_perfmon_each_allow_the_kernel),
		cmocka_unit_test(switches_are_counted_from_records_even_after_the_ring_wraps),
		cmocka_unit_test(overwritten_switches_of_several_tasks_are_an_estimate),
		cmocka_unit_test(switches_come_from_proc_where_perf_is_denied),
		cmocka_unit_test(switches_in_user_space_say_why_they_are_zero),
		cmocka_unit_test(a_pmu_like_apples_gets_exclude_guest),
		cmocka_unit_test(a_refused_exclude_idle_is_dropped_and_noted),
		cmocka_unit_test(an_ignored_exclude_idle_is_noted),
		cmocka_unit_test(a_pmu_that_refuses_direct_reads_is_opened_without),
		cmocka_unit_test(a_ring_shrinks_to_the_locked_memory_that_is_left),
		cmocka_unit_test(every_cpu_gets_a_ring_if_small_ones_would_fit),
	};

	return RUN_TESTS(tests);
}
