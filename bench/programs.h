/* SPDX-License-Identifier: MIT */
/* Running a program to its end, and what that cost. */
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

struct cost {
	double wall_ns;
	double cpu_ns;
	double peak_kib;
};

/* Its standard error is thrown away, and with `is_silent` its standard output too. */
static inline struct cost run_quietly(const char *const argv[], bool is_silent)
{
	posix_spawn_file_actions_t quiet;
	struct rusage usage;
	pid_t child;
	int status;

	posix_spawn_file_actions_init(&quiet);
	posix_spawn_file_actions_addopen(&quiet, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	if (is_silent)
		posix_spawn_file_actions_adddup2(&quiet, STDERR_FILENO, STDOUT_FILENO);
	double began = now_ns(CLOCK_MONOTONIC);
	REQUIRE(posix_spawnp(&child, argv[0], &quiet, NULL, (char *const *)argv, environ) == 0);
	REQUIRE(wait4(child, &status, 0, &usage) == child && status == 0);
	double wall_ns = now_ns(CLOCK_MONOTONIC) - began;
	posix_spawn_file_actions_destroy(&quiet);
	return (struct cost){
		wall_ns,
		(double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e9 +
			(double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1e3,
		(double)usage.ru_maxrss,
	};
}

static inline struct cost run_program(const char *const argv[])
{
	return run_quietly(argv, false);
}

#define RUN_SILENT(...) run_quietly((const char *const[]){__VA_ARGS__, NULL}, true)
#define RUN(...) run_program((const char *const[]){__VA_ARGS__, NULL})
