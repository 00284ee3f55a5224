/* SPDX-License-Identifier: MIT */
/* Attaching to ten times the threads. */
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

static pid_t crowds[2];
static double heap_kib[2];

static void *rest(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static pid_t start_crowd(int threads)
{
	int ready[2];
	char word = 0;

	REQUIRE(pipe(ready) == 0);
	pid_t pid = fork();
	if (pid == 0) {
		pthread_attr_t small;
		pthread_t thread;

		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pthread_attr_init(&small);
		pthread_attr_setstacksize(&small, (size_t)PTHREAD_STACK_MIN);
		for (int i = 1; i < threads; i++)
			REQUIRE(pthread_create(&thread, &small, rest, NULL) == 0);
		REQUIRE(write(ready[1], &word, 1) == 1);
		rest(NULL);
	}
	close(ready[1]);
	REQUIRE(pid > 0 && read(ready[0], &word, 1) == 1);
	close(ready[0]);
	return pid;
}

static double heap_in_use(void)
{
	struct mallinfo2 heap = mallinfo2();

	return (double)(heap.uordblks + heap.hblkhd) / 1024;
}

/* Open, start and one read. */
static double attach_ms(int which)
{
	struct upmu_options options = UPMU_INIT(upmu_options);
	struct upmu_value value = UPMU_INIT(upmu_value);
	struct upmu_set *set = NULL;

	options.target = UPMU_TARGET_PROCESSES;
	options.flags = UPMU_OPEN_STRICT;
	options.pids = &crowds[which];
	options.pid_count = 1;
	double heap = heap_in_use(), began = now_ns(CLOCK_MONOTONIC);
	REQUIRE(upmu_open(&set, "page-faults", &options) == 0);
	REQUIRE(upmu_start(set) == 0 && upmu_read(set, &value, 1, 0) == 1);
	double elapsed = now_ns(CLOCK_MONOTONIC) - began;
	heap_kib[which] = heap_in_use() - heap;
	REQUIRE(upmu_read_parts(set, NULL, 0, 0) == (which ? 10000 : 1000));
	upmu_close(set);
	return elapsed / 1e6;
}

/* Ten in a row, so that both sizes run for as long and meet as many interruptions. */
static double attach_to_few(void)
{
	double total = 0;

	for (int i = 0; i < 10; i++)
		total += attach_ms(0);
	return total / 10;
}

static double attach_to_many(void)
{
	return attach_ms(1);
}

int main(void)
{
	double best[2];

	crowds[0] = start_crowd(1000);
	crowds[1] = start_crowd(10000);
	race(15, 2, (contestant *const[]){attach_to_few, attach_to_many}, best);
	report_within("attach to 10,000 threads, time", "ms", best[1], "to 1,000", best[0], 12);
	report_within("attach to 10,000 threads, memory", "KiB", heap_kib[1], "to 1,000",
	              heap_kib[0], 12);
	for (size_t i = 0; i < LENGTH(crowds); i++) {
		kill(crowds[i], SIGKILL);
		waitpid(crowds[i], NULL, 0);
	}
	return 0;
}
