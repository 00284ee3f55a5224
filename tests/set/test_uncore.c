/* SPDX-License-Identifier: MIT */
/* PMUs that are shared between CPUs, and what sysfs says about their events. */
#include "fake/kernel.h"
#include "sets.h"
#include "tree.h"

static struct fake_pmu *add_controller(const char *name, uint32_t type)
{
	tree_write("event=1", TREE_PMUS "%s/events/reads", name);
	tree_write("0.25", TREE_PMUS "%s/events/reads.scale", name);
	tree_write("MiB", TREE_PMUS "%s/events/reads.unit", name);
	return fake_add_pmu(
		(struct fake_pmu){name, type, FAKE_UNCORE, CPU(0) | CPU(2), .counters = 2});
}

static struct fake_pmu *boot_two_sockets(void)
{
	fake_boot(CPUS(0, 3), CPUS(0, 3));
	for (int cpu = 0; cpu < 4; cpu++)
		tree_write(cpu < 2 ? "36" : "8442", TREE_CPUS "cpu%d/topology/physical_package_id",
		           cpu);
	return add_controller("uncore_imc_0", 20);
}

static void run_everywhere(uint64_t steps)
{
	for (int cpu = 0; cpu < 4; cpu++)
		RUN(.cpu = cpu, .steps = steps);
}

TEST(each_instance_is_opened_once_on_each_listed_cpu)
{
	struct fake_pmu *first = boot_two_sockets(), *second = add_controller("uncore_imc_1", 21);
	struct upmu_set *set = start_set("imc/reads/", WHOLE_MACHINE);

	assert_int_equal(fake_cpus_of(first), CPU(0) | CPU(2));
	assert_int_equal(fake_cpus_of(second), CPU(0) | CPU(2));
	run_everywhere(100);
	struct upmu_value value = read_first(set);
	assert_measured(value, 800);
	assert_true(value.value == 200);
	assert_string_equal(value.unit, "MiB");
	assert_int_equal(value.scope, UPMU_SCOPE_SYSTEM);

	struct values parts = read_parts(set, 0);
	assert_int_equal(parts.count, 2);
	assert_int_equal(parts.at[1].cpu, 2);
	assert_measured(parts.at[1], 400);
	assert_unavailable(read_cpu(set, 1, 0).at[0], "not counted on this CPU");
	upmu_close(set);
}

TEST(for_a_task_it_covers_the_machine_and_says_so)
{
	boot_two_sockets();
	struct upmu_set *set = start_set("imc/reads/,page-faults", NULL);

	RUN(.cpu = 2, .tid = 1, .steps = 100);
	struct values values = read_all(set, 0);
	assert_measured(values.at[0], 200);
	assert_int_equal(values.at[0].scope, UPMU_SCOPE_SYSTEM);
	assert_contains(values.at[0].note, "whole machine");
	assert_measured(values.at[1], 0);
	upmu_close(set);
}

TEST(a_cpu_list_chooses_among_the_sockets)
{
	struct fake_pmu *pmu = boot_two_sockets();
	struct upmu_set *set =
		open_set("imc/reads/", OPTIONS(.target = UPMU_TARGET_CPUS, .cpus = "2-3"));

	assert_int_equal(fake_cpus_of(pmu), CPU(2));
	assert_contains(info_of(set, 0).note, "shared hardware");
	upmu_close(set);
}

TEST(instances_are_grouped_and_scaled_each_by_itself)
{
	struct fake_pmu *first = boot_two_sockets(), *second = add_controller("uncore_imc_1", 21);
	struct upmu_set *set = start_set("{imc/event=0/,imc/event=1/}", WHOLE_MACHINE);

	assert_ptr_equal(fake_event(first, 1)->leader, fake_event(first, 0));
	RUN(.steps = 100);
	second->stolen = 1;
	RUN(.steps = 100);
	assert_value(read_all(set, 0).at[0], UPMU_SCALED, 400);
	assert_value(read_all(set, 0).at[1], UPMU_SCALED, 800);
	upmu_close(set);
}

TEST(an_event_that_its_driver_moves_is_not_opened_again)
{
	struct fake_pmu *pmu = boot_two_sockets();
	struct upmu_set *set = start_set("imc/event=0/,page-faults", WHOLE_MACHINE);

	RUN(.cpu = 2, .steps = 100);
	fake_set_online(2, false);
	read_first(set);
	fake_set_online(2, true);
	read_first(set);
	assert_int_equal(fake_cpus_of(pmu), CPU(0) | CPU(3));
	RUN(.cpu = 3, .steps = 10);
	assert_measured(read_first(set), 110);
	assert_int_equal(read_first(set).flags, 0);
	upmu_close(set);
}

TEST(a_per_package_event_is_counted_once_a_socket)
{
	boot_two_sockets();
	struct fake_pmu *pmu =
		fake_add_pmu((struct fake_pmu){"cqm", 21, FAKE_OTHER, .counters = 1});

	tree_write("event=0", TREE_PMUS "cqm/events/bytes");
	tree_write("1", TREE_PMUS "cqm/events/bytes.per-pkg");
	struct upmu_set *set = start_set("cqm/bytes/", WHOLE_MACHINE);
	assert_int_equal(fake_cpus_of(pmu), CPU(0) | CPU(2));
	run_everywhere(100);
	assert_measured(read_first(set), 200);
	upmu_close(set);
}

TEST(a_snapshot_is_a_level_and_not_a_total)
{
	fake_boot(CPU(0), CPU(0));
	fake_add_pmu(
		(struct fake_pmu){"thermal", 20, FAKE_OTHER, .counters = 1, .reads_level = true});
	tree_write("event=0", TREE_PMUS "thermal/events/margin");
	tree_write("1", TREE_PMUS "thermal/events/margin.snapshot");
	struct upmu_set *set = start_set("thermal/margin/", WHOLE_MACHINE);

	assert_int_equal(info_of(set, 0).flags, UPMU_VALUE_LEVEL);
	RUN(.steps = 60);
	assert_measured(read_first(set), 60);
	RUN(.steps = 45);
	assert_measured(read_all(set, UPMU_READ_RESET).at[0], 45);
	RUN(.steps = 50);
	assert_ok(upmu_reset(set));
	assert_measured(read_first(set), 50);
	assert_int_equal(read_first(set).flags, UPMU_VALUE_LEVEL);
	upmu_close(set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_instance_is_opened_once_on_each_listed_cpu),
		cmocka_unit_test(for_a_task_it_covers_the_machine_and_says_so),
		cmocka_unit_test(a_cpu_list_chooses_among_the_sockets),
		cmocka_unit_test(instances_are_grouped_and_scaled_each_by_itself),
		cmocka_unit_test(an_event_that_its_driver_moves_is_not_opened_again),
		cmocka_unit_test(a_per_package_event_is_counted_once_a_socket),
		cmocka_unit_test(a_snapshot_is_a_level_and_not_a_total),
	};

	return RUN_TESTS(tests);
}
