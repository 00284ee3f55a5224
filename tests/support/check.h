/* SPDX-License-Identifier: MIT */
/*
 * The one header that C tests include: cmocka's assertions, and a runner that writes TAP.
 *
 *	int main(void)
 *	{
 *		const struct CMUnitTest tests[] = {cmocka_unit_test(adds_up)};
 *		return RUN_TESTS(tests);
 *	}
 *
 * Each test runs in a process of its own, so a crash, a leak or a dropped privilege stays with the
 * test that caused it. UPMU_TEST=NAME runs that test alone and in place, for a debugger.
 * cmocka's own TAP is not used, because it has no room for a skip's reason.
 */
#pragma once

#include <errno.h>
#include <limits.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

/* cmocka does not say that a failed assertion never returns, which misleads the analyzer. */
#ifdef __clang_analyzer__
#undef assert_true
#undef assert_false
#undef assert_null
#undef assert_non_null
#undef assert_int_equal
#undef fail
#define assert_true(condition) ((condition) ? (void)0 : abort())
#define assert_false(condition) assert_true(!(condition))
#define assert_null(pointer) assert_true((pointer) == NULL)
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#define assert_int_equal(a, b) assert_true((intmax_t)(a) == (intmax_t)(b))
#define fail() abort()
#endif

/* Ends the running test as skipped. Takes the reason as printf would. */
#define SKIP(...) check_skip(__VA_ARGS__)

/* Runs an array of struct CMUnitTest, and gives main's exit status. */
#define RUN_TESTS(tests) check_run(tests, sizeof(tests) / sizeof((tests)[0]))

/* What a test's process tells the runner, through shared memory. */
struct check_outcome {
	bool returned;
	char skip_reason[512];
};

#define CHECK_CRASH_SIGNALS 5

static struct {
	struct check_outcome *outcome;
	CMUnitTestFunction body;
	struct {
		int number;
		struct sigaction action;
	} crashes[CHECK_CRASH_SIGNALS];
} check_state = {
	.crashes = {{.number = SIGSEGV},
                    {.number = SIGBUS},
                    {.number = SIGFPE},
                    {.number = SIGILL},
                    {.number = SIGSYS}},
};

__attribute__((format(printf, 1, 2), noreturn)) static inline void check_skip(const char *format,
                                                                              ...)
{
	char *reason = check_state.outcome->skip_reason;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof check_state.outcome->skip_reason, format, arguments);
	va_end(arguments);
	for (char *newline = reason; (newline = strchr(newline, '\n'));)
		*newline = ' ';
	skip();
	abort();
}

/*
 * The path of an outside fixture, such as "sysfs", beneath $UPMU_SHARED. Skips the test if it is
 * absent. The result lasts until the next call.
 */
static inline const char *shared_fixture(const char *name)
{
	static char path[PATH_MAX];
	const char *shared = getenv("UPMU_SHARED");

	/* By default they lie beside the checkout. __FILE__ leads there from the build folder. */
	if (shared)
		snprintf(path, sizeof path, "%s/%s", shared, name);
	else
		snprintf(path, sizeof path, "%.*s../../../shared/%s",
		         (int)(sizeof __FILE__ - sizeof "check.h"), __FILE__, name);
	if (access(path, R_OK) != 0)
		SKIP("the fixture %s is absent (UPMU_SHARED names their folder)", path);
	return path;
}

static inline void check_call_body(void **state)
{
	/* cmocka catches crashes, which would cost a sanitizer its stack trace. */
	for (int i = 0; i < CHECK_CRASH_SIGNALS; i++)
		sigaction(check_state.crashes[i].number, &check_state.crashes[i].action, NULL);
	check_state.body(state);
	check_state.outcome->returned = true;
}

static inline int check_run_here(const struct CMUnitTest *test)
{
	struct CMUnitTest wrapped[] = {*test};

	for (int i = 0; i < CHECK_CRASH_SIGNALS; i++)
		sigaction(check_state.crashes[i].number, NULL, &check_state.crashes[i].action);
	check_state.body = test->test_func;
	wrapped[0].test_func = check_call_body;
	return cmocka_run_group_tests(wrapped, NULL, NULL) != 0;
}

/* Returns the child's wait status, or -1. All that it prints goes to `output`. */
static inline int check_run_in_child(const struct CMUnitTest *test, int output)
{
	int status;

	fflush(NULL);
	pid_t child = fork();
	if (child < 0)
		return -1;
	if (child == 0) {
		dup2(output, STDOUT_FILENO);
		dup2(output, STDERR_FILENO);
		close(output);
		/* Not _exit: LeakSanitizer looks for leaks on the way out. */
		exit(check_run_here(test));
	}
	while (waitpid(child, &status, 0) < 0)
		if (errno != EINTR)
			return -1;
	return status;
}

/* Repeats a test's output as TAP comments, less cmocka's progress lines. */
static inline void check_relay(FILE *output)
{
	char line[4096];

	rewind(output);
	while (fgets(line, sizeof line, output)) {
		bool progress = strlen(line) > 12 && line[0] == '[' && line[11] == ']' &&
		                !strstr(line, "] --- ");

		line[strcspn(line, "\n")] = '\0';
		if (!progress && line[0] && strcmp(line, " 1 FAILED TEST(S)") != 0 &&
		    strcmp(line, " 1 SKIPPED TEST(S)") != 0)
			printf("# %s\n", line);
	}
}

/* Runs one test and prints its result. Returns false if it failed. */
static inline bool check_report(const struct CMUnitTest *test, size_t number,
                                struct check_outcome *outcome)
{
	FILE *output = fdopen(memfd_create("test output", MFD_CLOEXEC), "r");

	memset(outcome, 0, sizeof *outcome);
	int status = output ? check_run_in_child(test, fileno(output)) : -1;
	int error = errno;
	bool skipped = status == 0 && outcome->skip_reason[0];
	bool ok = skipped || (status == 0 && outcome->returned);

	printf("%s %zu - %s%s%s\n", ok ? "ok" : "not ok", number, test->name,
	       skipped ? " # SKIP " : "", skipped ? outcome->skip_reason : "");
	if (output) {
		check_relay(output);
		fclose(output);
	}
	if (status == -1)
		printf("# could not be run: %s\n", strerror(error));
	else if (WIFSIGNALED(status))
		printf("# ended by a signal: %s\n", strsignal(WTERMSIG(status)));
	else if (status == 0 && !ok)
		printf("# ended early, by exit(0) or by skip() in place of SKIP(reason)\n");
	fflush(stdout);
	return ok;
}

static inline int check_run(const struct CMUnitTest *tests, size_t count)
{
	const char *only = getenv("UPMU_TEST");
	bool ok = true;
	struct check_outcome *outcome = mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE,
	                                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (outcome == MAP_FAILED) {
		printf("Bail out! mmap: %s\n", strerror(errno));
		return 1;
	}
	check_state.outcome = outcome;
	if (only) {
		for (size_t i = 0; i < count; i++)
			if (strcmp(tests[i].name, only) == 0)
				return check_run_here(&tests[i]);
		printf("Bail out! UPMU_TEST names no test of this program: %s\n", only);
		return 1;
	}
	printf("TAP version 13\n1..%zu\n", count);
	for (size_t i = 0; i < count; i++)
		ok &= check_report(&tests[i], i + 1, outcome);
	return !ok;
}
