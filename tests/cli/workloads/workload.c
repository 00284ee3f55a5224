/* SPDX-License-Identifier: MIT */
/*
 * Work with known counts:
 *   workload touch PAGES
 *   workload threads COUNT PAGES    each thread touches that many
 *   workload sleeps COUNT           prints how often it was switched out
 *   workload obey [NAME...]         a thread for each name; prints the IDs, then takes orders
 * An order is a line "THREAD PAGES", where thread 0 is the first, and is answered with "done".
 * Negative PAGES are touched by a new child process, and 0 ends the thread.
 */
#include <err.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_THREADS 16
#define PAGES_AT_ONCE 200

struct worker {
	pthread_t thread;
	const char *name;
	long pages;
	sem_t ordered;
};

static struct worker workers[MAX_THREADS];
static sem_t finished;

static long number(const char *text)
{
	return strtol(text, NULL, 10);
}

static void touch(long pages)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	size_t bytes = PAGES_AT_ONCE * page;
	char *memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	madvise(memory, bytes, MADV_NOHUGEPAGE);
	for (long i = 0; i < pages; i++) {
		if (i % PAGES_AT_ONCE == 0)
			madvise(memory, bytes, MADV_DONTNEED);
		((volatile char *)memory)[i % PAGES_AT_ONCE * page] = 1;
	}
	munmap(memory, bytes);
}

static void *touch_in_thread(void *worker)
{
	touch(((struct worker *)worker)->pages);
	return NULL;
}

static void start(struct worker *worker, void *(*work)(void *))
{
	if (worker >= workers + MAX_THREADS || sem_init(&worker->ordered, 0, 0) ||
	    pthread_create(&worker->thread, NULL, work, worker))
		errx(1, "cannot start a thread");
}

static void run_threads(long count, long pages)
{
	for (long i = 0; i < count && i < MAX_THREADS; i++) {
		workers[i].pages = pages;
		start(&workers[i], touch_in_thread);
	}
	for (long i = 0; i < count && i < MAX_THREADS; i++)
		pthread_join(workers[i].thread, NULL);
}

static void run_sleeps(long count)
{
	struct rusage usage;

	while (count--)
		usleep(200);
	getrusage(RUSAGE_SELF, &usage);
	printf("%ld\n", usage.ru_nvcsw + usage.ru_nivcsw);
}

static void carry_out(long pages)
{
	if (pages >= 0) {
		touch(pages);
	} else if (fork() == 0) {
		touch(-pages);
		_exit(0);
	} else {
		wait(NULL);
	}
}

static void *obey_in_thread(void *argument)
{
	struct worker *worker = argument;

	prctl(PR_SET_NAME, worker->name);
	printf(" %ld", syscall(SYS_gettid));
	for (sem_post(&finished); sem_wait(&worker->ordered) == 0 && worker->pages;) {
		carry_out(worker->pages);
		sem_post(&finished);
	}
	sem_post(&finished);
	return NULL;
}

static void run_orders(int count, char **names)
{
	char line[64];

	setlinebuf(stdout);
	sem_init(&finished, 0, 0);
	printf("%d", getpid());
	for (int i = 1; i <= count && i < MAX_THREADS; i++) {
		workers[i].name = names[i - 1];
		start(&workers[i], obey_in_thread);
		sem_wait(&finished);
	}
	puts("");
	while (fgets(line, sizeof line, stdin)) {
		char *pages;
		long thread = strtol(line, &pages, 10);

		if (thread > 0 && thread <= count && thread < MAX_THREADS) {
			workers[thread].pages = number(pages);
			sem_post(&workers[thread].ordered);
			sem_wait(&finished);
		} else {
			carry_out(number(pages));
		}
		puts("done");
	}
}

int main(int argc, char **argv)
{
	if (argc == 3 && strcmp(argv[1], "touch") == 0)
		touch(number(argv[2]));
	else if (argc == 4 && strcmp(argv[1], "threads") == 0)
		run_threads(number(argv[2]), number(argv[3]));
	else if (argc == 3 && strcmp(argv[1], "sleeps") == 0)
		run_sleeps(number(argv[2]));
	else if (argc >= 2 && strcmp(argv[1], "obey") == 0)
		run_orders(argc - 2, argv + 2);
	else
		errx(2, "unknown workload");
	return 0;
}
