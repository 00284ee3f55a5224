/* SPDX-License-Identifier: MIT */
/* duration_time, user_time and system_time, from the clock and the kernel's own accounts. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "event/generic.h"
#include "os/command.h"
#include "os/files.h"
#include "pmu/driver.h"

struct times {
	enum upmu_tool tool;
	const struct upmu_target_facts *target;
	const char *cgroup_path;
	struct upmu_cpu_time sum; /* while a file is being read */
	bool found;
};

static bool add_cgroup_line(char *line, void *context)
{
	struct times *times = context;
	const char *user = upmu_after_name(line, "user_usec ");
	const char *system = upmu_after_name(line, "system_usec ");
	uint64_t microseconds;

	if ((user || system) && upmu_parse_number(user ? user : system, 10, &microseconds) == 0) {
		*(user ? &times->sum.user_ns : &times->sum.system_ns) = microseconds * 1000;
		times->found = true;
	}
	return false;
}

static bool add_cpu_line(char *line, void *context)
{
	enum {
		USER,
		NICE,
		SYSTEM,
		IDLE,
		IOWAIT,
		IRQ,
		SOFTIRQ,
		COLUMNS
	};
	struct times *times = context;
	const char *at = upmu_after_name(line, "cpu");
	uint64_t cpu, ticks[COLUMNS] = {0};

	if (!at)
		return true;
	/* The first line has no number. It is the total, with the CPUs that are offline. */
	bool is_total = upmu_scan_number(&at, 10, &cpu) < 0;
	if (times->target->kind == UPMU_TARGET_MACHINE
	            ? !is_total
	            : is_total || !upmu_cpus_has(times->target->cpus, (int)cpu))
		return false;
	for (int column = 0; column < COLUMNS; column++) {
		at += strspn(at, " ");
		upmu_scan_number(&at, 10, &ticks[column]);
	}
	times->sum.user_ns += upmu_os_ticks_to_ns(ticks[USER] + ticks[NICE]);
	times->sum.system_ns += upmu_os_ticks_to_ns(ticks[SYSTEM] + ticks[IRQ] + ticks[SOFTIRQ]);
	times->found = true;
	return false;
}

static int sum_tasks(struct times *times)
{
	enum upmu_time_extent extent = times->target->kind == UPMU_TARGET_SELF ||
	                                               times->target->kind == UPMU_TARGET_THREADS
	                                       ? UPMU_TIME_OF_THREAD
	                                       : UPMU_TIME_OF_PROCESS;

	UPMU_EACH(pid, times->target->pids) {
		struct upmu_cpu_time time;
		int result = upmu_os_task_time(*pid, extent, &time);

		if (result < 0)
			return result;
		times->sum.user_ns += time.user_ns;
		times->sum.system_ns += time.system_ns;
	}
	return 0;
}

static int sum_target(struct times *times)
{
	times->sum = (struct upmu_cpu_time){0};
	times->found = false;
	if (times->target->command)
		return upmu_command_time(times->target->command, &times->sum);
	if (times->target->pids.count)
		return sum_tasks(times);
	int result = times->cgroup_path
	                     ? upmu_os_each_line(UPMU_PATH("%s/cpu.stat", times->cgroup_path),
	                                         add_cgroup_line, times)
	                     : upmu_os_each_line("/proc/stat", add_cpu_line, times);
	return result == 0 && !times->found ? -ENODATA : result;
}

static int read_times(void *handle, struct upmu_reading *reading)
{
	struct times *times = handle;

	reading->values[0] = reading->enabled_ns = reading->running_ns = upmu_now_ns();
	if (times->tool == UPMU_TOOL_DURATION)
		return 0;
	int result = sum_target(times);
	reading->values[0] =
		times->tool == UPMU_TOOL_USER_TIME ? times->sum.user_ns : times->sum.system_ns;
	return result;
}

static int open_times(const struct upmu_batch_request *request, void **handle, size_t *failed)
{
	struct times times = {
		.tool = (enum upmu_tool)request->counters->plan->config[0],
		.target = request->target,
		.cgroup_path = request->cgroup_path,
	};
	struct upmu_reading reading;
	int result = read_times(&times, &reading);

	*failed = 0;
	if (result < 0)
		return result;
	*handle = malloc(sizeof times);
	if (!*handle)
		return -ENOMEM;
	*(struct times *)*handle = times;
	return 0;
}

static void close_times(void *handle, bool after_fork)
{
	(void)after_fork;
	free(handle);
}

static void describe(const struct upmu_target_facts *target,
                     const struct upmu_counter_request *counter,
                     struct upmu_description *description)
{
	if (counter->plan->config[0] == UPMU_TOOL_DURATION) {
		description->source = "CLOCK_MONOTONIC";
	} else if (target->command) {
		description->source = "the command's rusage, and /proc/PID/stat while it runs";
		description->scope = UPMU_SCOPE_TASK;
	} else if (target->pids.count) {
		description->source = "/proc/PID/stat";
		description->scope = UPMU_SCOPE_TASK;
		description->note = "moves in clock ticks, and leaves out child processes";
	} else if (description->scope == UPMU_SCOPE_CGROUP) {
		description->source = "the cgroup's cpu.stat";
	} else {
		description->source = "/proc/stat";
		description->note = "moves in clock ticks";
	}
}

const struct upmu_driver upmu_times_driver = {
	.flags = UPMU_DRIVER_WHOLE_TARGET,
	.open = open_times,
	.close = close_times,
	.read = read_times,
	.describe = describe,
};
