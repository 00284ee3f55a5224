/* SPDX-License-Identifier: MIT */
/* What the scheduler's benchmarks share: workers that count their work, and a controller. */
#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../harness.h"

/* In shared memory. Each worker writes only its own lines. */
struct worker {
	_Alignas(128) uint64_t count;
	_Alignas(128) uint32_t may_run;
	uint32_t is_waiting;
	pid_t pid;
};

static inline void *shared_memory(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
	                    MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	REQUIRE(memory != MAP_FAILED);
	return memory;
}

static inline double seconds_now(void)
{
	return now_ns(CLOCK_MONOTONIC) / 1e9;
}

static inline void sleep_for(double seconds)
{
	long ns = (long)(seconds * 1e9);

	nanosleep(&(struct timespec){ns / 1000000000, ns % 1000000000}, NULL);
}

/* The worker's side: adds to its count, and sleeps while it may not run. */
static inline void worker_did(struct worker *worker, uint64_t amount)
{
	__atomic_store_n(&worker->count, worker->count + amount, __ATOMIC_RELAXED);
	while (!__atomic_load_n(&worker->may_run, __ATOMIC_RELAXED)) {
		__atomic_store_n(&worker->is_waiting, 1, __ATOMIC_SEQ_CST);
		syscall(SYS_futex, &worker->may_run, FUTEX_WAIT, 0, NULL, NULL, 0);
	}
}

static inline uint64_t worker_count(const struct worker *worker)
{
	return __atomic_load_n(&worker->count, __ATOMIC_RELAXED);
}

static inline void worker_let(struct worker *worker, bool may_run)
{
	if (__atomic_exchange_n(&worker->may_run, may_run, __ATOMIC_SEQ_CST) != may_run && may_run)
		syscall(SYS_futex, &worker->may_run, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* Returns once it has set itself up and is asleep. `cpu` may be -1. */
static inline struct worker *worker_start(void (*work)(struct worker *), int cpu)
{
	struct worker *worker = shared_memory(sizeof *worker);
	pid_t pid = fork();

	REQUIRE(pid >= 0);
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (cpu >= 0)
			stay_on_cpu(cpu);
		work(worker);
		_exit(0);
	}
	worker->pid = pid;
	while (!__atomic_load_n(&worker->is_waiting, __ATOMIC_SEQ_CST)) {
		REQUIRE(waitpid(pid, NULL, WNOHANG) == 0);
		sleep_for(0.005);
	}
	return worker;
}

static inline void worker_end(struct worker *worker)
{
	kill(worker->pid, SIGKILL);
	waitpid(worker->pid, NULL, 0);
}

/* Starts a shell command line in place of the shell, with its summary hidden. */
static inline pid_t start_line(const char *line)
{
	const char *argv[] = {"sh", "-c", line, NULL};
	posix_spawn_file_actions_t hush;
	pid_t pid;

	posix_spawn_file_actions_init(&hush);
	posix_spawn_file_actions_addopen(&hush, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	REQUIRE(posix_spawn(&pid, "/bin/sh", &hush, NULL, (char *const *)argv, environ) == 0);
	posix_spawn_file_actions_destroy(&hush);
	return pid;
}

/* $UPMU is the command. $UPMU_SCHED_FLAGS is for looking into a result, as with --log. */
#define CONTROLLER_START(policy, format, ...)                                                      \
	({                                                                                         \
		char line_[1024];                                                                  \
		snprintf(line_, sizeof line_,                                                      \
		         "exec \"$UPMU\" sched " policy " $UPMU_SCHED_FLAGS " format,              \
		         __VA_ARGS__);                                                             \
		start_line(line_);                                                                 \
	})

static inline void controller_end(pid_t controller)
{
	REQUIRE(waitpid(controller, NULL, WNOHANG) == 0);
	kill(controller, SIGTERM);
	waitpid(controller, NULL, 0);
}

#define MOST_SAMPLES 4096

struct samples {
	size_t count;
	double values[MOST_SAMPLES];
};

static inline void samples_add(struct samples *samples, double value)
{
	if (samples->count < MOST_SAMPLES)
		samples->values[samples->count++] = value;
}

static inline int compare_doubles(const void *first, const void *second)
{
	double a = *(const double *)first, b = *(const double *)second;

	return (a > b) - (a < b);
}

static inline double quantile(struct samples *samples, double share)
{
	qsort(samples->values, samples->count, sizeof(double), compare_doubles);
	return samples->count
	               ? samples->values[(size_t)(share * (double)(samples->count - 1) + 0.5)]
	               : NAN;
}

/* A median with its quartiles. `least` is its target, or 0 for a control. */
static inline void report_median(const char *what, struct samples *samples, double least)
{
	double median = quantile(samples, 0.5);

	printf("%-52s %6.3f  (%.3f to %.3f, n = %zu)", what, median, quantile(samples, 0.25),
	       quantile(samples, 0.75), samples->count);
	if (least > 0)
		printf("  at least %-4g  %s", least,
		       samples->count < 30 ? "inconclusive"
		       : median >= least   ? "met"
		                           : "MISSED");
	printf("\n");
}
