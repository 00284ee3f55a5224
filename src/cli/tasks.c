/* SPDX-License-Identifier: MIT */
#include "cli/tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/shortage.h"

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

bool task_has_ended(pid_t id, bool is_thread)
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
