/* SPDX-License-Identifier: MIT */
/* What markers add up on one thread. The program's own event makes every count exact. */
#include <dlfcn.h>
#include <upmu/app.h>
#include <upmu/metric.h>

#include "real.h"
#include "results.h"

UPMU_DEFINE_EVENT(items, "Items handled");

TEST(nested_regions_include_what_is_within)
{
	watch("app:items");
	UPMU_FIRE(items, 1000);
	for (int i = 0; i < 10; i++) {
		UPMU_REGION_BEGIN(outer);
		UPMU_FIRE(items, 1);
		for (int j = 0; j < 3; j++) {
			UPMU_REGION_BEGIN("inner part");
			UPMU_FIRE(items, 5);
			UPMU_REGION_END("inner part");
		}
		UPMU_REGION_END(outer);
		UPMU_FIRE(items, 1000);
	}
	assert_int_equal(snapshot(0), 2);
	struct result outer = result_at(0), inner = result_at(1);
	assert_string_equal(outer.region.name, "outer");
	assert_string_equal(inner.region.name, "inner part");
	assert_measured(outer.CALLS, 10);
	assert_measured(inner.CALLS, 30);
	assert_measured(outer.EVENT(0), 160);
	assert_measured(inner.EVENT(0), 150);
	assert_string_equal(inner.EVENT(0).event, "app:items");
	assert_string_equal(inner.EVENT(0).source, "app/items/");
	assert_int_equal(outer.SELF_TIME.count + inner.TIME.count, outer.TIME.count);
	assert_int_equal(inner.SELF_TIME.count, inner.TIME.count);
	assert_value(outer.OVERHEAD, UPMU_ESTIMATE,
	             10 * (uint64_t)summary.inside_ns + 30 * (uint64_t)summary.pair_ns);
	assert_int_equal(summary.problem_count, 0);
}

