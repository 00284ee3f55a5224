/* SPDX-License-Identifier: MIT */
/* Counting cgroups, in folders that the test makes beneath its own. */
#include <mntent.h>
#include <sys/stat.h>

#include "real.h"

static char mount_point[256], names[2][1024], paths[2][1400];
static struct worker workers[2];

/* The perf_event controller belongs to version 2 unless a version 1 hierarchy has it. */
static int find_hierarchy(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	int version = 0;

	assert_non_null(mounts);
	for (struct mntent *entry; version != 1 && (entry = getmntent(mounts));) {
		bool is_first =
			strcmp(entry->mnt_type, "cgroup") == 0 && hasmntopt(entry, "perf_event");

		if (is_first || (!version && strcmp(entry->mnt_type, "cgroup2") == 0)) {
			version = is_first ? 1 : 2;
			snprintf(mount_point, sizeof mount_point, "%s", entry->mnt_dir);
		}
	}
	endmntent(mounts);
	return version;
}

static const char *own_cgroup(int version)
{
	static char line[512];
	FILE *file = fopen("/proc/self/cgroup", "re");
	bool found = false;

	assert_non_null(file);
	while (!found && fgets(line, sizeof line, file))
		found = version == 1 ? strstr(line, "perf_event") != NULL
		                     : strncmp(line, "0::", 3) == 0;
	fclose(file);
	assert_true(found);
	line[strcspn(line, "\n")] = '\0';
	return strchr(line, '/');
}

static void remove_cgroups(void)
{
	for (int i = 0; i < 2; i++) {
		if (workers[i].pid)
			workers_end(&workers[i], 1);
		rmdir(paths[i]);
	}
}

/* Makes two cgroups, with a worker in each. */
static void make_cgroups(int version)
{
	require_cpus();
	if (find_hierarchy() != version)
		SKIP("the perf_event controller is not on a mounted version %d hierarchy", version);
	atexit(remove_cgroups);
	for (int i = 0; i < 2; i++) {
		char procs[1500];

		snprintf(names[i], sizeof *names, "%s/upmu-test-%d-%d", own_cgroup(version),
		         getpid(), i);
		snprintf(paths[i], sizeof *paths, "%s%s", mount_point, names[i]);
		if (mkdir(paths[i], 0755) < 0)
			SKIP("cannot make %s: %s", paths[i], strerror(errno));
		workers_start(&workers[i], 1);
		snprintf(procs, sizeof procs, "%s/cgroup.procs", paths[i]);
		FILE *file = fopen(procs, "we");
		if (!file || fprintf(file, "%d", workers[i].pid) < 0 || fclose(file) != 0)
			SKIP("cannot move a child into %s: %s", paths[i], strerror(errno));
	}
}

static void work_everywhere(void)
{
	worker_do(&workers[0], touch_pages, 1000);
	worker_do(&workers[1], touch_in_new_child, 2000);
	touch_pages(4000);
}

#define IN_CGROUPS(...)                                                                            \
	.target = UPMU_TARGET_CGROUPS, .cgroups = (const char *[]){__VA_ARGS__},                   \
	.cgroup_count = LENGTH(((const char *[]){__VA_ARGS__}))

static void check_each_is_counted_apart(int version)
{
	make_cgroups(version);
	struct upmu_set *set =
		start_set("page-faults,cpu-clock", OPTIONS(IN_CGROUPS(names[0], paths[1])));

	work_everywhere();
	struct values values = read_all(set, 0);
	assert_int_equal(values.count, 4);
	assert_faults(values.at[0], 1000);
	assert_faults(values.at[2], 2000);
	assert_true(values.at[3].count > 0);
	assert_int_equal(values.at[0].scope, UPMU_SCOPE_CGROUP);
	assert_string_equal(info_of(set, 1).cgroup, names[0]);
	assert_string_equal(info_of(set, 2).cgroup, paths[1]);
	upmu_close(set);
}

