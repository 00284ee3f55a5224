/* SPDX-License-Identifier: MIT */
/* Every allocation and every call into the kernel fails in turn. Nothing may leak or mislead. */
#include "allocations.h"
#include "fake/kernel.h"
#include "sets.h"
#include "tree.h"

static void boot(void)
{
	fake_boot_hybrid(2, 8);
	fake_add_pmu((struct fake_pmu){"imc_0", 20, FAKE_UNCORE, CPU(0), .counters = 4});
	tree_write("event=0", TREE_PMUS "imc_0/events/reads");
	tree_write("MiB", TREE_PMUS "imc_0/events/reads.unit");
	tree_write("256", TREE_TRACEPOINTS "sched/sched_switch/id");
}

static bool succeeded(int result)
{
	if (result >= 0)
		return true;
	assert_int_equal(upmu_last_error()->code, -result);
	assert_true(last_error_is_complete());
	if (allocations.failing && result != -ENOMEM)
		fail_msg("allocation %ld was reported as: %s", allocations.failing,
		         upmu_last_error()->text);
	return false;
}

/* A value is right, or says that it is not. Every event here occurs once a step. */
static void check_value(struct upmu_value value, uint64_t steps)
{
	bool admits = value.quality >= UPMU_ESTIMATE || (value.flags & UPMU_VALUE_GAP);

	if (admits ? !*value.note : value.count != steps)
		fail_msg("with call %ld or allocation %ld failing, %s is %llu, %s (%s)",
		         fake.failing_call, allocations.failing, value.event,
		         (unsigned long long)value.count, upmu_quality_name(value.quality),
		         value.note);
}

static void count(const char *events, const struct upmu_options *options)
{
	struct upmu_set *set;

	if (!succeeded(upmu_open(&set, events, options))) {
		assert_null(set);
		return;
	}
	if (succeeded(upmu_start(set))) {
		RUN(.cpu = 0, .steps = 100, .switches = 100);
		fake_set_online(3, false);
		succeeded(upmu_dispatch(set, 0));
		read_all(set, 0);
		fake_set_online(3, true);
		RUN(.cpu = 0, .steps = 10, .switches = 10);
		succeeded(upmu_stop(set));
		struct values values = read_all(set, 0);
		/* Not the last event: it may come from /proc, where the fake's work does not show.
		 */
		for (int i = 0; i + 1 < values.count; i++)
			check_value(values.at[i], 110);
	}
	upmu_close(set);
}

static void count_a_thread(void)
{
	count("{cycles,r0},imc/reads/,sched:*,cpu_core/event=0,name=x/,duration_time", NULL);
}

static void count_a_process_without_privilege(void)
{
	pid_t pid = getpid();

	fake_drop_privilege(2);
	count("cycles,{cycles,cycles:k}:W,imc/reads/,cs",
	      OPTIONS(.target = UPMU_TARGET_PROCESSES, .pids = &pid, .pid_count = 1));
}

static void count_the_machine(void)
{
	count("{cycles,r0},imc/reads/,page-faults", WHOLE_MACHINE);
}

static void sample_the_machine(void)
{
	struct calls calls = {0};

	count("{cycles,r0/period=0/}:D,page-faults",
	      OPTIONS(.target = UPMU_TARGET_MACHINE, NOTING(&calls), .period = 10));
}

static void misspell(void)
{
	struct upmu_plan *plan;
	int result = upmu_plan_open(&plan, "cycles,cpu_core/evnt=1/", NULL);

	assert_true(result == -ENOENT || result == -ENOMEM);
	assert_true(last_error_is_complete());
}

static int check_listing(const struct upmu_listing *listing, void *context)
{
	(void)context;
	assert_true(*listing->event && (listing->usable || *listing->note));
	return 0;
}

static void list(void)
{
	succeeded(upmu_list(NULL, "*[de]s/", check_listing, NULL));
}

static int check_finding(const struct upmu_finding *finding, void *context)
{
	(void)context;
	assert_true(*finding->topic && *finding->detail);
	return 0;
}

static void diagnose(void)
{
	succeeded(upmu_diagnose(NULL, check_finding, NULL));
}

/* Runs it with the first failing, then the second, until it ends before the one that would. */
static void fail_each(void (*scenario)(void), long *done, long *failing)
{
	/* The thread's record of errors is made on first use, and kept. */
	upmu_last_error();
	int descriptors = open_descriptors();
	long live = allocations.live, turn = 0;

	do {
		*done = 0;
		*failing = ++turn;
		scenario();
		assert_int_equal(allocations.live, live);
		assert_int_equal(fake.events, 0);
		assert_int_equal(fake.mappings, 0);
		assert_int_equal(open_descriptors(), descriptors);
	} while (*done >= turn);
	*failing = 0;
	assert_true(turn > 1);
}

static void fail_each_allocation(void (*scenario)(void))
{
	boot();
	fail_each(scenario, &allocations.made, &allocations.failing);
}

static void fail_each_call(void (*scenario)(void))
{
	static const int codes[] = {ENOMEM, EMFILE, EINVAL, EACCES, ENODEV, EIO};

	boot();
	for (size_t i = 0; i < LENGTH(codes); i++) {
		fake.failing_code = codes[i];
		fail_each(scenario, &fake.calls, &fake.failing_call);
	}
}

TEST(allocations_fail_for_a_thread)
{
	fail_each_allocation(count_a_thread);
}

TEST(allocations_fail_for_a_process)
{
	fail_each_allocation(count_a_process_without_privilege);
}

TEST(allocations_fail_for_the_machine)
{
	fail_each_allocation(count_the_machine);
}

TEST(allocations_fail_with_handlers)
{
	fail_each_allocation(sample_the_machine);
}

TEST(allocations_fail_while_an_error_is_explained)
{
	fail_each_allocation(misspell);
}

TEST(allocations_fail_in_a_listing)
{
	fail_each_allocation(list);
}

TEST(allocations_fail_in_a_diagnosis)
{
	fail_each_allocation(diagnose);
}

TEST(calls_fail_for_a_thread)
{
	fail_each_call(count_a_thread);
}

TEST(calls_fail_for_a_process)
{
	fail_each_call(count_a_process_without_privilege);
}

TEST(calls_fail_for_the_machine)
{
	fail_each_call(count_the_machine);
}

TEST(calls_fail_with_handlers)
{
	fail_each_call(sample_the_machine);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(allocations_fail_for_a_thread),
		cmocka_unit_test(allocations_fail_for_a_process),
		cmocka_unit_test(allocations_fail_for_the_machine),
		cmocka_unit_test(allocations_fail_with_handlers),
		cmocka_unit_test(allocations_fail_while_an_error_is_explained),
		cmocka_unit_test(allocations_fail_in_a_listing),
		cmocka_unit_test(allocations_fail_in_a_diagnosis),
		cmocka_unit_test(calls_fail_for_a_thread),
		cmocka_unit_test(calls_fail_for_a_process),
		cmocka_unit_test(calls_fail_for_the_machine),
		cmocka_unit_test(calls_fail_with_handlers),
	};

	return RUN_TESTS(tests);
}