TEST(every_way_to_name_a_region_finds_the_same_one)
{
	char name[] = "same";

	watch("");
	UPMU_REGION_BEGIN(same);
	UPMU_REGION_END("same");
	upmu_region_begin(name);
	name[0] = 'X';
	UPMU_REGION_END(same);
	assert_int_equal(snapshot(0), 1);
	assert_measured(result_of("same").CALLS, 2);
	assert_int_equal(summary.value_count, UPMU_REGION_FIRST_EVENT);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void descend(int depth)
{
	UPMU_REGION_SCOPE(descend);

	UPMU_FIRE(items, 1);
	if (depth == 1)
		return;
	descend(depth - 1);
}

TEST(recursion_is_counted_once)
{
	watch("app:items");
	descend(20);
	descend(5);
	snapshot(0);
	struct result result = result_of("descend");
	assert_measured(result.CALLS, 25);
	assert_measured(result.EVENT(0), 25);
	assert_int_equal(result.SELF_TIME.count, result.TIME.count);
}

TEST(depth_has_a_limit_and_says_so)
{
	watch("app:items");
	descend(UPMU_MAX_REGION_DEPTH + 7);
	snapshot(0);
	assert_measured(result_of("descend").CALLS, UPMU_MAX_REGION_DEPTH);
	assert_measured(result_of("descend").EVENT(0), UPMU_MAX_REGION_DEPTH + 7);
	assert_int_equal(problem_of(UPMU_REGION_TOO_DEEP, "descend").count, 7);
	assert_int_equal(summary.problem_count, 1);
}

TEST(misused_markers_are_named_and_spoil_nothing_else)
{
	watch("app:items");
	UPMU_REGION_BEGIN(outer);
	for (int i = 0; i < 200; i++)
		UPMU_REGION_BEGIN(leaky);
	UPMU_FIRE(items, 4);
	UPMU_REGION_END(outer);
	UPMU_REGION_BEGIN(left);
	UPMU_REGION_END(stray);
	descend(2);

	assert_int_equal(snapshot(0), 2);
	assert_measured(result_of("outer").EVENT(0), 4);
	assert_measured(result_of("descend").EVENT(0), 2);
	struct upmu_region_problem problem = problem_of(UPMU_REGION_MISMATCHED, "leaky");
	assert_int_equal(problem.count + problem_of(UPMU_REGION_TOO_DEEP, "leaky").count, 200);
	assert_contains(problem.what, "'outer' ended while 'leaky' was open");
	assert_contains(problem_of(UPMU_REGION_UNBEGUN, "stray").why, "'left'");
	assert_int_equal(problem_of(UPMU_REGION_UNENDED, "left").count, 1);
	assert_int_equal(summary.problem_count, 4);
}

static void pass_through(const char *name)
{
	upmu_region_begin(name);
	upmu_region_end(name);
}

TEST(names_have_limits_and_say_so)
{
	char name[UPMU_MAX_REGION_NAME_BYTES + 2] = "";

	watch("");
	memset(name, 'n', UPMU_MAX_REGION_NAME_BYTES + 1);
	pass_through(name);
	pass_through(name + 1);
	pass_through("");
	pass_through(NULL);
	for (int i = 0; i < UPMU_MAX_REGIONS; i++) {
		snprintf(name, sizeof name, "region %d", i);
		pass_through(name);
	}
	assert_int_equal(snapshot(0), UPMU_MAX_REGIONS);
	assert_int_equal(strlen(result_at(0).region.name), UPMU_MAX_REGION_NAME_BYTES);
	assert_int_equal(problem_of(UPMU_REGION_BAD_NAME, "").count, 4);
	assert_contains(problem_of(UPMU_REGION_BAD_NAME, "").what, "'nnnn");
}

TEST(reset_belongs_to_one_handle)
{
	struct upmu_regions *first;

	watch("app:items");
	first = regions;
	descend(3);
	snapshot(UPMU_READ_RESET);
	snapshot(0);
	assert_measured(result_of("descend").CALLS, 0);
	descend(2);
	snapshot(UPMU_READ_RESET);
	assert_measured(result_of("descend").EVENT(0), 2);
	upmu_regions_close(first);
	watch(NULL);
	snapshot(0);
	assert_measured(result_of("descend").EVENT(0), 5);
}

TEST(only_passes_that_were_on_throughout_count)
{
	watch("app:items");
	UPMU_REGION_BEGIN(spanning);
	descend(1);
	assert_ok(upmu_regions_stop(regions));
	assert_ok(upmu_regions_stop(regions));
	descend(10);
	assert_ok(upmu_regions_start(regions));
	descend(2);
	UPMU_REGION_END(spanning);
	assert_int_equal(snapshot(0), 1);
	assert_measured(result_of("descend").EVENT(0), 3);
	assert_int_equal(summary.problem_count, 0);
}

TEST(a_region_s_values_feed_a_metric)
{
	struct upmu_value each = UPMU_INIT(upmu_value);
	struct upmu_metric *metric;

	require_own_tasks();
	watch("page-faults:u,task-clock");
	for (int i = 0; i < 4; i++) {
		UPMU_REGION_BEGIN(touch);
		touch_pages(1000);
		UPMU_REGION_END(touch);
		touch_pages(500);
	}
	snapshot(0);
	struct result result = result_of("touch");
	assert_faults(result.EVENT(0), 4000);
	assert_string_equal(result.EVENT(1).unit, "msec");
	assert_true(fabs(result.EVENT(1).value * 1e6 - (double)result.EVENT(1).count) < 1);
	assert_ok(upmu_metric_open(&metric, "each=page-faults:u/region:calls"));
	assert_ok(upmu_metric_evaluate(metric, result.at, summary.value_count, &each));
	assert_true(each.value == (double)result.EVENT(0).count / 4);
	upmu_metric_close(metric);
}

TEST(an_event_without_a_value_says_why)
{
	watch("app:itmes,app:items");
	descend(1);
	snapshot(0);
	assert_unavailable(result_of("descend").EVENT(0), "app:items");
	assert_measured(result_of("descend").EVENT(1), 1);
}

TEST(a_child_has_its_own_totals)
{
	watch("app:items");
	descend(3);
	UPMU_REGION_BEGIN(forking);
	pid_t child = fork();
	descend(child ? 1 : 10);
	UPMU_REGION_END(forking);
	if (!child) {
		assert_fails(upmu_regions_read(regions, NULL, 0), ECHILD);
		upmu_regions_close(regions);
		watch(NULL);
		assert_int_equal(snapshot(0), 1);
		assert_measured(result_of("descend").EVENT(0), 10);
		assert_int_equal(summary.problem_count, 0);
		_exit(0);
	}
	assert_child_passes(child);
	snapshot(0);
	assert_measured(result_of("descend").EVENT(0), 4);
	assert_measured(result_of("forking").EVENT(0), 1);
}

TEST(unwatched_markers_turn_themselves_off)
{
	struct upmu_region_site site = {1, "idle"};
	int descriptors = open_descriptors();

	assert_fails(upmu_regions_open(&regions, NULL, NULL), ENODATA);
	errno = EDOM;
	upmu_region_begin_at(&site);
	pass_through("idle");
	assert_int_equal(errno, EDOM);
	assert_int_equal(site.state, 0);
	assert_int_equal(open_descriptors(), descriptors);
	assert_fails(upmu_regions_open(&regions, "", NULL), EBUSY);
	assert_contains(upmu_last_error()->fix, "before the first marker");
}

TEST(bad_requests_are_refused)
{
	char many[3 * UPMU_MAX_REGION_EVENTS + 3] = "cs";
	struct upmu_regions *other;
	struct upmu_value value = UPMU_INIT(upmu_value);

	for (size_t i = 0; i < UPMU_MAX_REGION_EVENTS; i++)
		memcpy(many + 2 + 3 * i, ",cs", sizeof ",cs");
	assert_fails(upmu_regions_open(&other, many, NULL), E2BIG);
	assert_fails(upmu_regions_open(&other, "task-clok", NULL), ENOENT);
	assert_fails(upmu_regions_open(&other, "", WHOLE_MACHINE), EINVAL);
	assert_fails(upmu_regions_open(&other, "", OPTIONS(.flags = UPMU_OPEN_INHERIT)), EINVAL);
	watch("");
	assert_fails(upmu_regions_open(&other, "", NULL), EBUSY);
	assert_fails(upmu_regions_attach(regions, NULL), EINVAL);
	assert_fails(upmu_regions_read(regions, NULL, 0x8000), EINVAL);
	assert_int_equal(snapshot(0), 0);
	assert_true(isnan(summary.pair_ns));
	assert_fails(upmu_regions_values(regions, 0, &value, 1), EINVAL);
	errno = EDOM;
	descend(1);
	assert_int_equal(errno, EDOM);
	snapshot(0);
	assert_fails(upmu_regions_values(regions, 0, &value, 1), ENOSPC);
}

TEST(a_shared_object_may_be_unloaded)
{
	const char *path = getenv("UPMU_REGION_PLUGIN");

	if (!path)
		SKIP("UPMU_REGION_PLUGIN is not set");
	watch("");
	for (int load = 0; load < 3; load++) {
		void *plugin = dlopen(path, RTLD_NOW);

		assert_non_null(plugin);
		((void (*)(void))dlsym(plugin, "begin_in_plugin"))();
		assert_int_equal(dlclose(plugin), 0);
		assert_null(dlopen(path, RTLD_NOW | RTLD_NOLOAD));
		UPMU_REGION_END(plugin);
	}
	snapshot(0);
	assert_measured(result_of("plugin").CALLS, 3);
	assert_measured(result_of("unloading").CALLS, 3);
	assert_int_equal(summary.problem_count, 0);
}

/* scopes.cc, where there is a C++ compiler. */
__attribute__((weak)) int run_cxx_scopes(int rounds);

TEST(cxx_scopes_end_on_return_and_on_throw)
{
	if (!run_cxx_scopes)
		SKIP("the compiler has no C++");
	watch("");
	assert_int_equal(run_cxx_scopes(6), 3);
	snapshot(0);
	assert_measured(result_of("template").CALLS, 6);
	assert_measured(result_of("same line").CALLS, 6);
	assert_measured(result_of("lambda").CALLS, 6);
	assert_int_equal(summary.problem_count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nested_regions_include_what_is_within),
		cmocka_unit_test(every_way_to_name_a_region_finds_the_same_one),
		cmocka_unit_test(recursion_is_counted_once),
		cmocka_unit_test(depth_has_a_limit_and_says_so),
		cmocka_unit_test(misused_markers_are_named_and_spoil_nothing_else),
		cmocka_unit_test(names_have_limits_and_say_so),
		cmocka_unit_test(reset_belongs_to_one_handle),
		cmocka_unit_test(only_passes_that_were_on_throughout_count),
		cmocka_unit_test(a_region_s_values_feed_a_metric),
		cmocka_unit_test(an_event_without_a_value_says_why),
		cmocka_unit_test(a_child_has_its_own_totals),
		cmocka_unit_test(unwatched_markers_turn_themselves_off),
		cmocka_unit_test(bad_requests_are_refused),
		cmocka_unit_test(a_shared_object_may_be_unloaded),
		cmocka_unit_test(cxx_scopes_end_on_return_and_on_throw),
		AS_NOBODY(a_region_s_values_feed_a_metric),
	};

	return RUN_TESTS(tests);
}
