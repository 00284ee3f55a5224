/* SPDX-License-Identifier: MIT */
/* Vendors' names, through libpfm4. */
#include <dlfcn.h>

#include "plans.h"
#include "tree.h"

static bool is_loaded(void)
{
	void *library = dlopen("libpfm.so.4", RTLD_LAZY | RTLD_NOLOAD);

	return library && dlclose(library) == 0;
}

/* A root with this machine's CPU and a core PMU, where libpfm4 takes that CPU for a Skylake. */
static void pretend_skylake(void)
{
#if !defined(__x86_64__) || !__has_include(<perfmon/pfmlib_perf_event.h>)
	SKIP("needs an x86-64 build with libpfm4");
#endif
	tree_write_server();
	tree_write("", "proc/cpuinfo");
	assert_int_equal(unlink(tree_path("proc/cpuinfo")), 0);
	assert_int_equal(symlink("/proc/cpuinfo", tree_path("proc/cpuinfo")), 0);
	use_root(tree_root());
	assert_int_equal(setenv("LIBPFM_FORCE_PMU", "skl", 1), 0);
	if (!dlopen("libpfm.so.4", RTLD_LAZY))
		SKIP("libpfm4 is not installed");
}

/* The codes are those of Intel's manual. */
TEST(a_vendors_name_is_encoded)
{
	pretend_skylake();
	assert_plan("LONGEST_LAT_CACHE:MISS", "cpu(4) 412e");
	assert_plan("longest_lat_cache.reference:u", "cpu(4) 4f2e");
	assert_machine_plan("{skl::MEM_LOAD_RETIRED:L3_MISS,cycles}",
	                    "cpu(4) 20d1 @0-3; cpu(0) 0 @0-3");
	assert_plan("LONGEST_LAT_CACHE:MISS:c=2", "cpu(4) 200412e");
}

TEST(a_miss_says_that_spellings_differ)
{
	pretend_skylake();
	assert_list_fails("task-clock:x", EINVAL, 12, "not a modifier");
	assert_list_fails("cs,no_such.vendor_event", ENOENT, 4, "spellings differ");
	assert_list_fails("LONGEST_LAT_CACHE:NO_SUCH_MASK", ENOENT, 1, "spellings differ");
	assert_list_fails("LONGEST_LAT_CAHCE:MISS", ENOENT, 1,
	                  "did you mean LONGEST_LAT_CACHE:MISS?");
}

static int resolve_listed(const struct upmu_listing *listing, void *count)
{
	assert_string_equal(listing->kind, "vendor");
	assert_ok(try_plan(listing->event, NULL));
	++*(int *)count;
	return 0;
}

TEST(listed_names_resolve)
{
	int count = 0;

	pretend_skylake();
	assert_ok(upmu_list(NULL, "longest_lat_cache:*", resolve_listed, &count));
	assert_int_equal(count, 2);
}

TEST(they_are_refused_under_another_machines_root)
{
	pretend_skylake();
	assert_int_equal(unlink(tree_path("proc/cpuinfo")), 0);
	tree_write("vendor_id : Other\ncpu family : 1\nmodel : 1", "proc/cpuinfo");
	assert_list_fails("LONGEST_LAT_CACHE:MISS", ENOENT, 1, "refused under this root");
}

TEST(other_names_do_not_load_the_library)
{
	assert_ok(try_plan("cycles,LLC-loads,r1a8,task-clock,duration_time,mem:8", NULL));
	assert_false(is_loaded());
	assert_fails(try_plan("no_such.vendor_event", NULL), ENOENT);
	if (!is_loaded())
		SKIP("libpfm4 is not installed, or not built in, so nothing could have loaded it");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_vendors_name_is_encoded),
		cmocka_unit_test(a_miss_says_that_spellings_differ),
		cmocka_unit_test(listed_names_resolve),
		cmocka_unit_test(they_are_refused_under_another_machines_root),
		cmocka_unit_test(other_names_do_not_load_the_library),
	};

	return RUN_TESTS(tests);
}
