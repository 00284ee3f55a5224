/* SPDX-License-Identifier: MIT */
/* A process of many threads that do next to nothing. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

#define WAKE_US 100000

static inline void *doze(void *is_wakeful)
{
	for (;;)
		is_wakeful ? usleep(WAKE_US) : pause();
	return NULL;
}

/* One thread in `wakeful_one_in` wakes ten times a second. With 0, none does. */
static inline pid_t crowd_start(size_t threads, size_t wakeful_one_in)
{
	int ready[2];
	char byte = 0;

	REQUIRE(pipe(ready) == 0);
	pid_t crowd = fork();
	if (crowd == 0) {
		pthread_attr_t small;
		pthread_t thread;

		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pthread_attr_init(&small);
		pthread_attr_setstacksize(&small, 128 * 1024);
		for (size_t i = 1; i < threads; i++) {
			bool is_wakeful = wakeful_one_in && i % wakeful_one_in == 1;

			REQUIRE(pthread_create(&thread, &small, doze, is_wakeful ? &byte : NULL) ==
			        0);
		}
		REQUIRE(write(ready[1], &byte, 1) == 1);
		doze(NULL);
	}
	close(ready[1]);
	REQUIRE(crowd > 0 && read(ready[0], &byte, 1) == 1);
	close(ready[0]);
	return crowd;
}

static inline void crowd_end(pid_t crowd)
{
	kill(crowd, SIGKILL);
	waitpid(crowd, NULL, 0);
}
