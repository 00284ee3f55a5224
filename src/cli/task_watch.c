/* SPDX-License-Identifier: MIT */
#include "cli/task_watch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/tasks.h"

#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL /* Linux 6.9 */
#endif

static void watch_next(struct task_watch *watch)
{
	task_watch_close(watch);
	if (watch->next < watch->list->count)
		watch->fd = (int)syscall(SYS_pidfd_open, watch->list->pids[watch->next],
		                         watch->threads ? PIDFD_THREAD : 0);
}

void task_watch_open(struct task_watch *watch, const struct pid_list *list, bool threads)
{
	*watch = (struct task_watch){.list = list, .threads = threads, .fd = -1};
	watch_next(watch);
}

bool task_watch_all_ended(struct task_watch *watch)
{
	while (watch->next < watch->list->count) {
		struct pollfd pidfd = {.fd = watch->fd, .events = POLLIN};

		if (watch->fd >= 0
		            ? poll(&pidfd, 1, 0) <= 0
		            : !task_has_ended(watch->list->pids[watch->next], watch->threads))
			return false;
		watch->next++;
		watch_next(watch);
	}
	return true;
}

void task_watch_close(struct task_watch *watch)
{
	if (watch->fd >= 0)
		close(watch->fd);
	watch->fd = -1;
}
