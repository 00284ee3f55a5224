/* SPDX-License-Identifier: MIT */
/* Bad arguments, and structs from older and newer headers. */
#include "fake/kernel.h"
#include "sets.h"

TEST(null_is_refused_or_ignored)
{
	struct upmu_value value = UPMU_INIT(upmu_value);
	struct upmu_set *set;

	assert_fails(upmu_open(NULL, "cs", NULL), EINVAL);
	assert_fails(upmu_open(&set, NULL, NULL), EINVAL);
	assert_fails(upmu_start(NULL), EINVAL);
	assert_fails(upmu_stop(NULL), EINVAL);
	assert_fails(upmu_reset(NULL), EINVAL);
	assert_fails(upmu_fd(NULL), EINVAL);
	assert_fails(upmu_dispatch(NULL, 0), EINVAL);
	assert_fails(upmu_read(NULL, &value, 1, 0), EINVAL);
	assert_fails(upmu_read_cpu(NULL, 0, &value, 1, 0), EINVAL);
	assert_fails(upmu_read_parts(NULL, &value, 1, 0), EINVAL);
	assert_fails(upmu_event_info(NULL, 0, NULL), EINVAL);
	assert_fails(upmu_overflow_counts(NULL, 0, NULL), EINVAL);
	assert_fails(upmu_change_period(NULL, 0, 1), EINVAL);
	assert_fails(upmu_plan_open(NULL, "cs", NULL), EINVAL);
	assert_fails(upmu_plan_alternative(NULL, 0, 0, NULL), EINVAL);
	assert_fails(upmu_plan_counter(NULL, 0, 0, 0, NULL), EINVAL);
	assert_fails(upmu_list(NULL, NULL, NULL, NULL), EINVAL);
	assert_fails(upmu_diagnose(NULL, NULL, NULL), EINVAL);
	assert_fails(upmu_machine_open(NULL, NULL), EINVAL);
	assert_fails(upmu_machine_topology(NULL, 0, NULL), EINVAL);
	assert_fails(upmu_command_prepare(NULL, NULL), EINVAL);
	assert_fails(upmu_command_run(NULL), EINVAL);
	assert_fails(upmu_command_fd(NULL), EINVAL);
	assert_fails(upmu_command_wait(NULL, NULL, 0), EINVAL);
	upmu_close(NULL);
	upmu_plan_close(NULL);
	upmu_machine_close(NULL);
	upmu_command_close(NULL);
}

TEST(contradictory_options_are_refused_before_anything_opens)
{
	pid_t pid = getpid();
	const struct upmu_options *bad[] = {
		OPTIONS(.target = (enum upmu_target)99),
		OPTIONS(.flags = 1U << 31),
		OPTIONS(.flags = UPMU_OPEN_INHERIT | UPMU_OPEN_NO_INHERIT),
		OPTIONS(.target = UPMU_TARGET_COMMAND),
		OPTIONS(.target = UPMU_TARGET_PROCESSES),
		OPTIONS(.target = UPMU_TARGET_THREADS, .pids = &pid),
		OPTIONS(.pids = &pid, .pid_count = 1),
		OPTIONS(.target = UPMU_TARGET_CGROUPS),
		OPTIONS(.target = UPMU_TARGET_CPUS),
		OPTIONS(.target = UPMU_TARGET_CPUS, .cpus = ""),
		OPTIONS(.target = UPMU_TARGET_CPUS, .cpus = "3-1"),
		OPTIONS(.target = UPMU_TARGET_MACHINE, .cpus = "0"),
		OPTIONS(.cpus = "0"),
		OPTIONS(.period = 1),
		OPTIONS(NOTING(NULL), .period = 1, .frequency = 1),
		OPTIONS(NOTING(NULL), .period = 1ULL << 63),
		OPTIONS(NOTING(NULL), .period = 1, .buffer_bytes = SIZE_MAX),
	};
	struct upmu_set *set;

	fake_boot_plain(4);
	for (size_t i = 0; i < LENGTH(bad); i++)
		if (upmu_open(&set, "cycles", bad[i]) != -EINVAL || set ||
		    !last_error_is_complete())
			fail_msg("the options at %zu were not refused", i);
	assert_int_equal(fake.calls, 0);
}

TEST(a_refused_read_resets_nothing)
{
	struct values values = {.at = {UPMU_INIT(upmu_value)}};

	fake_boot_plain(4);
	struct upmu_set *set = start_set("cycles,instructions", WHOLE_MACHINE);
	RUN(.steps = 10);
	assert_fails(upmu_read(set, values.at, 1, UPMU_READ_RESET), ENOSPC);
	assert_fails(upmu_read_cpu(set, 0, values.at, 1, UPMU_READ_RESET), ENOSPC);
	assert_fails(upmu_read(set, values.at, 2, UPMU_READ_RESET | 2), EINVAL);
	assert_fails(upmu_read(set, NULL, 2, UPMU_READ_RESET), EINVAL);
	assert_fails(upmu_read(set, values.at + 1, 2, UPMU_READ_RESET), EINVAL);
	assert_int_equal(upmu_read_parts(set, values.at, 7, UPMU_READ_RESET), 8);
	assert_null(values.at[0].event);
	assert_measured(read_first(set), 10);
	assert_fails(upmu_event_info(set, 2, &(struct upmu_event_info)UPMU_INIT(upmu_event_info)),
	             EINVAL);
	assert_fails(upmu_change_period(set, 0, 100), EINVAL);
	upmu_close(set);
}

