/* SPDX-License-Identifier: MIT */
/* Each kind of target on the running kernel, with known numbers of page faults. */
#include "real.h"

TEST(the_calling_thread_counts_only_while_started)
{
	require_own_tasks();
	struct upmu_set *set = open_set("page-faults", NULL);

	touch_pages(1000);
	for (size_t round = 1; round <= 2; round++) {
		assert_ok(upmu_start(set));
		touch_pages(1000);
		assert_ok(upmu_start(set));
		assert_ok(upmu_stop(set));
		touch_pages(1000);
		assert_ok(upmu_stop(set));
		assert_faults(read_first(set), 1000 * round);
	}
	assert_ok(upmu_reset(set));
	assert_measured(read_first(set), 0);
	upmu_close(set);
}

TEST(a_reset_disturbs_no_other_set)
{
	require_own_tasks();
	struct upmu_set *first = start_set("page-faults", NULL),
			*second = start_set("page-faults", NULL);

	touch_pages(1000);
	assert_ok(upmu_reset(first));
	touch_pages(1000);
	assert_faults(read_first(first), 1000);
	assert_faults(read_first(second), 2000);
	upmu_close(first);
	upmu_close(second);
}

TEST(new_tasks_are_counted_only_with_inheritance)
{
	require_own_tasks();
	struct upmu_set *alone = start_set("page-faults", NULL);
	struct upmu_set *family =
		start_set("{page-faults,task-clock}", OPTIONS(.flags = UPMU_OPEN_INHERIT));

	touch_in_new_thread(1000);
	touch_in_new_child(2000);
	assert_faults(read_first(alone), 0);
	assert_faults(read_first(family), 3000);
	/* The kernel's own reset would keep what the ended tasks counted. */
	assert_ok(upmu_reset(family));
	assert_faults(read_first(family), 0);
	upmu_close(alone);
	upmu_close(family);
}

static struct upmu_value count_command(unsigned flags)
{
	struct upmu_command *command = prepare_touch("1000", "2000", "0");
	struct upmu_set *set =
		start_set("page-faults", OPTIONS(.target = UPMU_TARGET_COMMAND, .command = command,
	                                         .flags = flags));

	assert_int_equal(read_first(set).count, 0);
	assert_int_equal(run_to_the_end(command).status, 0);
	upmu_command_close(command);
	struct upmu_value value = read_first(set);
	upmu_close(set);
	return (struct upmu_value){.quality = value.quality, .count = value.count};
}

TEST(a_command_is_counted_from_its_exec_with_its_children)
{
	require_own_tasks();
	assert_faults(count_command(0), 3000);
	assert_faults(count_command(UPMU_OPEN_NO_INHERIT), 1000);
}

static void check_late_start(unsigned flags)
{
	require_own_tasks();
	struct upmu_command *command = prepare_touch("1000", "0", "0");
	struct upmu_set *set = open_set("page-faults", OPTIONS(.target = UPMU_TARGET_COMMAND,
	                                                       .command = command, .flags = flags));

	run_to_the_end(command);
	assert_ok(upmu_start(set));
	assert_int_equal(read_first(set).count, 0);
	upmu_close(set);
	upmu_command_close(command);
}

TEST(a_delayed_set_misses_what_came_before_its_start)
{
	check_late_start(UPMU_OPEN_DELAYED);
}

TEST(so_does_one_that_was_stopped_at_the_exec)
{
	check_late_start(0);
}

TEST(a_process_is_counted_thread_by_thread)
{
	struct worker workers[2];

	require_own_tasks();
	workers_start(workers, 2);
	struct upmu_set *set = start_set("page-faults", OPTIONS(ON_PROCESS(workers[0])));
	struct upmu_set *fixed = start_set(
		"page-faults", OPTIONS(ON_PROCESS(workers[0]), .flags = UPMU_OPEN_NO_INHERIT));
	worker_do(&workers[0], touch_pages, 1000);
	worker_do(&workers[1], touch_pages, 2000);
	worker_do(&workers[1], touch_in_new_thread, 4000);
	workers_end(workers, 2);

	assert_faults(read_first(set), 7000);
	assert_faults(read_first(fixed), 3000);
	struct values parts = read_parts(set, 0);
	assert_int_equal(parts.count, 2);
	assert_true(parts.at[0].tid < parts.at[1].tid);
	for (int i = 0; i < 2; i++)
		assert_faults(parts.at[i], parts.at[i].tid == workers[0].tid ? 1000 : 6000);
	upmu_close(set);
	upmu_close(fixed);
}

