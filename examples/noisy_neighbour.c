/* SPDX-License-Identifier: MIT */
/*
 * A service that waits on memory, a batch that floods it, and `upmu sched protect` between them.
 * It needs no PMU and no privilege: noisy_neighbour [PATH-OF-UPMU [SECONDS]]
 */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <upmu/app.h>
#include <upmu/upmu.h>

#define MEMORY_BYTES ((size_t)256 << 20)

UPMU_DEFINE_EVENT(work, "Requests served, MiB written or sums done");

enum {
	SERVICE,
	HOG,
	INNOCENT,
	WORKERS
};

static pid_t pids[WORKERS];
static struct upmu_set *sets[WORKERS];

static char *claim_memory(void)
{
	char *memory = mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
	                    -1, 0);

	if (memory == MAP_FAILED)
		_exit(1);
	madvise(memory, MEMORY_BYTES, MADV_HUGEPAGE);
	return memset(memory, 1, MEMORY_BYTES);
}

static _Noreturn void work(int role, int ready)
{
	volatile char *memory = role == INNOCENT ? NULL : claim_memory();

	close(ready);
	for (uint64_t place = 1;; UPMU_FIRE(work, 1)) {
		/* Each address depends on the last load, as in a walk down a tree. */
		for (int i = 0; role == SERVICE && i < 100; i++)
			place = place * 6364136223846793005U +
			        (uint64_t)memory[(place >> 32) % MEMORY_BYTES];
		for (size_t i = 0; role == HOG && i < 1 << 20; i += 64)
			memory[place++ * 64 % MEMORY_BYTES] = 1;
		for (volatile int i = 0; role == INNOCENT && i < 10000; i++)
			continue;
	}
}

static void fail(const char *text)
{
	fprintf(stderr, "%s\n", text);
	exit(1);
}

/* The service has the first CPU to itself, and the batch has the last. */
static void start(int role)
{
	struct upmu_options options = UPMU_INIT(upmu_options);
	cpu_set_t allowed, one;
	int ready[2];
	char byte;

	if (sched_getaffinity(0, sizeof allowed, &allowed) < 0 || pipe(ready) < 0 ||
	    (pids[role] = fork()) < 0)
		fail("cannot start a worker");
	if (pids[role] == 0) {
		size_t cpu = role == SERVICE ? 0 : CPU_SETSIZE - 1;

		while (!CPU_ISSET(cpu, &allowed))
			cpu += role == SERVICE ? 1 : (size_t)-1;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		sched_setaffinity(0, sizeof one, &one);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_NAME, role == SERVICE ? "service" : role == HOG ? "hog" : "innocent");
		work(role, ready[1]);
	}
	close(ready[1]);
	options.target = UPMU_TARGET_PROCESSES;
	options.pids = &pids[role];
	options.pid_count = 1;
	if (read(ready[0], &byte, 1) < 0 || upmu_open(&sets[role], "app:work", &options) < 0 ||
	    upmu_start(sets[role]) < 0)
		fail(upmu_last_error()->text);
	close(ready[0]);
}

/* Prints a row of rates, and gives the service's. */
static double measure(const char *label, double seconds)
{
	double rates[WORKERS] = {0};

	for (int role = 0; role < WORKERS && sets[role]; role++)
		upmu_reset(sets[role]);
	usleep((useconds_t)(seconds * 1e6));
	printf("%-20s", label);
	for (int role = 0; role < WORKERS && sets[role]; role++) {
		struct upmu_value value = UPMU_INIT(upmu_value);

		if (upmu_read(sets[role], &value, 1, 0) < 0)
			fail(upmu_last_error()->text);
		rates[role] = value.value / seconds;
		printf("%14.0f", rates[role]);
	}
	printf("\n");
	fflush(stdout);
	return rates[SERVICE];
}

static pid_t start_protecting(const char *upmu)
{
	char victim[16], batch[32];

	snprintf(victim, sizeof victim, "%d", pids[SERVICE]);
	snprintf(batch, sizeof batch, "%d,%d", pids[HOG], pids[INNOCENT]);
	pid_t controller = fork();
	if (controller < 0)
		fail("cannot start upmu");
	if (controller == 0) {
		execlp(upmu, "upmu", "sched", "protect", "--victim", victim, "--progress",
		       "app:work", "-p", batch, NULL);
		perror(upmu);
		_exit(127);
	}
	return controller;
}

int main(int argc, char **argv)
{
	double seconds = argc > 2 ? strtod(argv[2], NULL) : 2;
	int status;

	if (!(seconds > 0 && seconds <= 600))
		fail("usage: noisy_neighbour [PATH-OF-UPMU [SECONDS, up to 600]]");
	printf("%-20s%14s%14s%14s\n", "a second", "requests", "hog's MiB", "innocent sums");
	fflush(stdout);
	start(SERVICE);
	double alone = measure("alone", seconds);
	start(HOG);
	start(INNOCENT);
	double before = measure("beside the batch", seconds);

	pid_t controller = start_protecting(argc > 1 ? argv[1] : "upmu");
	/* It needs a moment to find the culprit. */
	usleep(1500000);
	if (waitpid(controller, NULL, WNOHANG))
		fail("upmu sched did not start");
	double after = measure("protected by upmu", seconds);
	kill(controller, SIGTERM);
	waitpid(controller, &status, 0);

	printf("\nThe service ran at %.0f%% of its solo speed before, and at %.0f%% after.\n",
	       100 * before / alone, 100 * after / alone);
	if (before > 0.9 * alone)
		printf("The batch hardly slowed it, so there was little to gain. A virtual "
		       "machine's "
		       "host\nmay have had the two CPUs on different caches: try again.\n");
	else if (after < 0.85 * alone)
		printf("upmu did not restore it. Other work on the machine hides the culprit: try "
		       "again\nwhen it is quiet, or with more seconds as a second argument.\n");
	for (int role = 0; role < WORKERS; role++) {
		upmu_close(sets[role]);
		kill(pids[role], SIGKILL);
		waitpid(pids[role], NULL, 0);
	}
	return status != 0;
}
