/* SPDX-License-Identifier: MIT */
/* Other machines' descriptions. The expected codes are worked out from the trees' own files. */
#include "plans.h"

static void use_tree(const char *name)
{
	char path[NAME_MAX + 8];

	snprintf(path, sizeof path, "sysfs/%s", name);
	use_root(shared_fixture(path));
}

#define RAPL_JOULES 0x1p-32
#define LINE_MIB (64.0 / (1 << 20))

static int check_listing(const struct upmu_listing *listing, void *count)
{
	assert_true(listing->usable || *listing->note);
	if (try_plan(listing->event, WHOLE_MACHINE) < 0)
		assert_contains(upmu_last_error()->what, "missing parameter");
	++*(int *)count;
	return 0;
}

static int check_finding(const struct upmu_finding *finding, void *count)
{
	assert_true(*finding->topic && *finding->detail);
	assert_true(finding->verdict != UPMU_VERDICT_NO || *finding->fix);
	++*(int *)count;
	return 0;
}

static void check_tree(void)
{
	const struct upmu_options *targets[] = {NULL, WHOLE_MACHINE};
	int listed = 0, found = 0;

	for (size_t i = 0; i < LENGTH(targets); i++) {
		struct upmu_plan *plan = open_plan("{cycles,instructions},LLC-load-misses,r1a8,cs,"
		                                   "duration_time,sched:sched_switch,mem:8",
		                                   targets[i]);

		assert_int_equal(upmu_plan_event_count(plan), 8);
		for (size_t event = 0; event < 8; event++) {
			struct upmu_alternative best = best_of(plan, event);

			assert_true(best.quality == UPMU_UNAVAILABLE ? *best.why && *best.fix
			                                             : best.counter_count);
		}
		upmu_plan_close(plan);
	}
	assert_fails(try_plan("no-such-event", NULL), ENOENT);
	assert_ok(upmu_list(NULL, NULL, check_listing, &listed));
	assert_true(listed > 50);
	assert_ok(upmu_diagnose(NULL, check_finding, &found));
	assert_true(found > 5);
}

TEST(every_tree_resolves_lists_and_diagnoses)
{
	struct dirent **entries;
	int count = scandir(shared_fixture("sysfs"), &entries, NULL, alphasort), checked = 0;

	for (int i = 0; i < count; i++) {
		if (!strchr(entries[i]->d_name, '.')) {
			use_tree(entries[i]->d_name);
			check_tree();
			checked++;
		}
		free(entries[i]);
	}
	free(entries);
	assert_true(checked > 0);
}

TEST(alder_lake)
{
	use_tree("rebuilt-alderlake");
	assert_plan("instructions", "cpu_atom(0) c00000001 + cpu_core(0) 400000001");
	assert_machine_plan("LLC-load-misses",
	                    "cpu_atom(3) c00010002 @8-15 + cpu_core(3) 400010002 @0-7");
	assert_plan("r412e", "cpu_atom(12) 412e + cpu_core(4) 412e");
	assert_machine_plan("cpu_atom/cycles/", "cpu_atom(0) c00000000 @8-15");
	assert_plan("cpu_core/event=0xb7,umask=1,offcore_rsp=0x3fbfc00001/",
	            "cpu_core(4) 1b7:3fbfc00001");
	assert_plan("uncore_imc/event=0x22/", "uncore_imc_0(13) 22 @0 + uncore_imc_1(15) 22 @0");
	assert_plan(
		"uncore_imc_free_running/data_total/",
		"uncore_imc_free_running_0(14) 10ff @0 + uncore_imc_free_running_1(16) 10ff @0");
	assert_unit("data_read", "MiB", LINE_MIB);
	assert_plan("power/energy-psys/", "power(17) 5 @0");
	assert_list_fails("cpu/event=1/", ENOENT, 1, "cpu_atom, cpu_core");
}

/* These copies have no type files, and only cpu_core's is fixed. */
TEST(arrow_lake_and_panther_lake)
{
	use_tree("arrowlake-h");
	assert_machine_plan(
		"r3c", "cpu_atom(-1) 3c @4-11 + cpu_core(4) 3c @0-3 + cpu_lowpower(-1) 3c @12-13");
	use_tree("pantherlake-h");
	assert_machine_plan("r3c", "cpu_atom(-1) 3c @2-9 + cpu_core(4) 3c @0-1");
	struct upmu_plan *plan = open_plan("cycles", NULL);
	assert_contains(best_of(plan, 0).why, "cpu_atom has no type");
	upmu_plan_close(plan);
}

TEST(panther_lakes_formats)
{
	use_tree("pantherlake-formats");
	assert_plan("cpu_core/event=0xc4,umask=0x1ff,eq/", "cpu_core(4) 1100000ffc4");
	assert_plan("cpu_core/offcore_rsp=0xffffffffffffffff/", "cpu_core(4) 0:ffffffffffffffff");
	assert_plan("cpu_atom/ldlat=3,acr_mask=6/", "cpu_atom(-1) 0:3:6");
	assert_list_fails("cpu_core/acr_mask=6/", ENOENT, 10, "acr_mask");
}

