/* SPDX-License-Identifier: MIT */
/* Lists of processes and threads: parsing, naming, and waiting for them to end. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/shortage.h"
#include "cli/targets.h"

#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL /* Linux 6.9 */
#endif

static void add_pid(struct pid_list *list, long pid)
{
	list->pids = cli_grow(list->pids, list->count, sizeof(pid_t));
	list->pids[list->count++] = (pid_t)pid;
}

int pid_list_parse(struct pid_list *list, const struct option_parser *parser)
{
	/* Blanks alone separate them too, as pidof and pgrep print them. */
	static const char blanks[] = " \t\r\n";

	for (const char *text = parser->value;; text += *text == ',') {
		long pid;

		text += strspn(text, blanks);
		if (!scan_number(&text, 1, INT_MAX, &pid))
			return option_refuse(
				parser, "it is not a list of process or thread IDs",
				"give numbers from 1 to 2147483647, separated by commas, "
				"as `pgrep -d, NAME` prints them");
		add_pid(list, pid);
		text += strspn(text, blanks);
		if (!*text)
			return 0;
	}
}

/* Returns the length read, or -1. */
static ssize_t read_task_file(pid_t tid, const char *file, char *text, size_t size)
{
	char path[64];

	(void)snprintf(path, sizeof path, "/proc/%d/%s", tid, file);
	int fd = UPMU_NOTING(open(path, O_RDONLY | O_CLOEXEC));
	if (fd < 0)
		return -1;

	ssize_t length = UPMU_NOTING(read(fd, text, size - 1));
	close(fd);
	if (length >= 0)
		text[length] = '\0';
	return length;
}

bool task_name(pid_t tid, char name[static TASK_NAME_SIZE])
{
	ssize_t length = read_task_file(tid, "comm", name, TASK_NAME_SIZE);

	if (length > 0 && name[length - 1] == '\n')
		name[length - 1] = '\0';
	return length > 0;
}

/* A process whose first thread is a zombie lives on while it has others. */
static bool has_ended(pid_t id, bool is_thread)
{
	enum {
		FIELDS_FROM_STATE_TO_THREAD_COUNT = 17
	};
	char text[512];

	if (read_task_file(id, "stat", text, sizeof text) <= 0)
		return kill(id, 0) != 0 && errno == ESRCH; /* /proc may hide other users' tasks */

	const char *field = strrchr(text, ')');
	if (!field || (strncmp(field, ") Z", 3) != 0 && strncmp(field, ") X", 3) != 0))
		return false;
	for (int i = 0; field && i <= FIELDS_FROM_STATE_TO_THREAD_COUNT; i++)
		field = strchr(field + 1, ' ');
	return is_thread || !field || strncmp(field, " 1 ", 3) == 0 ||
	       strncmp(field, " 0 ", 3) == 0;
}

int pid_list_of_machine(struct pid_list *list)
{
	DIR *proc = opendir("/proc");

	if (!proc)
		return cli_fail(strerror(errno), "mount /proc, or name the processes with -p",
		                "cannot list the machine's processes");
	list->count = 0;
	for (const struct dirent *entry; (entry = UPMU_NOTING(readdir(proc)));) {
		const char *name = entry->d_name;
		long pid;

		if (scan_number(&name, 1, INT_MAX, &pid) && !has_ended((pid_t)pid, false))
			add_pid(list, pid);
	}
	closedir(proc);
	return 0;
}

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

		if (watch->fd >= 0 ? poll(&pidfd, 1, 0) <= 0
		                   : !has_ended(watch->list->pids[watch->next], watch->threads))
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
