/* SPDX-License-Identifier: MIT */
/* Listing events and diagnosing the machine, as users with different rights. */
#include "fake/kernel.h"
#include "sets.h"
#include "tree.h"

static char text[16384];

__attribute__((format(printf, 1, 2))) static int append(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + strlen(text), sizeof text - strlen(text), format, arguments);
	va_end(arguments);
	return 0;
}

static int note_listing(const struct upmu_listing *listing, void *context)
{
	(void)context;
	assert_true(listing->usable || *listing->note);
	return append("%c%s ", listing->usable ? '+' : '-', listing->event);
}

/* Each name after + if it is usable, and - if not. */
static const char *listed(const char *pattern)
{
	*text = '\0';
	assert_ok(upmu_list(NULL, pattern, note_listing, NULL));
	return text;
}

static int note_finding(const struct upmu_finding *finding, void *context)
{
	static const char *const verdicts[] = {"fact", "yes", "partly", "no"};

	(void)context;
	assert_true(finding->verdict <= UPMU_VERDICT_YES || *finding->fix);
	return append("%s: %s: %s\n", finding->topic, verdicts[finding->verdict], finding->detail);
}

static const char *findings(void)
{
	*text = '\0';
	assert_ok(upmu_diagnose(NULL, note_finding, NULL));
	return text;
}

static void boot(void)
{
	struct fake_pmu *core = fake_boot_plain(4);

	core->refuses.config = PERF_COUNT_HW_BUS_CYCLES;
	core->refuses.code = ENOENT;
	fake_add_pmu((struct fake_pmu){"imc_0", 20, FAKE_UNCORE, CPU(0), .counters = 4});
	fake_add_pmu((struct fake_pmu){"imc_1", 21, FAKE_UNCORE, CPU(0), .counters = 4});
	tree_write("event=1", TREE_PMUS "imc_0/events/cas");
	tree_write("event=1", TREE_PMUS "imc_1/events/cas");
	tree_write("MiB", TREE_PMUS "imc_0/events/cas.unit");
	tree_write("MiB", TREE_PMUS "imc_1/events/cas.unit");
	tree_write("300", TREE_TRACEPOINTS "sched/sched_switch/id");
}

TEST(usable_means_that_this_user_can_open_it)
{
	boot();
	assert_string_equal(
		listed("b*s"),
		"+branches +branch-misses -bus-cycles +branch-loads +branch-load-misses ");
	assert_string_equal(listed("pmu"), "+imc/cas/ ");
	assert_string_equal(listed("tracepoint"), "+sched:sched_switch ");
	fake_drop_privilege(2);
	assert_string_equal(listed("pmu"), "-imc/cas/ ");
	assert_string_equal(listed("MIGRAT"), "-cpu-migrations ");
	assert_string_equal(listed("c[s]"), "+context-switches ");
	assert_string_equal(listed("nothing like it"), "");
	assert_int_equal(fake.events, 0);
}

TEST(a_listing_does_not_open_every_tracepoint)
{
	boot();
	for (int i = 0; i < 100; i++)
		tree_write("1", TREE_TRACEPOINTS "many/point%d/id", i);
	assert_contains(listed("many:*"), "+many:point9 +many:point10 ");
	assert_in_range(fake.calls, 1, 16);
}

TEST(many_tracepoints_that_differ_in_rights_are_told_apart)
{
	boot();
	fake_drop_privilege(2);
	for (int i = 0; i < 20; i++)
		tree_write("1", TREE_TRACEPOINTS "syscalls/sys_enter_%d/id", i);
	assert_string_equal(listed("syscalls:sys_enter_19"), "+syscalls:sys_enter_19 ");
	assert_contains(listed("tracepoint"), "-sched:sched_switch ");
	assert_contains(listed("tracepoint"), "+syscalls:sys_enter_19 ");
}

static int stop_at_once(const struct upmu_listing *listing, void *calls)
{
	(void)listing;
	return 40 + ++*(int *)calls;
}

TEST(a_callback_ends_the_walk)
{
	int calls = 0;

	boot();
	assert_int_equal(upmu_list(NULL, NULL, stop_at_once, &calls), 41);
	assert_int_equal(calls, 1);
}

TEST(the_diagnosis_follows_the_users_rights)
{
	boot();
	assert_contains(findings(), "CPU counters: yes");
	assert_contains(text, "whole CPUs: yes");
	assert_contains(text, "shared hardware: yes: imc");
	fake_drop_privilege(2);
	assert_contains(findings(), "CPU counters: partly");
	assert_contains(text, "whole CPUs: no: kernel.perf_event_paranoid is 2");
	fake_drop_privilege(3);
	assert_contains(findings(), "software events: no: kernel.perf_event_paranoid is 3");
	assert_lacks(text, ": yes");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(usable_means_that_this_user_can_open_it),
		cmocka_unit_test(a_listing_does_not_open_every_tracepoint),
		cmocka_unit_test(many_tracepoints_that_differ_in_rights_are_told_apart),
		cmocka_unit_test(a_callback_ends_the_walk),
		cmocka_unit_test(the_diagnosis_follows_the_users_rights),
	};

	return RUN_TESTS(tests);
}
