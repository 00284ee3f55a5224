/* SPDX-License-Identifier: MIT */
/* flawed FLAW: makes one allocation, and mishandles its failure in that way. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *volatile kept;

static void *wait_for_ever(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static void leave_behind(const char *flaw)
{
	pthread_t thread;

	if (strcmp(flaw, "memory") == 0)
		kept = malloc(1);
	if (strcmp(flaw, "mapping") == 0)
		kept = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (strcmp(flaw, "descriptor") == 0)
		open("/dev/null", O_RDONLY);
	if (strcmp(flaw, "file") == 0)
		close(open("litter", O_WRONLY | O_CREAT, 0600));
	if (strcmp(flaw, "thread") == 0)
		pthread_create(&thread, NULL, wait_for_ever, NULL);
	if (strcmp(flaw, "process") == 0 && fork() == 0)
		wait_for_ever(NULL);
}

int main(int argc, char **argv)
{
	static char output[BUFSIZ];
	const char *flaw = argv[argc - 1];

	setvbuf(stdout, output, _IOFBF, sizeof output);
	kept = malloc(1);
	if (kept) {
		free(kept);
		return puts("the result") < 0;
	}
	leave_behind(flaw);
	if (strcmp(flaw, "signal") == 0)
		abort();
	if (strcmp(flaw, "hang") == 0)
		wait_for_ever(NULL);
	if (strcmp(flaw, "silent") == 0)
		return 0;
	fprintf(stderr, "upmu: cannot go on\n  why: %s\n%s",
	        strcmp(flaw, "cause") == 0 ? "this machine has no PMU" : "out of memory",
	        strcmp(flaw, "fix") == 0 ? "" : "  fix: try again\n");
	return 1;
}