TEST(version_2_cgroups_are_counted_apart)
{
	check_each_is_counted_apart(2);
}

TEST(version_1_cgroups_are_counted_apart)
{
	check_each_is_counted_apart(1);
}

static void make_either_version(void)
{
	make_cgroups(find_hierarchy() == 1 ? 1 : 2);
}

TEST(paired_events_each_have_their_own_cgroup)
{
	make_either_version();
	struct upmu_set *set =
		start_set("faults,faults,faults",
	                  OPTIONS(IN_CGROUPS(names[1], ""), .flags = UPMU_OPEN_PAIR_CGROUPS));

	work_everywhere();
	struct values values = read_all(set, 0);
	assert_int_equal(values.count, 3);
	assert_faults(values.at[0], 2000);
	for (int i = 1; i < 3; i++) {
		assert_true(values.at[i].count >= 7000);
		assert_int_equal(values.at[i].scope, UPMU_SCOPE_SYSTEM);
	}
	upmu_close(set);
	assert_fails(
		upmu_open(&set, "{faults,cs}",
	                  OPTIONS(IN_CGROUPS(names[0], names[1]), .flags = UPMU_OPEN_PAIR_CGROUPS)),
		EINVAL);
	assert_fails(
		upmu_open(&set, "faults",
	                  OPTIONS(IN_CGROUPS(names[0], names[1]), .flags = UPMU_OPEN_PAIR_CGROUPS)),
		EINVAL);
}

TEST(reading_and_resetting_each_cpu_loses_no_count)
{
	uint64_t sum = 0;

	make_either_version();
	struct upmu_set *set = start_set("page-faults", OPTIONS(IN_CGROUPS(names[0])));
	struct upmu_set *reference = start_set("page-faults", OPTIONS(IN_CGROUPS(names[0])));
	worker_tell(&workers[0], touch_pages, 30000);
	for (bool is_last = false; !is_last;) {
		is_last = recv(workers[0].channel, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) == 1;
		for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++)
			sum += read_cpu(set, cpu, UPMU_READ_RESET).at[0].count;
		/* Each read interrupts the worker, which under emulation would never get on. */
		usleep(100);
	}
	workers_end(&workers[0], 1);
	workers[0].pid = 0;
	assert_true(sum >= 30000);
	assert_int_equal(sum + read_first(set).count, read_first(reference).count);
	upmu_close(set);
	upmu_close(reference);
}

TEST(a_cgroups_times_come_from_its_own_account)
{
	make_cgroups(2);
	struct upmu_set *set = start_set("user_time", OPTIONS(IN_CGROUPS(names[0], names[1])));

	worker_do(&workers[0], spin_ms, 60);
	struct values values = read_all(set, 0);
	assert_contains(values.at[0].source, "cpu.stat");
	assert_true(values.at[0].count > values.at[1].count);
	upmu_close(set);
}

TEST(a_missing_cgroup_is_an_error)
{
	struct upmu_set *set;

	assert_fails(upmu_open(&set, "faults", OPTIONS(IN_CGROUPS("upmu-no-such-cgroup"))), ENOENT);
	assert_contains(upmu_last_error()->what, "upmu-no-such-cgroup");
	assert_fails(upmu_open(&set, "faults", OPTIONS(IN_CGROUPS("../../../.."))), ENOENT);
	assert_fails(upmu_open(&set, "faults", OPTIONS(IN_CGROUPS(""))), EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(version_2_cgroups_are_counted_apart),
		cmocka_unit_test(version_1_cgroups_are_counted_apart),
		cmocka_unit_test(paired_events_each_have_their_own_cgroup),
		cmocka_unit_test(reading_and_resetting_each_cpu_loses_no_count),
		cmocka_unit_test(a_cgroups_times_come_from_its_own_account),
		cmocka_unit_test(a_missing_cgroup_is_an_error),
	};

	return RUN_TESTS(tests);
}
