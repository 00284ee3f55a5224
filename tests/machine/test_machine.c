/* SPDX-License-Identifier: MIT */
/* Roots, and where CPUs sit on machines that number them oddly. */
#include "plans.h"
#include "tree.h"

/* "socket die core node" */
static const char *place_of(const char *tree, int cpu)
{
	static char text[64];
	struct upmu_topology at = UPMU_INIT(upmu_topology);
	struct upmu_machine *machine;

	snprintf(text, sizeof text, "sysfs/%s", tree);
	assert_ok(upmu_machine_open(&machine, shared_fixture(text)));
	assert_ok(upmu_machine_topology(machine, cpu, &at));
	upmu_machine_close(machine);
	snprintf(text, sizeof text, "%d %d %d %d", at.socket, at.die, at.core, at.node);
	return text;
}

TEST(ids_may_be_sparse_or_missing)
{
	assert_string_equal(place_of("kunpeng920-2s", 0), "36 -1 -1 0");
	assert_string_equal(place_of("kunpeng920-2s", 127), "8442 -1 -1 3");
	assert_string_equal(place_of("nvidia-gb10", 19), "36 -1 19 0");
	assert_string_equal(place_of("opteron6276-4s", 63), "3 -1 7 7");
	assert_string_equal(place_of("amd-fam10h-sparse-nodes", 47), "3 -1 -1 73");
	assert_string_equal(place_of("power9-gpu-nodes", 88), "8 -1 -1 8");
	assert_string_equal(place_of("cascadelake-ap-2s", 95), "-1 3 -1 7");
	assert_string_equal(place_of("haswell-ep-cpu0-offline", 5), "1 -1 2 1");
	assert_string_equal(place_of("haswell-ep-cpu0-offline", 0), "-1 -1 -1 -1");
	assert_string_equal(place_of("graviton2", 3), "60 -1 3 -1");
	assert_string_equal(place_of("graviton2", 2), "-1 -1 -1 -1");
}

TEST(a_cache_is_known_by_its_lowest_cpu)
{
	struct upmu_topology at = UPMU_INIT(upmu_topology);
	struct upmu_machine *machine;

	assert_ok(upmu_machine_open(&machine, shared_fixture("sysfs/arrowlake-h")));
	assert_ok(upmu_machine_topology(machine, 11, &at));
	assert_int_equal(at.cache, 0);
	assert_ok(upmu_machine_topology(machine, 12, &at));
	assert_int_equal(at.cache, -1);
	upmu_machine_close(machine);
}

TEST(the_machine_is_its_online_cpus)
{
	use_root(shared_fixture("sysfs/haswell-ep-cpu0-offline"));
	assert_machine_plan("cpu-clock", "software(1) 0 @4-20");
	assert_fails(try_plan("cpu-clock", OPTIONS(.target = UPMU_TARGET_CPUS, .cpus = "0")),
	             ENODEV);
	assert_contains(upmu_last_error()->why, "offline");
	use_root(shared_fixture("sysfs/power9-gpu-nodes"));
	assert_machine_plan("cpu-clock", "software(1) 0 @0-15,88-103");
}

TEST(a_root_must_be_a_folder)
{
	struct upmu_machine *machine;

	tree_write("", "file");
	assert_fails(upmu_machine_open(&machine, tree_path("file")), ENOTDIR);
	assert_fails(upmu_machine_open(&machine, tree_path("missing")), ENOENT);
	use_root(tree_path("missing"));
	assert_fails(upmu_machine_open(&machine, NULL), ENOENT);
	assert_contains(upmu_last_error()->what, "UPMU_ROOT");
	assert_ok(upmu_machine_open(&machine, "/"));
	upmu_machine_close(machine);
}

TEST(a_broken_list_of_cpus_is_blamed)
{
	tree_write("0-99999", TREE_CPUS "online");
	use_root(tree_root());
	assert_fails(try_plan("cpu-clock", WHOLE_MACHINE), EINVAL);
	assert_contains(upmu_last_error()->why, "cpu/online");
}

TEST(arm_cores_are_known_by_their_cpus_files)
{
	tree_write("0-3", TREE_CPUS "online");
	tree_write("8", TREE_PMUS "armv8_cortex_a53/type");
	tree_write("0-1", TREE_PMUS "armv8_cortex_a53/cpus");
	tree_write("9", TREE_PMUS "armv8_cortex_a72/type");
	tree_write("2-3", TREE_PMUS "armv8_cortex_a72/cpus");
	tree_write("10", TREE_PMUS "arm_spe_0/type");
	tree_write("0-3", TREE_PMUS "arm_spe_0/cpumask");
	use_root(tree_root());
	assert_machine_plan(
		"cycles",
		"armv8_cortex_a53(0) 800000000 @0-1 + armv8_cortex_a72(0) 900000000 @2-3");
	/* Despite its cpumask, it follows a task. */
	assert_plan("arm_spe//", "arm_spe_0(10) 0");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ids_may_be_sparse_or_missing),
		cmocka_unit_test(a_cache_is_known_by_its_lowest_cpu),
		cmocka_unit_test(the_machine_is_its_online_cpus),
		cmocka_unit_test(a_root_must_be_a_folder),
		cmocka_unit_test(a_broken_list_of_cpus_is_blamed),
		cmocka_unit_test(arm_cores_are_known_by_their_cpus_files),
	};

	return RUN_TESTS(tests);
}
