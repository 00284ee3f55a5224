/* SPDX-License-Identifier: MIT */
/* Waits for all of a list of tasks to end, by watching the first that has not. */
#pragma once

#include "cli/targets.h"

struct task_watch {
	const struct pid_list *list;
	bool threads;
	size_t next;
	int fd; /* polls readable when it is time to check; at -1, check now and then */
};

void task_watch_open(struct task_watch *watch, const struct pid_list *list, bool threads);
bool task_watch_all_ended(struct task_watch *watch);
void task_watch_close(struct task_watch *watch);
