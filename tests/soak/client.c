/* SPDX-License-Identifier: MIT */
/*
 * Paced work for the soak, which faults pages in and fires app:work: soak_client MODE
 *
 *   steady   until it is killed
 *   brief    for up to a second and a half
 *   brood    as steady, and keeps starting brief threads and children, some of which are killed
 *   bursts   as brood, and works hard for two seconds in twenty
 */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <upmu/app.h>

#define PAGES 8
#define KEYS 50
#define NAP_US 20000
#define BURST_NAP_US 50
#define MOST_BRIEF_STEPS 75
#define STEPS_A_BIRTH 10

UPMU_DEFINE_EVENT(work, "Pages faulted in");

static void work(unsigned step)
{
	size_t bytes = PAGES * (size_t)sysconf(_SC_PAGESIZE);
	char *memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		_exit(1);
	memset(memory, 1, bytes);
	munmap(memory, bytes);
	UPMU_FIRE_KEY(work, step % KEYS, PAGES);
}

static void *work_briefly(void *unused)
{
	for (unsigned step = (unsigned)gettid() * 31 % MOST_BRIEF_STEPS; step > 0; step--) {
		work(step);
		usleep(NAP_US);
	}
	return unused;
}

static void give_birth(unsigned kind)
{
	pthread_t thread;

	if (kind == 0) {
		if (pthread_create(&thread, NULL, work_briefly, NULL) == 0)
			pthread_detach(thread);
	} else if (fork() == 0) {
		if (kind == 1)
			execl("/proc/self/exe", "soak_client", "brief", NULL);
		work_briefly(NULL);
		if (kind == 2)
			raise(SIGKILL);
		_exit(0);
	}
	while (waitpid(-1, NULL, WNOHANG) > 0)
		continue;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	bool bursts = strcmp(mode, "bursts") == 0;
	bool breeds = bursts || strcmp(mode, "brood") == 0;

	if (strcmp(mode, "brief") == 0) {
		work_briefly(NULL);
		return 0;
	}
	if (!breeds && strcmp(mode, "steady") != 0)
		return 2;
	for (unsigned step = 0;; step++) {
		for (time_t start = time(NULL); bursts && start % 20 < 2 && time(NULL) == start;) {
			work(step);
			usleep(BURST_NAP_US);
		}
		work(step);
		if (breeds && (step % STEPS_A_BIRTH == 0 || (bursts && time(NULL) % 20 < 2)))
			give_birth(step / STEPS_A_BIRTH % 4);
		usleep(NAP_US);
	}
}
