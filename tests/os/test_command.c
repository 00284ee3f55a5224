/* SPDX-License-Identifier: MIT */
/* A child that is held just before its exec. */
#include <poll.h>

#include "real.h"
#include "tree.h"

static struct upmu_command *prepare(const char *program, const char *first, const char *second)
{
	struct upmu_command *command = NULL;

	assert_ok(upmu_command_prepare(&command, (const char *[]){program, first, second, NULL}));
	return command;
}

static int status_of(const char *script)
{
	struct upmu_command *command = prepare("sh", "-c", script);
	int status = run_to_the_end(command).status;

	upmu_command_close(command);
	return status;
}

TEST(it_runs_once_and_its_status_stays)
{
	struct upmu_command *command = prepare("sh", "-c", "exit 5");
	struct upmu_exit again = UPMU_INIT(upmu_exit);

	assert_fails(upmu_command_wait(command, NULL, 0), EINVAL);
	assert_int_equal(run_to_the_end(command).status, W_EXITCODE(5, 0));
	assert_fails(upmu_command_run(command), EALREADY);
	assert_ok(upmu_command_wait(command, &again, UPMU_WAIT_NO_BLOCK));
	assert_int_equal(again.status, W_EXITCODE(5, 0));
	upmu_command_close(command);
}

static void check_failed_exec(const char *program, int code, int status)
{
	struct upmu_command *command = prepare(program, NULL, NULL);
	struct upmu_exit result = UPMU_INIT(upmu_exit);

	assert_fails(upmu_command_run(command), code);
	assert_contains(upmu_last_error()->what, program);
	assert_ok(upmu_command_wait(command, &result, 0));
	assert_int_equal(result.status, W_EXITCODE(status, 0));
	upmu_command_close(command);
}

TEST(a_failed_exec_is_reported_as_a_shell_would)
{
	tree_write("not executable", "file");
	check_failed_exec(tree_path("missing"), ENOENT, 127);
	check_failed_exec(tree_path("file"), EACCES, 126);
}

TEST(closing_a_held_child_ends_it_unrun_even_beside_another)
{
	int descriptors = open_descriptors();
	struct upmu_command *first = prepare("touch", tree_path("ran"), NULL),
			    *second = prepare("true", NULL, NULL);
	pid_t pid = upmu_command_pid(first);

	upmu_command_close(first);
	assert_int_equal(waitpid(pid, NULL, WNOHANG), -1);
	assert_int_equal(access(tree_path("ran"), F_OK), -1);
	assert_int_equal(run_to_the_end(second).status, 0);
	upmu_command_close(second);
	assert_int_equal(open_descriptors(), descriptors);
}

TEST(a_child_that_was_killed_while_held_has_that_status)
{
	struct upmu_command *command = prepare("true", NULL, NULL);
	pid_t pid = upmu_command_pid(command);

	assert_int_equal(kill(pid, SIGKILL), 0);
	assert_int_equal(waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
	assert_int_equal(run_to_the_end(command).status, SIGKILL);
	upmu_command_close(command);
}

TEST(its_descriptor_is_ready_when_it_ends)
{
	struct upmu_command *command = prepare("sleep", "100", NULL);
	struct pollfd ready = {.fd = upmu_command_fd(command), .events = POLLIN};

	if (ready.fd == -ENOSYS || ready.fd == -EPERM) {
		upmu_command_close(command);
		SKIP("pidfd_open is refused here");
	}
	assert_ok(upmu_command_run(command));
	assert_int_equal(poll(&ready, 1, 0), 0);
	assert_fails(upmu_command_wait(command, NULL, UPMU_WAIT_NO_BLOCK), EAGAIN);
	assert_int_equal(kill(upmu_command_pid(command), SIGKILL), 0);
	assert_int_equal(poll(&ready, 1, 60000), 1);
	assert_ok(upmu_command_wait(command, NULL, UPMU_WAIT_NO_BLOCK));
	upmu_command_close(command);
}

TEST(it_keeps_ignored_signals_and_not_blocked_ones)
{
	sigset_t blocked;

	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR1);
	assert_int_equal(sigprocmask(SIG_BLOCK, &blocked, NULL), 0);
	signal(SIGUSR2, SIG_IGN);
	assert_int_equal(status_of("kill -USR1 $$"), SIGUSR1);
	assert_int_equal(status_of("kill -USR2 $$"), 0);
}

TEST(an_ignored_sigchld_is_explained)
{
	signal(SIGCHLD, SIG_IGN);
	struct upmu_command *command = prepare("true", NULL, NULL);

	assert_ok(upmu_command_run(command));
	assert_fails(upmu_command_wait(command, NULL, 0), ECHILD);
	assert_contains(upmu_last_error()->why, "SIGCHLD");
	upmu_command_close(command);
	signal(SIGCHLD, SIG_DFL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_runs_once_and_its_status_stays),
		cmocka_unit_test(a_failed_exec_is_reported_as_a_shell_would),
		cmocka_unit_test(closing_a_held_child_ends_it_unrun_even_beside_another),
		cmocka_unit_test(a_child_that_was_killed_while_held_has_that_status),
		cmocka_unit_test(its_descriptor_is_ready_when_it_ends),
		cmocka_unit_test(it_keeps_ignored_signals_and_not_blocked_ones),
		cmocka_unit_test(an_ignored_sigchld_is_explained),
	};

	return RUN_TESTS(tests);
}
