/* SPDX-License-Identifier: MIT */
/*
 * upmu sched budget, at a quarter of the free rate: how well it holds, how soon it stops a task,
 * and what it costs. The workloads keep their own counts, so nothing here rests on upmu's word.
 */
#include <pthread.h>
#include <sys/resource.h>
#include <upmu/app.h>

#include "stage.h"

#define PAGES 256
#define CHILD_PAGES 64
#define MOST_THREADS 8
#define TIMELINE_FAULTS 1000000
#define PERIOD_SECONDS 0.01

UPMU_DEFINE_EVENT(work, "Pages touched");

struct board {
	struct worker threads[MOST_THREADS];
	uint64_t faults; /* the fork loop's, by getrusage: a fork makes more than it touches */
};

static struct board *board;
static double *timeline;
static int seconds_a_case = 5;

static void touch_pages(struct worker *worker, size_t pages, double **times)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	volatile char *memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE,
	                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(memory != MAP_FAILED);
	for (size_t i = 0; i < pages; i++) {
		memory[i * page] = 1;
		UPMU_FIRE(work, 1);
		__atomic_store_n(&worker->count, worker->count + 1, __ATOMIC_RELAXED);
		if (times)
			*(*times)++ = now_ns(CLOCK_MONOTONIC);
	}
	munmap((void *)memory, pages * page);
}

static _Noreturn void *touch_for_ever(void *worker)
{
	for (;;)
		touch_pages(worker, PAGES, NULL);
}

static _Noreturn void fork_for_ever(void)
{
	for (struct rusage own, children;;) {
		if (fork() == 0) {
			touch_pages(board->threads, CHILD_PAGES, NULL);
			_exit(0);
		}
		wait(NULL);
		getrusage(RUSAGE_SELF, &own);
		getrusage(RUSAGE_CHILDREN, &children);
		__atomic_store_n(&board->faults, (uint64_t)(own.ru_minflt + children.ru_minflt),
		                 __ATOMIC_RELAXED);
	}
}

/* With 0 threads, it is the fork loop. */
static _Noreturn void be_the_workload(long threads)
{
	pthread_t thread;

	if (!threads)
		fork_for_ever();
	while (--threads)
		REQUIRE(pthread_create(&thread, NULL, touch_for_ever, &board->threads[threads]) ==
		        0);
	touch_for_ever(board->threads);
}

static double total(int threads, const char *event)
{
	double sum = 0;

	if (!threads && strcmp(event, "page-faults") == 0)
		return (double)__atomic_load_n(&board->faults, __ATOMIC_RELAXED);
	for (size_t i = 0; i < MOST_THREADS; i++)
		sum += (double)worker_count(&board->threads[i]);
	return sum;
}

static double rate_over(double seconds, int threads, const char *event)
{
	double began = seconds_now(), before = total(threads, event);

	sleep_for(seconds);
	return (total(threads, event) - before) / (seconds_now() - began);
}

static pid_t start_workload(int threads, int board_fd)
{
	char line[64];

	snprintf(line, sizeof line, "exec \"$WORKLOAD\" --work %d %d", threads, board_fd);
	return start_line(line);
}

static double free_rate(int threads, const char *event, int board_fd)
{
	pid_t workload = start_workload(threads, board_fd);

	sleep_for(0.1);
	double rate = rate_over(0.5, threads, event);
	controller_end(workload);
	return rate;
}

static double cpu_seconds_of(pid_t pid)
{
	clockid_t clock;

	REQUIRE(clock_getcpuclockid(pid, &clock) == 0);
	return now_ns(clock) / 1e9;
}

/* With its guardian, which is its last child. */
static double controller_cpu_seconds(pid_t controller)
{
	char text[256];

	snprintf(text, sizeof text, "/proc/%d/task/%d/children", controller, controller);
	FILE *children = fopen(text, "re");
	REQUIRE(children && fgets(text, sizeof text, children));
	fclose(children);
	char *second;
	strtol(text, &second, 10);
	return cpu_seconds_of(controller) + cpu_seconds_of((pid_t)strtol(second, NULL, 10));
}

static void hold_rate(int threads, const char *event, int board_fd)
{
	double limit = free_rate(threads, event, board_fd) / 4, mean = 0, worst = 0;
	pid_t controller =
		CONTROLLER_START("budget", "-e %s --limit %.0f/s -- \"$WORKLOAD\" --work %d %d",
	                         event, limit, threads, board_fd);
	char what[64];

	sleep_for(0.3);
	double began = seconds_now(), cost = controller_cpu_seconds(controller);
	for (int second = 0; second < seconds_a_case; second++) {
		double error = rate_over(1, threads, event) / limit - 1;

		mean += error / seconds_a_case;
		worst = fabs(error) > fabs(worst) ? error : worst;
	}
	cost = (controller_cpu_seconds(controller) - cost) / (seconds_now() - began);
	controller_end(controller);

	snprintf(what, sizeof what, threads ? "%s, %d thread%s" : "%s, a fork loop", event, threads,
	         threads > 1 ? "s" : "");
	printf("budget on %-24s %7.0f/s  mean %+.2f%%, worst second %+.2f%%, within 3 and 10  %-6s"
	       "  controller %.2f%% of a CPU, at most 1  %s\n",
	       what, limit, 100 * mean, 100 * worst,
	       fabs(mean) <= 0.03 && fabs(worst) <= 0.1 ? "met" : "MISSED", 100 * cost,
	       cost <= 0.01 ? "met" : "MISSED");
	fflush(stdout);
}