TEST(ice_lake_server)
{
	use_tree("rebuilt-icelake-sp-2s");
	assert_machine_plan("uncore_imc/cas_count_read/",
	                    "uncore_imc_0(11) f04 @0,32 + uncore_imc_1(12) f04 @0,32");
	/* The free-running PMU sees the same traffic, and must not be added to it. */
	assert_plan("imc/event=4,umask=0x30/",
	            "uncore_imc_0(11) 3004 @0,32 + uncore_imc_1(12) 3004 @0,32");
	assert_plan("uncore_imc_free_running/write/", "uncore_imc_free_running_0(13) 21ff @0,32");
	assert_unit("cas_count_write", "MiB", LINE_MIB);
	assert_plan("power/energy-ram/", "power(14) 3 @0,32");
	assert_unit("power/energy-pkg/", "Joules", RAPL_JOULES);
}

TEST(amd)
{
	use_tree("rebuilt-carrizo");
	assert_plan("power/power-pkg/", "power(12) 1 @0,2");
	assert_unit("power/power-pkg/", "mWatts", 1e-3);
	assert_machine_plan("cpu/event=0x1c0/", "cpu(4) 1000000c0 @0-3");
	use_tree("rebuilt-zen3");
	assert_plan("amd_df/event=0x1c7,umask=0x38/", "amd_df(12) 1000038c7 @0");
	assert_plan("amd_df/event=0x3fff/", "amd_df(12) 1800000f000000ff @0");
	assert_list_fails("amd_df/event=0x4000/", ERANGE, 14, "14 bits");
	use_tree("rebuilt-zen4-2s");
	assert_plan("amd_df/event=0x15f,umask=0x7fe/", "amd_df(12) 10700fe5f @0,32");
	assert_plan("amd_umc/event=0xa,rdwrmask=1/",
	            "amd_umc_0(13) 10a @0 + amd_umc_1(14) 10a @0 + amd_umc_2(15) 10a @32 + "
	            "amd_umc_3(16) 10a @32");
	assert_plan("power/event=2/,power_core/energy-core/",
	            "power(17) 2 @0,32; power_core(18) 1 @0-63");
}

TEST(arm_servers)
{
	use_tree("rebuilt-altra");
	assert_plan("arm_cmn/hnf_mc_reqs/", "arm_cmn_0(11) d0005 @0");
	assert_plan("arm_cmn_0/type=5,bynodeid,nodeid=0x20/", "arm_cmn_0(11) 2080000005 @0");
	assert_plan("arm_dmc620/clkdiv2_rdwr/", "arm_dmc620_10008c000(12) 0:0:290 @0");
	use_tree("rebuilt-kunpeng920");
	assert_plan("flux_rd", "hisi_sccl1_ddrc0(11) 1 @0 + hisi_sccl3_ddrc0(12) 1 @32");
	assert_plan("hisi_sccl3_ddrc0/flux_wr/", "hisi_sccl3_ddrc0(12) 0 @32");
	use_tree("rebuilt-thunderx");
	assert_plan("lmc/bank_conflict2/",
	            "lmc0(11) 4 @0 + lmc1(12) 4 @0 + lmc2(13) 4 @0 + lmc3(14) 4 @0");
	use_tree("rebuilt-coresight");
	assert_machine_plan(
		"cs_etm/cycacc,timestamp,sinkid=0x12345678,configid=1,cc_threshold=256/",
		"cs_etm(11) 10001000:0:112345678:100 @0-1");
}

TEST(go_perfevents_intel)
{
	use_tree("go-perfevent-intel");
	assert_plan("cpu/mem-stores/,cpu/cpu-cycles/,cpu-cycles",
	            "cpu(4) 82d0; cpu(4) 3c; cpu(0) 0");
	assert_plan("fake/splitevent=0xf/,fake/splitevent=0xa/", "fake(4) 2d; fake(4) 24");
	assert_unit("fake/scaled/", "Joules", 2.5e-10);
	assert_unit("fake/united/", "Joules", 1);
}

TEST(power_pmus_with_parameters)
{
	use_tree("pcp-hv24x7-params");
	assert_plan("pmu1/event2,domain=2,core=5/", "pmu1(0) c2000050002");
	assert_list_fails("pmu1/event2,domain=2/", EINVAL, 1, "value for core");
	use_tree("pcp-hvgpci-params");
	assert_plan("pmu1/event5,hw_chip_id=3/", "pmu1(0) 300000050:1808080000");
	assert_list_fails("event1", EINVAL, 1, "value for phys_processor_idx");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_tree_resolves_lists_and_diagnoses),
		cmocka_unit_test(alder_lake),
		cmocka_unit_test(arrow_lake_and_panther_lake),
		cmocka_unit_test(panther_lakes_formats),
		cmocka_unit_test(ice_lake_server),
		cmocka_unit_test(amd),
		cmocka_unit_test(arm_servers),
		cmocka_unit_test(go_perfevents_intel),
		cmocka_unit_test(power_pmus_with_parameters),
	};

	return RUN_TESTS(tests);
}