TEST(resetting_one_cpu_touches_no_other)
{
	fake_boot_plain(4);
	struct upmu_set *set = start_set("cycles", WHOLE_MACHINE);

	RUN(.cpu = 0, .steps = 1);
	RUN(.cpu = 1, .steps = 10);
	long reads = fake.reads;
	assert_measured(read_cpu(set, 1, UPMU_READ_RESET).at[0], 10);
	assert_in_range(fake.reads - reads, 1, 2);
	RUN(.cpu = 1, .steps = 100);
	assert_measured(read_first(set), 101);
	upmu_close(set);
}

TEST(older_options_end_early)
{
	struct upmu_options options = {.size = offsetof(struct upmu_options, machine),
	                               .target = UPMU_TARGET_MACHINE,
	                               .cpus = "past the end",
	                               .period = 1};

	fake_boot_plain(4);
	struct upmu_set *set = open_set("cycles", &options);
	assert_int_equal(info_of(set, 0).scope, UPMU_SCOPE_SYSTEM);
	upmu_close(set);
	options.size = 0;
	assert_fails(upmu_open(&set, "cycles", &options), EINVAL);
	assert_contains(upmu_last_error()->fix, "UPMU_INIT");
}

TEST(newer_options_may_use_nothing_new)
{
	struct {
		struct upmu_options known;
		uint64_t added;
	} options = {.known = {.size = sizeof options}};
	struct upmu_set *set;

	fake_boot_plain(4);
	upmu_close(open_set("cycles", &options.known));
	options.added = 1ULL << 63;
	assert_fails(upmu_open(&set, "cycles", &options.known), E2BIG);
}

/* Reads two values at a stride, in each of the three ways. Nothing past them may change. */
static void check_stride(size_t stride)
{
	uint64_t words[128];

	fake_boot_plain(4);
	struct upmu_set *set =
		start_set("cycles,instructions", OPTIONS(.target = UPMU_TARGET_CPUS, .cpus = "0"));
	RUN(.steps = 10);
	for (int way = 0; way < 3; way++) {
		void *values = memset(words, 0xff, sizeof words);

		words[0] = stride;
		assert_int_equal(way == 0   ? upmu_read(set, values, 2, 0)
		                 : way == 1 ? upmu_read_cpu(set, 0, values, 2, 0)
		                            : upmu_read_parts(set, values, 2, 0),
		                 2);
		assert_int_equal(words[0], stride);
		assert_int_equal(words[offsetof(struct upmu_value, count) / 8], 10);
		assert_int_equal(words[(stride + offsetof(struct upmu_value, count)) / 8], 20);
		for (size_t at = sizeof(struct upmu_value); at < stride; at += 8)
			assert_int_equal(words[at / 8], 0);
		assert_int_equal(words[2 * stride / 8], UINT64_MAX);
	}
	upmu_close(set);
}

TEST(older_values_are_cut_short)
{
	check_stride(offsetof(struct upmu_value, raw));
}

TEST(newer_values_end_in_zeros)
{
	check_stride(sizeof(struct upmu_value) + 16);
}

TEST(a_set_keeps_what_it_was_given)
{
	struct upmu_machine *machine;
	char events[] = "cycles", cpus[] = "1";

	fake_boot_plain(4);
	assert_ok(upmu_machine_open(&machine, NULL));
	struct upmu_set *set = start_set(
		events, OPTIONS(.target = UPMU_TARGET_CPUS, .cpus = cpus, .machine = machine));
	upmu_machine_close(machine);
	*events = *cpus = '\0';
	fake_set_online(1, false);
	assert_string_equal(read_first(set).event, "cycles");
	assert_int_equal(read_parts(set, 0).at[0].cpu, 1);
	upmu_close(set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(null_is_refused_or_ignored),
		cmocka_unit_test(contradictory_options_are_refused_before_anything_opens),
		cmocka_unit_test(a_refused_read_resets_nothing),
		cmocka_unit_test(resetting_one_cpu_touches_no_other),
		cmocka_unit_test(older_options_end_early),
		cmocka_unit_test(newer_options_may_use_nothing_new),
		cmocka_unit_test(older_values_are_cut_short),
		cmocka_unit_test(newer_values_end_in_zeros),
		cmocka_unit_test(a_set_keeps_what_it_was_given),
	};

	return RUN_TESTS(tests);
}
