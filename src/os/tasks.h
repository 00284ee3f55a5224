/* SPDX-License-Identifier: MIT */
/* Other tasks, as the real /proc shows them. Failures are plain negative errnos. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/arena.h"

typedef UPMU_VECTOR(pid_t) upmu_tids;

/* Appends the process's threads. Gives -ESRCH if it is gone, and -EACCES if /proc hides it. */
int upmu_os_list_threads(struct upmu_arena *arena, pid_t pid, upmu_tids *tids);

/* Whether a task of that ID exists, even one that this user may not see. */
bool upmu_os_task_exists(pid_t tid);

struct upmu_task_status {
	pid_t process;
	pid_t parent;
	uid_t uid;
	bool ended; /* a zombie */
	uint64_t switches;
};

int upmu_os_task_status(pid_t tid, struct upmu_task_status *status);

struct upmu_task_facts {
	char name[16];
	uint64_t start_ns; /* CLOCK_BOOTTIME, cut down to a clock tick */
	int cpu;           /* where it last ran */
	bool has_ended;    /* or has begun to */
};

int upmu_os_task_facts(pid_t tid, struct upmu_task_facts *facts);

bool upmu_os_is_in_pid_namespace(void);

/* In clock ticks' steps, usually 10 ms. */
struct upmu_cpu_time {
	uint64_t user_ns;
	uint64_t system_ns;
};

enum upmu_time_extent {
	UPMU_TIME_OF_THREAD,
	UPMU_TIME_OF_PROCESS,
	UPMU_TIME_WITH_CHILDREN, /* those that it has waited for */
};

int upmu_os_task_time(pid_t tid, enum upmu_time_extent extent, struct upmu_cpu_time *time);

uint64_t upmu_os_ticks_to_ns(uint64_t ticks);
