/* SPDX-License-Identifier: MIT */
/* Lists of processes or threads, from an option or from the whole machine. */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/shortage.h"
#include "cli/targets.h"
#include "cli/tasks.h"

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

		if (scan_number(&name, 1, INT_MAX, &pid) && !task_has_ended((pid_t)pid, false))
			add_pid(list, pid);
	}
	closedir(proc);
	return 0;
}
