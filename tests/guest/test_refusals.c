/* SPDX-License-Identifier: MIT */
/*
 * What a real PMU driver turns down, and what the library makes of it.
 * lab: cpus=4
 */
#include "support/lab.h"

static void exclude_idle_is_dropped_with_a_note(void **state)
{
	struct upmu_options options = UPMU_INIT(upmu_options);
	struct upmu_value values[2];

	(void)state;
	options.target = UPMU_TARGET_CPUS;
	options.cpus = "1";
	struct upmu_set *set = start_set("cycles:I,cycles", &options);

	usleep(200000);
	read_all(set, values, 2);
	assert_between(values[0].value, 150 * CYCLES_PER_MS, INFINITY);
	assert_contains(values[0].note, "idle");
	assert_string_equal(values[1].note, "");
	upmu_close(set);
}

static void an_event_that_the_pmu_lacks_spares_the_others(void **state)
{
	struct upmu_set *set = start_set("cache-misses,cycles", NULL);
	struct upmu_event_info info = UPMU_INIT(upmu_event_info);
	struct upmu_value values[2];

	(void)state;
	spin_ms(20);
	read_all(set, values, 2);
	assert_int_equal(values[0].quality, UPMU_UNAVAILABLE);
	assert_int_equal(values[1].quality, UPMU_MEASURED);
	assert_succeeds(upmu_event_info(set, 0, &info));
	assert_string_not_equal(info.why, "");
	/* The kernel's errno is the same as on a machine that has no PMU at all. */
	assert_null(strstr(info.why, "no hardware PMU"));
	upmu_close(set);
}

static void become_nobody(void)
{
	assert_int_equal(setresgid(65534, 65534, 65534), 0);
	assert_int_equal(setresuid(65534, 65534, 65534), 0);
}

static void debians_paranoid_level_is_named(void **state)
{
	struct upmu_event_info info = UPMU_INIT(upmu_event_info);

	(void)state;
	write_setting("/proc/sys/kernel/perf_event_paranoid", 3);
	become_nobody();
	struct upmu_set *set = start_set("cycles", NULL);

	assert_succeeds(upmu_event_info(set, 0, &info));
	assert_int_equal(info.quality, UPMU_UNAVAILABLE);
	assert_contains(info.why, "perf_event_paranoid");
	assert_contains(info.why, "3");
	assert_contains(info.fix, "perf_event_paranoid");
	upmu_close(set);
}

static void an_unprivileged_user_gets_user_space_cycles(void **state)
{
	(void)state;
	write_setting("/proc/sys/kernel/perf_event_paranoid", 2);
	become_nobody();
	struct upmu_set *set = start_set("cycles", NULL);

	spin_ms(100);
	struct upmu_value value = read_one(set);

	assert_between(value.value, 50 * CYCLES_PER_MS, INFINITY);
	assert_true(value.flags & UPMU_VALUE_USER_ONLY);
	assert_string_not_equal(value.note, "");
	upmu_close(set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(exclude_idle_is_dropped_with_a_note),
		cmocka_unit_test(an_event_that_the_pmu_lacks_spares_the_others),
		cmocka_unit_test(debians_paranoid_level_is_named),
		cmocka_unit_test(an_unprivileged_user_gets_user_space_cycles),
	};

	return RUN_TESTS(tests);
}