/* The least that any controller costs: two sleeps and two signals a period, and no counter. */
static void time_the_floor(int board_fd)
{
	pid_t workload = start_workload(1, board_fd);

	sleep_for(0.1);
	double began = seconds_now(), cost = cpu_seconds_of(getpid());
	for (int period = 0; period < 200; period++) {
		kill(workload, SIGSTOP);
		sleep_for(PERIOD_SECONDS * 3 / 4);
		kill(workload, SIGCONT);
		sleep_for(PERIOD_SECONDS / 4);
	}
	printf("a bare loop that stops and continues one thread: %.2f%% of a CPU\n",
	       100 * (cpu_seconds_of(getpid()) - cost) / (seconds_now() - began));
	controller_end(workload);
}

/* It makes no fault but those that it times, so it knows which of them spends each budget. */
static void time_each_fault(struct worker *worker)
{
	double *next = timeline;

	memset(timeline, 0, TIMELINE_FAULTS * sizeof *timeline);
	touch_pages(worker, PAGES, &next);
	worker->count = 0;
	worker_did(worker, 0);
	for (next = timeline; next + PAGES <= timeline + TIMELINE_FAULTS;)
		touch_pages(worker, PAGES, &next);
	pause();
}

static void time_stopping(int board_fd)
{
	static struct samples delays;
	cpu_set_t its, others;
	size_t budget = (size_t)(free_rate(1, "page-faults", board_fd) / 4 * PERIOD_SECONDS);

	timeline = shared_memory(TIMELINE_FAULTS * sizeof *timeline);
	struct worker *worker = worker_start(time_each_fault, sched_getcpu());
	/* On the task's own CPU, the controller would stop it just by waking. */
	REQUIRE(sched_getaffinity(worker->pid, sizeof its, &its) == 0 &&
	        sched_getaffinity(0, sizeof others, &others) == 0);
	CPU_XOR(&others, &others, &its);
	sched_setaffinity(0, sizeof others, &others);
	pid_t controller = CONTROLLER_START("budget", "-e page-faults --limit %.1f/s -p %d",
	                                    ((double)budget + 0.5) / PERIOD_SECONDS, worker->pid);
	sleep_for(0.3);
	worker_let(worker, true);
	sleep_for(3);
	size_t count = worker_count(worker);
	controller_end(controller);
	worker_end(worker);

	/* From just before the fault that spent a budget to the last one before the pause. */
	for (size_t last = budget; last + 2 < count; last++)
		if (timeline[last + 1] - timeline[last] > 2e6)
			samples_add(&delays,
			            (timeline[last] - timeline[(last + 2) / budget * budget - 2]) /
			                    1e3);
	double median = quantile(&delays, 0.5);
	printf("from budget spent to task stopped: median %.0f us (%.0f to %.0f, n = %zu), under "
	       "200  %s\n",
	       median, quantile(&delays, 0.25), quantile(&delays, 0.75), delays.count,
	       median < 200 ? "met" : "MISSED");
}

int main(int argc, char **argv)
{
	static const int shapes[] = {1, MOST_THREADS, 0};
	bool is_workload = argc == 4 && strcmp(argv[1], "--work") == 0;
	int board_fd = is_workload ? (int)strtol(argv[3], NULL, 10) : memfd_create("board", 0);

	REQUIRE(argc > 1 && ftruncate(board_fd, sizeof *board) == 0);
	board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, board_fd, 0);
	REQUIRE(board != MAP_FAILED);
	if (is_workload)
		be_the_workload(strtol(argv[2], NULL, 10));

	REQUIRE(setenv("UPMU", argv[1], 1) == 0 && setenv("WORKLOAD", argv[0], 1) == 0);
	if (argc > 2)
		seconds_a_case = (int)strtol(argv[2], NULL, 10);
	for (size_t i = 0; i < 2 * LENGTH(shapes); i++)
		hold_rate(shapes[i % LENGTH(shapes)],
		          i < LENGTH(shapes) ? "page-faults" : "app:work", board_fd);
	time_the_floor(board_fd);
	time_stopping(board_fd);
	return 0;
}
