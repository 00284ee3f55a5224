/* SPDX-License-Identifier: MIT */
/* Each form of perf's event syntax, and each way to get it wrong. */
#include <locale.h>

#include "plans.h"
#include "tree.h"

static void use_server(void)
{
	tree_write_server();
	use_root(tree_root());
}

static const char *names_in(const char *events)
{
	static char text[1024];
	struct upmu_plan *plan = open_plan(events, NULL);
	size_t used = 0;

	for (size_t i = 0; i < upmu_plan_event_count(plan); i++) {
		struct upmu_alternative best = best_of(plan, i);

		used += (size_t)snprintf(text + used, sizeof text - used, "%s%s", i ? "|" : "",
		                         best.event);
		if (best.group >= 0)
			used += (size_t)snprintf(text + used, sizeof text - used, "#%d",
			                         best.group);
	}
	upmu_plan_close(plan);
	return text;
}

/* The numbers are those of <linux/perf_event.h>. */
TEST(generic_names_and_their_aliases)
{
	use_server();
	assert_plan("cycles,cpu-cycles,CYCLES,instructions",
	            "cpu(0) 0; cpu(0) 0; cpu(0) 0; cpu(0) 1");
	assert_plan("cache-references,cache-misses,branches,branch-instructions",
	            "cpu(0) 2; cpu(0) 3; cpu(0) 4; cpu(0) 4");
	assert_plan("branch-misses,bus-cycles,ref-cycles", "cpu(0) 5; cpu(0) 6; cpu(0) 9");
	assert_plan("stalled-cycles-frontend,idle-cycles-frontend,idle-cycles-backend",
	            "cpu(0) 7; cpu(0) 7; cpu(0) 8");
	assert_plan("cpu-clock,task-clock,faults,cs",
	            "software(1) 0; software(1) 1; software(1) 2; software(1) 3");
	assert_plan("migrations,minor-faults,major-faults",
	            "software(1) 4; software(1) 5; software(1) 6");
	assert_plan("alignment-faults,emulation-faults,dummy",
	            "software(1) 7; software(1) 8; software(1) 9");
	assert_plan("bpf-output,cgroup-switches", "software(1) a; software(1) b");
	assert_unit("task-clock", "msec", 1e-6);
	assert_unit("system_time", "ns", 1);
}

TEST(cache_names_and_their_aliases)
{
	use_server();
	assert_plan("L1-dcache-loads,L1-dcache-load-misses,l1d-write-miss",
	            "cpu(3) 0; cpu(3) 10000; cpu(3) 10100");
	assert_plan("L1-icache-prefetches,LLC-stores,L2-speculative-read-misses",
	            "cpu(3) 201; cpu(3) 102; cpu(3) 10202");
	assert_plan("dTLB-load-misses,Instruction-TLB-read-access,iTLB-misses",
	            "cpu(3) 10003; cpu(3) 4; cpu(3) 10004");
	assert_plan("branch-loads,bpu-load-miss,node-store-misses,LLC",
	            "cpu(3) 5; cpu(3) 10005; cpu(3) 10106; cpu(3) 2");
	assert_fails(try_plan("iTLB-stores", NULL), ENOENT);
	assert_fails(try_plan("LLC-loads-stores", NULL), ENOENT);
	assert_fails(try_plan("LLC-", NULL), ENOENT);
}

TEST(raw_codes)
{
	use_server();
	assert_plan("r1a8,rC0:u,r0x1a8,rffffffffffffffff",
	            "cpu(4) 1a8; cpu(4) c0; cpu(4) 1a8; cpu(4) ffffffffffffffff");
	assert_plan("cpu/r1a8/,cpu/r0x1a8,edge/", "cpu(4) 1a8; cpu(4) 401a8");
}

