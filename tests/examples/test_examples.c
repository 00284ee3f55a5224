/* SPDX-License-Identifier: MIT */
/* Runs each example, and checks what it prints. */
#include "real.h"
#include "tree.h"

static char output[1 << 20];

/* Gives the exit status, and leaves both streams in `output`. */
static int run(const char *name, const char *first, const char *second)
{
	const char *folder = getenv("UPMU_EXAMPLES");
	char program[PATH_MAX];
	int status = -1, fd = memfd_create("output", MFD_CLOEXEC);

	if (!folder)
		SKIP("UPMU_EXAMPLES does not name the examples' folder");
	snprintf(program, sizeof program, "%s/%s", folder, name);
	pid_t child = fork();
	if (child == 0) {
		dup2(fd, STDOUT_FILENO);
		dup2(fd, STDERR_FILENO);
		execl(program, name, first, second, NULL);
		_exit(127);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	ssize_t length = pread(fd, output, sizeof output - 1, 0);
	assert_true(length >= 0);
	output[length] = '\0';
	close(fd);
	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}

static double number_after(const char *text, const char *label)
{
	const char *at = strstr(text, label);

	if (!at)
		fail_msg("\"%s\" lacks \"%s\"", text, label);
	return strtod(at + strlen(label), NULL);
}

static void use_machine_without_pmu(void)
{
	tree_write("1", TREE_PMUS "software/type");
	assert_int_equal(setenv("UPMU_ROOT", tree_root(), 1), 0);
}

TEST(self_count_counts_its_own_work)
{
	require_own_tasks();
	assert_int_equal(run("self_count", NULL, NULL), 0);
	assert_true(number_after(output, "task-clock") > 0);
	assert_contains(output, " msec, measured from software/task-clock/");
	/* 64 MiB, in pages of up to 2 MiB. */
	assert_true(number_after(output, "page-faults") >= 32);
	assert_contains(output, "\ninstructions ");
}

TEST(self_count_explains_what_it_cannot_count)
{
	use_machine_without_pmu();
	assert_int_equal(run("self_count", "cycles", NULL), 0);
	assert_contains(output, "unavailable");
	assert_contains(output, "no hardware PMU");
	assert_int_equal(run("self_count", "cylces", NULL), 1);
	assert_contains(output, "fix: did you mean cycles?");
}

TEST(per_cpu_misses_says_why_it_needs_a_pmu)
{
	use_machine_without_pmu();
	assert_int_equal(run("per_cpu_misses", NULL, NULL), 1);
	assert_contains(output, "unavailable\n  why: ");
	assert_contains(output, "no hardware PMU");
	assert_contains(output, "\n  fix: ");
}

TEST(per_cpu_misses_takes_other_events)
{
	long rows = 0;
	double overflows = 0;

	require_cpus();
	assert_int_equal(run("per_cpu_misses", "page-faults/period=1/", "cpu-clock"), 0);
	for (char *rest = output, *line; (line = strsep(&rest, "\n")) && *line;) {
		assert_memory_equal(line, "CPU", 3);
		assert_contains(line, " overflows");
		if (!strstr(line, " measured "))
			continue;
		rows += strstr(line, " cpu-clock ") != NULL;
		overflows += number_after(line, " measured ");
	}
	assert_in_range(rows, sysconf(_SC_NPROCESSORS_ONLN), 5 * sysconf(_SC_NPROCESSORS_ONLN));
	assert_true(overflows > 0);
}

TEST(server_reports_its_regions_when_asked)
{
	assert_int_equal(run("server", "20", NULL), 0);
	assert_string_equal(output, "served 20 requests\n");
	assert_int_equal(setenv("UPMU_EVENTS", "app:bytes", 1), 0);
	assert_int_equal(run("server", "20", NULL), 0);
	assert_int_equal(number_after(output, " page, on 1 thread:"), 16);
	assert_int_equal(number_after(output, " image, on 1 thread:"), 2);
	assert_contains(output, " 2097152      app:bytes ");
}

TEST(noisy_neighbour_tells_the_whole_story)
{
	const char *command = getenv("UPMU");

	require_own_tasks();
	if (!command)
		SKIP("UPMU does not name the command");
	assert_int_equal(setenv("UPMU_STATE_DIR", tree_root(), 1), 0);
	assert_int_equal(run("noisy_neighbour", command, "0.3"), 0);
	assert_true(number_after(output, "alone") > 0);
	assert_true(number_after(output, "beside the batch") > 0);
	assert_true(number_after(output, "protected by upmu") > 0);
	assert_contains(output, "restored    everything");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(noisy_neighbour_tells_the_whole_story),
		cmocka_unit_test(self_count_counts_its_own_work),
		cmocka_unit_test(self_count_explains_what_it_cannot_count),
		cmocka_unit_test(per_cpu_misses_says_why_it_needs_a_pmu),
		cmocka_unit_test(per_cpu_misses_takes_other_events),
		cmocka_unit_test(server_reports_its_regions_when_asked),
	};

	return RUN_TESTS(tests);
}
