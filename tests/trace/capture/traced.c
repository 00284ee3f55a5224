/* SPDX-License-Identifier: MIT */
/*
 * The program that the guest's tests record. Each task prints its ID and its true counts.
 *
 *   -n N   bursts for each task     -r N   runs of the work in a burst
 *   -m     move to the next CPU after each burst
 *   -t     add a thread             -f     add a child process
 *   -w     say "ready", and wait for a line on standard input before each of two rounds
 *   -s     print the tracer's settings, and the addresses that filters may name
 *   -c     crash at the end
 */
#include "../../guest/support/traced.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

static int bursts = 20, times = 1;
static bool migrates, waits;
static pthread_barrier_t together;

static void move_on(int *cpu)
{
	cpu_set_t only;

	/* An offline CPU is refused. */
	do {
		*cpu = (*cpu + 1) % (int)sysconf(_SC_NPROCESSORS_CONF);
		CPU_ZERO(&only);
		CPU_SET(*cpu, &only);
	} while (sched_setaffinity(0, sizeof only, &only) != 0);
}

static void run_round(void)
{
	int cpu = 0;

	for (int i = 0; i < bursts; i++) {
		if (migrates)
			move_on(&cpu);
		run_burst(i, times);
	}
}

static void print_counts(void)
{
	dprintf(STDOUT_FILENO, "task %d alpha %lu beta %lu leaf %lu instructions %lu\n", gettid(),
	        ran.alpha, ran.beta, ran.leaf, ran.instructions);
}

static void *run_thread(void *unused)
{
	pthread_barrier_wait(&together);
	run_round();
	print_counts();
	return unused;
}

static void wait_for_line(void)
{
	char line[16];

	dprintf(STDOUT_FILENO, "ready\n");
	MUST(fgets(line, sizeof line, stdin));
}

static void show_settings(void)
{
	char text[512];
	ssize_t length = read(standin_fd, text, sizeof text);

	MUST(length >= 0);
	dprintf(STDOUT_FILENO, "%.*salpha at %lx\nbeta at %lx\nleaf at %lx\nqsort at %lx\n",
	        (int)length, text, (uintptr_t)alpha, (uintptr_t)beta, (uintptr_t)leaf,
	        (uintptr_t)dlsym(RTLD_NEXT, "qsort"));
}

int main(int argc, char **argv)
{
	bool has_thread = false, has_child = false, shows = false, crashes = false;
	pthread_t thread;

	for (int flag; (flag = getopt(argc, argv, "n:r:mtfwsc")) != -1;) {
		MUST(flag != '?');
		bursts = flag == 'n' ? (int)strtol(optarg, NULL, 10) : bursts;
		times = flag == 'r' ? (int)strtol(optarg, NULL, 10) : times;
		migrates |= flag == 'm';
		has_thread |= flag == 't';
		has_child |= flag == 'f';
		waits |= flag == 'w';
		shows |= flag == 's';
		crashes |= flag == 'c';
	}
	if (shows) {
		MUST((standin_fd = open(STANDIN_DEVICE, O_RDONLY | O_CLOEXEC)) >= 0);
		show_settings();
		return 0;
	}
	learn_paths();
	pthread_barrier_init(&together, NULL, 1 + has_thread);
	MUST(!has_thread || pthread_create(&thread, NULL, run_thread, NULL) == 0);
	if (waits)
		wait_for_line();
	if (has_child && fork() == 0) {
		run_round();
		print_counts();
		_exit(0);
	}
	pthread_barrier_wait(&together);
	run_round();
	if (waits) {
		wait_for_line();
		run_round();
	}
	MUST(!has_thread || pthread_join(thread, NULL) == 0);
	MUST(!has_child || wait(NULL) > 0);
	print_counts();
	return crashes ? raise(SIGSEGV) : 0;
}