TEST(terms_fill_their_fields)
{
	use_server();
	assert_plan("cpu/event=0x3c,umask=2,edge,cmask=255/", "cpu(4) ff04023c");
	assert_plan("cpu/umask=0xabcd/", "cpu(4) ab000000cd00");
	assert_plan("cpu/event=010/", "cpu(4) a");
	assert_plan("cpu/ldlat=3,wide=18446744073709551615,filter=0xff/",
	            "cpu(4) 0:3:ffffffffffffffff:ff0");
	assert_plan("cpu/config=5,config1=6,config2=7,config3=8/", "cpu(4) 5:6:7:8");
	assert_plan("cpu//,cpu/cycles/,cpu/LLC-loads/u,software/config=2/",
	            "cpu(4) 0; cpu(0) 0; cpu(3) 2; software(1) 2");
}

TEST(a_pmus_named_events)
{
	use_server();
	assert_plan("cpu/mem-loads/,mem-loads:u,cpu/MEM-LOADS/",
	            "cpu(4) 1cd:3; cpu(4) 1cd:3; cpu(4) 1cd:3");
	assert_plan("cpu/mem-loads,ldlat=30/,cpu/ldlat=4,mem-loads/",
	            "cpu(4) 1cd:1e; cpu(4) 1cd:4");
	assert_plan("stalls,cpu/stalls,edge=0/,cpu/by-mask,umask=7/",
	            "cpu(4) 400a3; cpu(4) a3; cpu(4) 710");
	assert_unit("power/joules/", "Joules", 0.25);
	assert_fails(try_plan("power/joules.scale/", NULL), ENOENT);
}

TEST(one_name_for_numbered_instances)
{
	const char *both = "uncore_imc_0(20) 4 @0,2 + uncore_imc_1(21) 4 @0,2";

	use_server();
	assert_plan("uncore_imc/reads/", both);
	assert_plan("imc/event=4/", both);
	assert_plan("uncore_imc_*/reads/", both);
	assert_plan("reads", both);
	assert_plan("imc_1/reads/", "uncore_imc_1(21) 4 @0,2");
	tree_write("memory0", TREE_PMUS "uncore_imc_0/alias");
	assert_plan("memory0/reads/", "uncore_imc_0(20) 4 @0,2");
}

TEST(tracepoints_and_wildcards)
{
	use_server();
	assert_plan("sched:sched_switch,syscalls:*", "tracepoint(2) 12c; tracepoint(2) 190");
	assert_string_equal(names_in("sched:sched_wak*:k"),
	                    "sched:sched_wakeup:k|sched:sched_waking:k");
	assert_string_equal(names_in("{s?hed:*,*:*_rea[d]},cs"),
	                    "sched:sched_switch#0|sched:sched_wakeup#0|sched:sched_waking#0|"
	                    "syscalls:sys_enter_read#0|cs");
}

TEST(a_tracepoint_without_tracefs_is_unavailable_and_no_error)
{
	use_root(tree_root());
	struct upmu_plan *plan = open_plan("sched:sched_switch", NULL);

	assert_int_equal(best_of(plan, 0).quality, UPMU_UNAVAILABLE);
	assert_contains(best_of(plan, 0).fix, "mount -t tracefs");
	upmu_plan_close(plan);
}

TEST(breakpoints)
{
	use_server();
	assert_plan("mem:0x1000,mem:4096/2:w,mem:0x1000:x",
	            "breakpoint(5) 0:1000:4; breakpoint(5) 0:1000:2; breakpoint(5) 0:1000:8");
	assert_string_equal(names_in("mem:0x1000/8:rw:u,mem:0x1000/name=b/"),
	                    "mem:0x1000/8:rw:u|b");
}

TEST(names_stay_as_written_and_groups_are_numbered)
{
	use_server();
	assert_string_equal(names_in(" cpu-cycles:ukhIGHDWe ,\tcpu/event=1, edge/pp\n"),
	                    "cpu-cycles:ukhIGHDWe|cpu/event=1, edge/pp");
	assert_string_equal(names_in("{cycles,cs}:u,faults,named{ r1 , r2 }"),
	                    "cycles#0|cs#0|faults|r1#1|r2#1");
	assert_string_equal(names_in("cpu/event=1,name=x/,cs/name='a, {b}/'/u,r1/name=y/"),
	                    "x|a, {b}/|y");
}

