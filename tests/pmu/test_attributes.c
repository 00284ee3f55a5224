/* SPDX-License-Identifier: MIT */
/* What reaches perf_event_open for each modifier and term. */
#include <linux/hw_breakpoint.h>

#include "fake/kernel.h"
#include "sets.h"
#include "tree.h"

static struct fake_pmu *core;

static union upmu_perf_attr opened_as(const char *event, const struct upmu_options *options)
{
	if (!core)
		core = fake_boot_plain(4);
	struct upmu_set *set = open_set(event, options);
	const struct fake_event *opened =
		fake_event(core, 0) ? fake_event(core, 0) : fake_event(NULL, 0);

	assert_non_null(opened);
	union upmu_perf_attr whole = opened->whole;
	upmu_close(set);
	return whole;
}

/* The letters of what is left out. */
static const char *excluded_by(const char *event, unsigned flags)
{
	static char letters[8];
	struct perf_event_attr attr = opened_as(event, OPTIONS(.flags = flags)).attr;

	snprintf(letters, sizeof letters, "%s%s%s%s%s%s", attr.exclude_user ? "u" : "",
	         attr.exclude_kernel ? "k" : "", attr.exclude_hv ? "h" : "",
	         attr.exclude_idle ? "I" : "", attr.exclude_guest ? "G" : "",
	         attr.exclude_host ? "H" : "");
	return letters;
}

TEST(modifiers_leave_out_the_rest)
{
	static const char *const cases[][2] = {
		{"cycles", ""},           {"cycles:u", "kh"},       {"cycles:k", "uh"},
		{"cycles:h", "uk"},       {"cycles:uk", "h"},       {"cycles:ukh", ""},
		{"cycles:I", "I"},        {"cycles:G", "H"},        {"cycles:H", "G"},
		{"cycles:GH", ""},        {"cycles:u:H", "khG"},    {"cpu/event=1/k", "uh"},
		{"cpu/event=1/:k", "uh"}, {"r1:u", "kh"},           {"{cycles}:u", "kh"},
		{"{cycles:k}:u", "h"},    {"mem:0x1000:w:u", "kh"}, {"mem:0x1000:u", "kh"},
	};

	for (size_t i = 0; i < LENGTH(cases); i++)
		assert_string_equal(excluded_by(cases[i][0], 0), cases[i][1]);
}

TEST(the_sets_levels_yield_to_an_events_own)
{
	assert_string_equal(excluded_by("cycles", UPMU_OPEN_ALL_USER), "kh");
	assert_string_equal(excluded_by("cycles:H", UPMU_OPEN_ALL_KERNEL), "uhG");
	assert_string_equal(excluded_by("cycles:k", UPMU_OPEN_ALL_USER), "uh");
}

TEST(pinned_exclusive_and_precise_are_passed_on)
{
	struct perf_event_attr plain = opened_as("cycles", NULL).attr;

	assert_false(plain.pinned || plain.exclusive || plain.precise_ip || plain.inherit);
	assert_true(plain.disabled);
	assert_true(opened_as("cycles:D", NULL).attr.pinned);
	assert_true(opened_as("cycles:e", NULL).attr.exclusive);
	assert_int_equal(opened_as("cycles:p", NULL).attr.precise_ip, 1);
}

TEST(all_four_words_are_passed_on)
{
	union upmu_perf_attr whole =
		opened_as("cpu/config=1,config1=4,config2=8,config3=0xffffffffffffffff/", NULL);

	assert_int_equal(whole.attr.type, PERF_TYPE_RAW);
	assert_int_equal(whole.attr.config, 1);
	assert_int_equal(whole.attr.config1, 4);
	assert_int_equal(whole.attr.config2, 8);
	assert_int_equal(whole.words[128 / 8], UINT64_MAX);
}

TEST(a_breakpoint_has_its_address_length_and_access)
{
	struct perf_event_attr attr = opened_as("mem:0x1002/2:w", NULL).attr;

	assert_int_equal(attr.bp_addr, 0x1002);
	assert_int_equal(attr.bp_len, 2);
	assert_int_equal(attr.bp_type, HW_BREAKPOINT_W);
	assert_int_equal(opened_as("mem:0x1000", NULL).attr.bp_type, HW_BREAKPOINT_RW);
	assert_int_equal(opened_as("mem:0x1000:r", NULL).attr.bp_type, HW_BREAKPOINT_R);
	assert_int_equal(opened_as("mem:0x1000:x", NULL).attr.bp_type, HW_BREAKPOINT_X);
}

TEST(an_events_own_pace_comes_before_the_sets)
{
	const struct upmu_options *options = OPTIONS(NOTING(NULL), .period = 500);

	assert_int_equal(opened_as("cycles", options).attr.sample_period, 500);
	assert_int_equal(opened_as("cycles/period=7/", options).attr.sample_period, 7);
	assert_int_equal(opened_as("cycles/period=0/", options).attr.sample_period, 0);
	assert_int_equal(opened_as("cycles/period=7/", NULL).attr.sample_period, 0);
	assert_int_equal(opened_as("cpu/event=1,freq=99/", options).attr.sample_freq, 99);
	assert_true(opened_as("cycles/freq=99/", options).attr.freq);
	/* It would make a software event sample every occurrence. */
	assert_false(opened_as("page-faults", options).attr.sample_type & PERF_SAMPLE_PERIOD);
}

TEST(direct_reads_are_asked_for_only_where_they_can_work)
{
	tree_write("config1:1", TREE_PMUS "cpu/format/rdpmc");
	assert_int_equal(opened_as("cycles", NULL).attr.config1, 2);
	assert_int_equal(opened_as("cycles", WHOLE_MACHINE).attr.config1, 0);
	assert_int_equal(opened_as("cycles", OPTIONS(.flags = UPMU_OPEN_INHERIT)).attr.config1, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(modifiers_leave_out_the_rest),
		cmocka_unit_test(the_sets_levels_yield_to_an_events_own),
		cmocka_unit_test(pinned_exclusive_and_precise_are_passed_on),
		cmocka_unit_test(all_four_words_are_passed_on),
		cmocka_unit_test(a_breakpoint_has_its_address_length_and_access),
		cmocka_unit_test(an_events_own_pace_comes_before_the_sets),
		cmocka_unit_test(direct_reads_are_asked_for_only_where_they_can_work),
	};

	return RUN_TESTS(tests);
}
