/* SPDX-License-Identifier: MIT */
#include "os/tasks.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "os/clock.h"
#include "os/files.h"

struct thread_listing {
	struct upmu_arena *arena;
	upmu_tids *tids;
};

static int keep_thread(const char *name, void *context)
{
	struct thread_listing *listing = context;
	uint64_t tid;

	if (upmu_parse_number(name, 10, &tid) < 0)
		return 0;
	return UPMU_PUSH(listing->arena, *listing->tids, (pid_t)tid) ? 0 : -ENOMEM;
}

bool upmu_os_task_exists(pid_t tid)
{
	/* Signal 0 is never sent. */
	return tid > 0 && (kill(tid, 0) == 0 || errno != ESRCH);
}

int upmu_os_list_threads(struct upmu_arena *arena, pid_t pid, upmu_tids *tids)
{
	int result = upmu_os_each_entry(UPMU_PATH("/proc/%d/task", pid), keep_thread,
	                                &(struct thread_listing){arena, tids});

	if (result == -ENOENT)
		return upmu_os_task_exists(pid) ? -EACCES : -ESRCH;
	return result;
}

static bool note_status_line(char *line, void *context)
{
	struct upmu_task_status *status = context;
	const char *value = strchr(line, '\t');
	uint64_t number;

	if (!value++)
		return false;
	if (upmu_starts_with(line, "State:"))
		status->ended = *value == 'Z' || *value == 'X';
	if (upmu_scan_number(&value, 10, &number) < 0)
		return false;
	if (upmu_starts_with(line, "Tgid:"))
		status->process = (pid_t)number;
	if (upmu_starts_with(line, "Uid:"))
		status->uid = (uid_t)number;
	if (upmu_starts_with(line, "voluntary_ctxt") || upmu_starts_with(line, "nonvoluntary_ctxt"))
		status->switches += number;
	return false;
}

int upmu_os_task_status(pid_t tid, struct upmu_task_status *status)
{
	*status = (struct upmu_task_status){0};
	return upmu_os_each_line(UPMU_PATH("/proc/%d/status", tid), note_status_line, status);
}

uint64_t upmu_os_ticks_to_ns(uint64_t ticks)
{
	return ticks * (UPMU_NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

int upmu_os_task_time(pid_t tid, enum upmu_time_extent extent, struct upmu_cpu_time *time)
{
	enum {
		AFTER_NAME = 3,
		UTIME = 14,
		STIME,
		CUTIME,
		CSTIME
	};
	uint64_t fields[CSTIME + 1] = {0};
	char text[2048];
	int result = upmu_os_read_text(extent == UPMU_TIME_OF_THREAD
	                                       ? UPMU_PATH("/proc/%d/task/%d/stat", tid, tid)
	                                       : UPMU_PATH("/proc/%d/stat", tid),
	                               text, sizeof text);

	if (result < 0)
		return result;
	/* The name may hold spaces and parentheses of its own. */
	const char *at = strrchr(text, ')');
	for (int field = AFTER_NAME; field <= CSTIME; field++) {
		at = at ? strchr(at, ' ') : NULL;
		if (!at++)
			return -EIO;
		upmu_scan_number(&at, 10, &fields[field]);
	}
	bool children = extent == UPMU_TIME_WITH_CHILDREN;
	time->user_ns = upmu_os_ticks_to_ns(fields[UTIME] + (children ? fields[CUTIME] : 0));
	time->system_ns = upmu_os_ticks_to_ns(fields[STIME] + (children ? fields[CSTIME] : 0));
	return 0;
}