TEST(a_syntax_error_points_at_its_column)
{
	static const struct {
		const char *list;
		int column;
		const char *words;
	} cases[] = {
		{"", 1, "ends where"},
		{"cycles,", 8, "ends where"},
		{",cycles", 1, "','"},
		{"cycles,,cs", 8, "','"},
		{"cycles cs", 8, "'c'"},
		{"cycles:", 8, "modifier"},
		{":u", 1, "name"},
		{"cycles:uz", 9, "'z' is not a modifier"},
		{"cs,r1a:z", 8, "'z'"},
		{"cycles:pppp", 11, "three"},
		{"cycles:S", 8, "not supported"},
		{"{cycles", 8, "'}'"},
		{"cycles}", 7, "'}'"},
		{"{}", 2, "name"},
		{"{cs,{cs}}", 5, "nest"},
		{"{cs}:", 6, "modifier"},
		{"{cs}:x", 6, "'x'"},
		{"{cs}u", 5, "'u'"},
		{"cpu/event=1", 12, "closing '/'"},
		{"cpu/event=/", 11, "a value"},
		{"cpu/=1/", 5, "a term"},
		{"cpu/edge,/", 10, "a term"},
		{"cpu/event=1/x", 13, "'x'"},
		{"cpu/event=zz/", 11, "takes a number"},
		{"cpu/event=-1/", 11, "takes a number"},
		{"cpu/event=0x/", 11, "takes a number"},
		{"cpu/name='x/", 10, "never closed"},
		{"cpu/name=''/", 10, "empty"},
		{"cpu/name/", 5, "needs a value"},
		{"cs/period/", 4, "needs a value"},
		{"cs/event=1/", 4, "takes no term"},
		{"cpu/stalls,mem-loads/", 12, "both events"},
		{"cpu/cycles,edge/", 5, "no fields"},
		{"cs,cpu/by-mask/", 4, "value for umask"},
		{"mem:", 5, "address"},
		{"mem:0x10/9", 10, "1 to 8"},
		{"mem:0x10:wx", 11, "both"},
		{"page\xe2\x80\x93"
	         "faults",
	         5, "0xe2"},
	};

	use_server();
	for (size_t i = 0; i < LENGTH(cases); i++) {
		int result = try_plan(cases[i].list, NULL);
		const struct upmu_error *error = upmu_last_error();

		if (result != -EINVAL || error->column != cases[i].column ||
		    !strstr(error->why, cases[i].words) || !last_error_is_complete())
			fail_msg("\"%s\" gave %d: %s", cases[i].list, result, error->text);
	}
}

TEST(a_value_too_wide_for_its_field_is_refused)
{
	use_server();
	assert_list_fails("cpu/event=0x100/", ERANGE, 11, "at most 0xff");
	assert_list_fails("cpu/edge=2/", ERANGE, 10, "1 bit,");
	assert_list_fails("cpu/umask=65536/", ERANGE, 11, "16 bits");
	assert_list_fails("cpu/wide=18446744073709551616/", ERANGE, 10, "64 bits");
	assert_list_fails("cs,r10000000000000000", ERANGE, 5, "64 bits");
	assert_list_fails("mem:0x10000000000000000", ERANGE, 5, "64 bits");
	assert_list_fails("cs/period=0x8000000000000000/", ERANGE, 11, "63 bits");
}

TEST(so_is_a_raw_code_between_slashes)
{
	use_server();
	assert_list_fails("cpu/r10000000000000000/", ERANGE, 6, "64 bits");
}

static const char *repeated(const char *start, const char *item, size_t times, const char *end)
{
	static char text[2 * UPMU_MAX_LIST_BYTES];
	char *at = stpcpy(text, start);

	while (times--)
		at = stpcpy(at, item);
	stpcpy(at, end);
	return text;
}

