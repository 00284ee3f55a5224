/* SPDX-License-Identifier: MIT */
/* Handles that a child inherits. */
#include <fcntl.h>

#include "real.h"

static struct upmu_set *set;
static struct upmu_command *command;
static struct calls calls;

/* `body` gives 0, or the line of its first wrong result. */
static void check_in_child(int (*body)(void))
{
	int *line =
		mmap(NULL, sizeof *line, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int status = -1;

	assert_true(line != MAP_FAILED);
	pid_t child = fork();
	if (child == 0) {
		*line = body();
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	if (*line)
		fail_msg("the child failed at line %d", *line);
}

#define CHECK(condition)                                                                           \
	if (!(condition))                                                                          \
	return __LINE__

static int use_the_parents_set(void)
{
	struct upmu_value value = UPMU_INIT(upmu_value);

	CHECK(upmu_read(set, &value, 1, 0) == -ECHILD);
	CHECK(strstr(upmu_last_error()->why, "fork"));
	CHECK(upmu_read_parts(set, &value, 1, 0) == -ECHILD);
	CHECK(upmu_start(set) == -ECHILD);
	CHECK(upmu_stop(set) == -ECHILD);
	CHECK(upmu_reset(set) == -ECHILD);
	CHECK(upmu_fd(set) == -ECHILD);
	CHECK(upmu_dispatch(set, 0) == -ECHILD);
	CHECK(upmu_change_period(set, 0, 5) == -ECHILD);
	CHECK(upmu_overflow_counts(set, 0,
	                           &(struct upmu_overflow_counts)UPMU_INIT(upmu_overflow_counts)) ==
	      -ECHILD);
	CHECK(upmu_event_info(set, 0, &(struct upmu_event_info)UPMU_INIT(upmu_event_info)) ==
	      -ECHILD);
	return 0;
}

TEST(a_child_cannot_use_its_parents_set)
{
	require_own_tasks();
	/* Its page is not mapped in the child, so a read that went ahead would crash. */
	set = start_set("task-clock", NULL);
	read_first(set);
	check_in_child(use_the_parents_set);
	upmu_close(set);
}

static int close_and_open_another(void)
{
	struct upmu_value value = UPMU_INIT(upmu_value);
	struct upmu_set *own;

	/* Opened first, so that its mappings may take the addresses of the parent's. */
	CHECK(upmu_open(&own, "page-faults", OPTIONS(NOTING(&calls), .period = 1000)) == 0);
	upmu_close(set);
	calls.count = 0;
	CHECK(upmu_start(own) == 0);
	touch_pages(2000);
	CHECK(upmu_dispatch(own, 0) == 2);
	CHECK(upmu_read(own, &value, 1, 0) == 1 && value.count >= 2000);
	upmu_close(own);
	return 0;
}

TEST(a_childs_close_leaves_the_parent_counting)
{
	require_own_tasks();
	set = start_set("page-faults", OPTIONS(NOTING(&calls), .period = 1000));
	assert_ok(upmu_fd(set));
	touch_pages(1000);
	check_in_child(close_and_open_another);
	touch_pages(2000);
	assert_faults(read_first(set), 3000);
	assert_int_equal(drain(set), 3);
	upmu_close(set);
}

TEST(a_childs_close_leaves_the_parents_thread_running)
{
	require_own_tasks();
	set = start_set("page-faults",
	                OPTIONS(.flags = UPMU_OPEN_THREAD, NOTING(&calls), .period = 1000));
	check_in_child(close_and_open_another);
	touch_pages(2000);
	AWAIT(__atomic_load_n(&calls.count, __ATOMIC_ACQUIRE) >= 2);
	upmu_close(set);
}

static int use_and_close_the_command(void)
{
	CHECK(upmu_command_run(command) == -ECHILD);
	CHECK(upmu_command_wait(command, NULL, 0) == -ECHILD);
	CHECK(upmu_command_fd(command) == -ECHILD);
	upmu_command_close(command);
	return 0;
}

TEST(a_child_cannot_run_or_end_its_parents_command)
{
	assert_ok(upmu_command_prepare(&command, (const char *[]){"sh", "-c", "exit 7", NULL}));
	check_in_child(use_and_close_the_command);
	assert_int_equal(run_to_the_end(command).status, W_EXITCODE(7, 0));
	upmu_command_close(command);
}

static int inheritable_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++)
		count += fcntl(fd, F_GETFD) == 0;
	return count;
}

TEST(every_descriptor_closes_on_exec)
{
	int before = inheritable_descriptors();

	assert_ok(upmu_command_prepare(&command, (const char *[]){"true", NULL}));
	upmu_command_fd(command);
	set = start_set("page-faults,cs",
	                OPTIONS(.target = UPMU_TARGET_MACHINE, .flags = UPMU_OPEN_THREAD));
	assert_int_equal(inheritable_descriptors(), before);
	upmu_close(set);
	upmu_command_close(command);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_child_cannot_use_its_parents_set),
		cmocka_unit_test(a_childs_close_leaves_the_parent_counting),
		cmocka_unit_test(a_childs_close_leaves_the_parents_thread_running),
		cmocka_unit_test(a_child_cannot_run_or_end_its_parents_command),
		cmocka_unit_test(every_descriptor_closes_on_exec),
	};

	return RUN_TESTS(tests);
}
