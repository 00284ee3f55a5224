/* SPDX-License-Identifier: MIT */
/*
 * A program that fires app:hits as its arguments say, step by step:
 *
 *   fire N        fires N times, under the key 7
 *   children N    forks N children, one after another, which fire once each
 *   fork          goes on in a child, while the parent waits and then exits
 *   exec          goes on in a new image
 *   close         closes every descriptor above the standard three
 *   rseq on|off   sets that for the next image
 *   has on|off    exits with 3 unless rseq is so
 *   chroot DIR    leaves /proc behind
 *   limit         sets ulimit -f too low for the next image's counters
 *   secure        exits with 4 unless it runs set-uid
 *   kill          ends by SIGKILL
 *   storm N       8 threads fire N times in all, while they migrate, take signals and fork
 *
 * The storm's signal handler fires app:signals and app:hits. What it expects of app:signals, it
 * fires at the end as app:expected.
 */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <upmu/app.h>

#define THREADS 8
#define FORKS_A_THREAD 10

UPMU_DEFINE_EVENT(hits, "Hits taken");
UPMU_DEFINE_EVENT(signals, "Signals taken");
UPMU_DEFINE_EVENT(expected, "Signals taken, by another count");

extern const unsigned __rseq_size __attribute__((weak)); /* NOLINT: glibc's name */

static uint64_t signals_taken, firings_a_thread;
static unsigned threads_done;
static pid_t tids[THREADS];

static void check(bool is_fine, const char *what)
{
	if (is_fine)
		return;
	perror(what);
	_exit(2);
}

static int wait_for(pid_t child)
{
	int status = 0;

	check(child > 0 && waitpid(child, &status, 0) == child, "fork");
	return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

static void fire(uint64_t times)
{
	while (times--)
		UPMU_FIRE_KEY(hits, 7, 1);
}

static void fire_in_child(uint64_t times)
{
	pid_t child = fork();

	if (child == 0) {
		fire(times);
		_exit(0);
	}
	check(wait_for(child) == 0, "child");
}

static void on_signal(int number)
{
	(void)number;
	__atomic_add_fetch(&signals_taken, 1, __ATOMIC_RELAXED);
	UPMU_FIRE(signals, 1);
	fire(1);
}

static void *rage(void *tid)
{
	uint64_t share = firings_a_thread / FORKS_A_THREAD;

	__atomic_store_n((pid_t *)tid, gettid(), __ATOMIC_RELEASE);
	for (int i = 0; i < FORKS_A_THREAD; i++) {
		fire(share - share / 10);
		fire_in_child(share / 10);
	}
	/* It must outlast the signals and moves that name it. */
	__atomic_add_fetch(&threads_done, 1, __ATOMIC_RELEASE);
	while (__atomic_load_n(&threads_done, __ATOMIC_ACQUIRE) <= THREADS)
		usleep(1000);
	return NULL;
}

static void move_to_nth(pid_t tid, const cpu_set_t *allowed, unsigned nth)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	nth %= (unsigned)CPU_COUNT(allowed);
	for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, allowed) && !nth--)
			CPU_SET(cpu, &one);
	sched_setaffinity(tid, sizeof one, &one);
}

static void storm(uint64_t firings)
{
	pthread_t threads[THREADS];
	cpu_set_t allowed;

	firings_a_thread = firings / THREADS;
	check(sched_getaffinity(0, sizeof allowed, &allowed) == 0, "sched_getaffinity");
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART},
	          NULL);
	for (int i = 0; i < THREADS; i++)
		check(pthread_create(&threads[i], NULL, rage, &tids[i]) == 0, "pthread_create");
	for (unsigned round = 0; __atomic_load_n(&threads_done, __ATOMIC_ACQUIRE) < THREADS;
	     round++) {
		for (unsigned i = 0; i < THREADS; i++) {
			pid_t tid = __atomic_load_n(&tids[i], __ATOMIC_ACQUIRE);

			if (tid && (round + i) % 3 == 0)
				move_to_nth(tid, &allowed, round + i);
			if (tid)
				pthread_kill(threads[i], SIGUSR1);
		}
		usleep(50);
	}
	__atomic_add_fetch(&threads_done, 1, __ATOMIC_RELEASE);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	UPMU_FIRE(expected, __atomic_load_n(&signals_taken, __ATOMIC_RELAXED));
}

static bool take_step_with(const char *step, const char *argument)
{
	uint64_t number = strtoull(argument, NULL, 10);
	bool is_on = strcmp(argument, "on") == 0;

	if (strcmp(step, "fire") == 0)
		fire(number);
	else if (strcmp(step, "children") == 0)
		while (number--)
			fire_in_child(1);
	else if (strcmp(step, "storm") == 0)
		storm(number);
	else if (strcmp(step, "rseq") == 0)
		setenv("GLIBC_TUNABLES", is_on ? "glibc.pthread.rseq=1" : "glibc.pthread.rseq=0",
		       1);
	else if (strcmp(step, "chroot") == 0)
		check(chroot(argument) == 0, "chroot");
	else if (strcmp(step, "has") != 0)
		return false;
	else if ((&__rseq_size && __rseq_size) != is_on)
		_exit(3);
	return true;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		const char *step = argv[i];

		if (i + 1 < argc && take_step_with(step, argv[i + 1])) {
			i++;
		} else if (strcmp(step, "fork") == 0) {
			pid_t child = fork();

			if (child)
				_exit(wait_for(child));
		} else if (strcmp(step, "exec") == 0) {
			execv("/proc/self/exe", argv + i);
			check(false, "exec");
		} else if (strcmp(step, "close") == 0) {
			check(syscall(SYS_close_range, 3, ~0U, 0) == 0, "close_range");
		} else if (strcmp(step, "limit") == 0) {
			setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20});
		} else if (strcmp(step, "secure") == 0) {
			if (!getauxval(AT_SECURE))
				_exit(4);
		} else {
			check(strcmp(step, "kill") == 0, step);
			raise(SIGKILL);
		}
	}
	/* LeakSanitizer cannot work without /proc, or in a process that may not be traced. */
	_exit(0);
}