TEST(lists_at_a_limit_pass_and_those_past_it_do_not)
{
	use_server();
	assert_ok(try_plan(repeated("cs", ",cs", UPMU_MAX_EVENTS - 1, ""), NULL));
	assert_list_fails(repeated("cs", ",cs", UPMU_MAX_EVENTS, ""), E2BIG,
	                  3 * UPMU_MAX_EVENTS + 1, "4096");
	assert_ok(try_plan(repeated("{cs", ",cs", UPMU_MAX_GROUP_EVENTS - 1, "}"), NULL));
	assert_list_fails(repeated("{cs", ",cs", UPMU_MAX_GROUP_EVENTS, "}"), E2BIG,
	                  3 * UPMU_MAX_GROUP_EVENTS + 2, "64");
	assert_ok(try_plan(repeated("cs", " ", UPMU_MAX_LIST_BYTES - 2, ""), NULL));
	assert_list_fails(repeated("cs", " ", UPMU_MAX_LIST_BYTES - 1, ""), E2BIG,
	                  UPMU_MAX_LIST_BYTES + 1, "131072");
	assert_fails(try_plan(repeated("", "x", 10000, ""), NULL), E2BIG);
	assert_fails(try_plan(repeated("cpu/edge", ",edge", 1000, "/"), NULL), E2BIG);
	assert_fails(try_plan(repeated("", "{", 100000, ""), NULL), EINVAL);
	assert_fails(try_plan(repeated("*:*", ",*:*", UPMU_MAX_EVENTS / 4, ""), NULL), E2BIG);
	assert_fails(try_plan(repeated("{*:*", ",*:*", UPMU_MAX_GROUP_EVENTS / 4, "}"), NULL),
	             E2BIG);
}

TEST(a_limit_is_found_before_the_machine_is_read)
{
	use_root("/nonexistent");
	assert_fails(try_plan("cs", NULL), ENOENT);
	assert_fails(try_plan(repeated("unknown", ",cs", UPMU_MAX_EVENTS, ""), NULL), E2BIG);
	assert_fails(try_plan(repeated("cs", " ", UPMU_MAX_LIST_BYTES, ""), NULL), E2BIG);
}

TEST(a_misspelt_name_gets_the_nearest)
{
	use_server();
	assert_list_fails("cs,cylces", ENOENT, 4, "did you mean cycles?");
	assert_list_fails("page-fault:u", ENOENT, 1, "did you mean page-faults?");
	assert_list_fails("task_clock", ENOENT, 1, "did you mean task-clock?");
	assert_list_fails("LLC-load-mises", ENOENT, 1, "did you mean LLC-load-misses?");
	assert_list_fails("joule", ENOENT, 1, "did you mean joules?");
	assert_list_fails("sched:sched_swich", ENOENT, 1, "did you mean sched:sched_switch?");
	assert_list_fails("shed:sched_switch", ENOENT, 1, "did you mean sched:sched_switch?");
	assert_list_fails("powr/joules/", ENOENT, 1, "did you mean power?");
	assert_list_fails("cpu/evnt=1/", ENOENT, 5, "did you mean event?");
	assert_list_fails("cpu/mem-load/", ENOENT, 5, "did you mean mem-loads?");
	assert_list_fails("sched:none*", ENOENT, 1, "sched:none*");
	assert_list_fails("PAPI_TOT_CYC", ENOENT, 1, "try cycles");
	assert_list_fails("rapl:::PACKAGE_ENERGY:PACKAGE0", ENOENT, 1, "try energy,");
	assert_list_fails("package-1", ENOENT, 1, "try energy-pkg");
	assert_list_fails("dram", ENOENT, 1, "try energy-ram");
	assert_list_fails("app:*", EINVAL, 5, "upmu list --exe");
	assert_list_fails("qqqqqqqq", ENOENT, 1, "upmu list");
	assert_lacks(upmu_last_error()->text, "did you mean");
}