TEST(a_thread_is_counted_without_its_siblings)
{
	struct worker workers[2];

	require_own_tasks();
	workers_start(workers, 2);
	struct upmu_set *set = start_set("page-faults", OPTIONS(ON_THREAD(workers[1])));
	worker_do(&workers[0], touch_pages, 1000);
	worker_do(&workers[1], touch_pages, 2000);
	assert_faults(read_first(set), 2000);
	upmu_close(set);
	workers_end(workers, 2);
}

TEST(a_task_named_twice_is_counted_once)
{
	struct worker workers[2];

	require_own_tasks();
	workers_start(workers, 2);
	pid_t pids[] = {workers[0].tid, workers[1].tid, workers[0].tid};
	struct upmu_set *set =
		start_set("page-faults,user_time",
	                  OPTIONS(.target = UPMU_TARGET_PROCESSES, .pids = pids, .pid_count = 3));
	worker_do(&workers[0], touch_pages, 1000);
	worker_do(&workers[0], spin_ms, 100);
	assert_faults(read_first(set), 1000);
	clockid_t clock;
	assert_int_equal(clock_getcpuclockid(workers[0].pid, &clock), 0);
	uint64_t user_ns = read_all(set, 0).at[1].count;
	assert_in_range(user_ns, 1, clock_ns(clock) + 20000000);
	upmu_close(set);
	workers_end(workers, 2);
}

TEST(a_task_that_has_ended_is_an_error)
{
	struct upmu_set *set;
	pid_t child = fork();

	if (child == 0)
		_exit(0);
	struct upmu_options *options =
		OPTIONS(.target = UPMU_TARGET_PROCESSES, .pids = &child, .pid_count = 1);
	assert_int_equal(waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
	assert_fails(upmu_open(&set, "page-faults", options), ESRCH);
	assert_contains(upmu_last_error()->why, "ended");
	assert_int_equal(waitpid(child, NULL, 0), child);
	assert_fails(upmu_open(&set, "page-faults", options), ESRCH);
	assert_contains(upmu_last_error()->what, "no such process");
	options->target = UPMU_TARGET_THREADS;
	assert_fails(upmu_open(&set, "page-faults", options), ESRCH);
	assert_contains(upmu_last_error()->what, "no such thread");
}

TEST(a_cpu_and_the_machine_see_every_task)
{
	char list[16];

	require_cpus();
	int cpu = stay_on_this_cpu();
	snprintf(list, sizeof list, "%d", cpu);
	struct upmu_set *machine = start_set("page-faults,cpu-clock", WHOLE_MACHINE);
	struct upmu_set *one =
		start_set("page-faults", OPTIONS(.target = UPMU_TARGET_CPUS, .cpus = list));
	touch_in_new_child(2000);
	assert_ok(upmu_stop(one));

	assert_true(read_first(one).count >= 2000);
	assert_int_equal(read_first(one).scope, UPMU_SCOPE_CPU);
	assert_true(read_cpu(machine, cpu, 0).at[0].count >= read_first(one).count);
	assert_int_equal(read_first(machine).scope, UPMU_SCOPE_SYSTEM);
	assert_int_equal(read_first(machine).quality, UPMU_MEASURED);
	assert_int_equal(read_first(machine).flags, 0);
	assert_int_equal(upmu_read_parts(machine, NULL, 0, 0), 2 * sysconf(_SC_NPROCESSORS_ONLN));
	upmu_close(one);
	upmu_close(machine);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ALSO_AS_NOBODY(the_calling_thread_counts_only_while_started),
		ALSO_AS_NOBODY(a_reset_disturbs_no_other_set),
		ALSO_AS_NOBODY(new_tasks_are_counted_only_with_inheritance),
		ALSO_AS_NOBODY(a_command_is_counted_from_its_exec_with_its_children),
		cmocka_unit_test(a_delayed_set_misses_what_came_before_its_start),
		cmocka_unit_test(so_does_one_that_was_stopped_at_the_exec),
		ALSO_AS_NOBODY(a_process_is_counted_thread_by_thread),
		ALSO_AS_NOBODY(a_thread_is_counted_without_its_siblings),
		cmocka_unit_test(a_task_named_twice_is_counted_once),
		ALSO_AS_NOBODY(a_task_that_has_ended_is_an_error),
		cmocka_unit_test(a_cpu_and_the_machine_see_every_task),
	};

	return RUN_TESTS(tests);
}