TEST(a_name_that_two_pmus_have_is_ambiguous)
{
	use_server();
	tree_write("event=1", TREE_PMUS "power/events/reads");
	assert_list_fails("reads", EINVAL, 1, "name the PMU");
	assert_list_fails("*/event=1/", EINVAL, 1, "cannot be added");
}

TEST(a_broken_description_is_blamed)
{
	static const char *const formats[] = {
		"",          "config",    "config:", "config:9-3", "config:0-64",
		"config4:0", "config:0,", "x:1"};
	static const char *const events[] = {"nofield=1", "event=0x100", "event=", "event=1x"};

	use_server();
	for (size_t i = 0; i < LENGTH(formats); i++) {
		tree_write(formats[i], TREE_PMUS "cpu/format/odd");
		assert_list_fails("cpu/odd=1/", EINVAL, 1, "cpu/format/odd");
	}
	for (size_t i = 0; i < LENGTH(events); i++) {
		tree_write(events[i], TREE_PMUS "cpu/events/broken");
		assert_list_fails("cpu/broken/", EINVAL, 1, "cpu/events/broken");
	}
	tree_write("nan", TREE_PMUS "power/events/joules.scale");
	assert_list_fails("power/joules/", EINVAL, 1, "power/events/joules");
	tree_write("ff", TREE_PMUS "power/cpumask");
	assert_list_fails("power/event=1/", EINVAL, 0, "power/cpumask");
}

/* Compiles one whose numbers have a decimal comma, since few machines have one installed. */
static void use_comma_locale(void)
{
	tree_write("LC_NUMERIC\ndecimal_point \"<U002C>\"\nthousands_sep \"\"\ngrouping -1\nEND "
	           "LC_NUMERIC",
	           "comma.source");
	pid_t child = fork();

	if (child == 0) {
		if (chdir(tree_root()) == 0)
			execlp("localedef", "localedef", "--quiet", "-c", "-i", "./comma.source",
			       "./comma", NULL);
		_exit(127);
	}
	assert_int_equal(waitpid(child, NULL, 0), child);
	setenv("LOCPATH", tree_root(), 1);
	if (!setlocale(LC_NUMERIC, "comma"))
		SKIP("localedef could not make a locale with a decimal comma");
	assert_string_equal(localeconv()->decimal_point, ",");
}

TEST(a_scale_is_read_whatever_the_locale)
{
	use_server();
	use_comma_locale();
	assert_unit("power/joules/", "Joules", 0.25);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(generic_names_and_their_aliases),
		cmocka_unit_test(cache_names_and_their_aliases),
		cmocka_unit_test(raw_codes),
		cmocka_unit_test(terms_fill_their_fields),
		cmocka_unit_test(a_pmus_named_events),
		cmocka_unit_test(one_name_for_numbered_instances),
		cmocka_unit_test(tracepoints_and_wildcards),
		cmocka_unit_test(a_tracepoint_without_tracefs_is_unavailable_and_no_error),
		cmocka_unit_test(breakpoints),
		cmocka_unit_test(names_stay_as_written_and_groups_are_numbered),
		cmocka_unit_test(a_syntax_error_points_at_its_column),
		cmocka_unit_test(a_value_too_wide_for_its_field_is_refused),
		cmocka_unit_test(so_is_a_raw_code_between_slashes),
		cmocka_unit_test(lists_at_a_limit_pass_and_those_past_it_do_not),
		cmocka_unit_test(a_limit_is_found_before_the_machine_is_read),
		cmocka_unit_test(a_misspelt_name_gets_the_nearest),
		cmocka_unit_test(a_name_that_two_pmus_have_is_ambiguous),
		cmocka_unit_test(a_broken_description_is_blamed),
		cmocka_unit_test(a_scale_is_read_whatever_the_locale),
	};

	return RUN_TESTS(tests);
}
