/* SPDX-License-Identifier: MIT */
#include "pmu/perf/group.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define HEADER_WORDS 3

static void set_exclusions(struct perf_event_attr *attr, unsigned modifiers)
{
	/* Left clear unless asked for: many PMUs refuse any of these bits. */
	if (modifiers & UPMU_MOD_LEVELS) {
		attr->exclude_user = !(modifiers & UPMU_MOD_USER);
		attr->exclude_kernel = !(modifiers & UPMU_MOD_KERNEL);
		attr->exclude_hv = !(modifiers & UPMU_MOD_HYPERVISOR);
	}
	if (modifiers & UPMU_MOD_SIDES) {
		attr->exclude_guest = !(modifiers & UPMU_MOD_GUEST);
		attr->exclude_host = !(modifiers & UPMU_MOD_HOST);
	}
	attr->exclude_idle = (modifiers & UPMU_MOD_NOT_IDLE) != 0;
}

void upmu_perf_encode(union upmu_perf_attr *whole, const struct upmu_planned_counter *plan,
                      struct upmu_modifiers modifiers)
{
	struct perf_event_attr *attr = &whole->attr;

	attr->type = (uint32_t)plan->type;
	attr->config = plan->config[0];
	attr->config1 = plan->config[1];
	attr->config2 = plan->config[2];
	whole->words[UPMU_PERF_CONFIG3_WORD] = plan->config[3];
	attr->bp_type = plan->breakpoint_access;
	attr->precise_ip = modifiers.precise & 3;
	set_exclusions(attr, modifiers.bits);
}

static bool any_samples(const struct upmu_batch_request *request)
{
	for (size_t i = 0; i < request->count; i++)
		if (upmu_pace_is_set(request->counters[i].pace))
			return true;
	return false;
}

static int open_member(struct upmu_perf_group *group, const struct upmu_batch_request *request)
{
	const struct upmu_counter_request *counter = &request->counters[group->count];
	const struct upmu_planned_counter *plan = counter->plan;
	union upmu_perf_attr whole = {{0}};
	struct perf_event_attr *attr = &whole.attr;

	upmu_perf_encode(&whole, plan, counter->modifiers);
	attr->config1 |= counter->user_reads ? plan->user_read_config1 : 0;
	attr->read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED |
	                    PERF_FORMAT_TOTAL_TIME_RUNNING |
	                    (group->reads_lost ? UPMU_PERF_FORMAT_LOST : 0);
	attr->inherit = request->target->inherit && request->place.tid >= 0;
	/* The leader's state is the group's. */
	if (group->count == 0) {
		attr->disabled = !request->at_once;
		attr->enable_on_exec = request->at_exec;
		for (size_t i = 0; i < request->count; i++) {
			attr->pinned |=
				(request->counters[i].modifiers.bits & UPMU_MOD_PINNED) != 0;
			attr->exclusive |=
				(request->counters[i].modifiers.bits & UPMU_MOD_EXCLUSIVE) != 0;
		}
	}
	/* The members of a group must share a clock. */
	if (group->samples) {
		attr->use_clockid = 1;
		attr->clockid = CLOCK_MONOTONIC;
	}
	if (upmu_pace_is_set(counter->pace))
		upmu_perf_ask_for_samples(attr, counter->pace);

	int fd =
		upmu_os_perf_open(&whole, request->place, group->count ? group->members[0].fd : -1);
	if (fd < 0)
		return fd;
	struct upmu_perf_member *member = &group->members[group->count++];
	member->fd = fd;
	member->is_software = plan->kind == UPMU_PMU_SOFTWARE;
	member->overflows = counter->overflows;
	return upmu_pace_is_set(counter->pace)
	               ? upmu_ring_map(&member->ring, fd, request->target->buffer_bytes, true)
	               : 0;
}

static void close_group(void *handle, bool after_fork)
{
	struct upmu_perf_group *group = handle;

	/* The leader goes last: without it, the kernel would schedule each member on its own. */
	for (size_t i = group->count; i-- > 0;) {
		struct upmu_perf_member *member = &group->members[i];

		/* A child gets no copy of these mappings, and may have reused their addresses. */
		if (!after_fork && member->page)
			upmu_os_perf_unmap(member->page, 0);
		if (!after_fork)
			upmu_ring_unmap(&member->ring);
		upmu_os_perf_close(member->fd);
	}
	if (group->witness_fd >= 0)
		upmu_os_perf_close(group->witness_fd);
	free(group);
}

static int open_witness(struct upmu_perf_group *group, const struct upmu_batch_request *request)
{
	union upmu_perf_attr whole = upmu_perf_dummy(PERF_FORMAT_TOTAL_TIME_ENABLED);
	bool is_pinned = false, needs_counter = false;

	for (size_t i = 0; i < request->count; i++) {
		is_pinned |= (request->counters[i].modifiers.bits & UPMU_MOD_PINNED) != 0;
		needs_counter |= !group->members[i].is_software;
	}
	if (!is_pinned || !needs_counter || request->place.tid < 0)
		return 0;
	whole.attr.inherit = request->target->inherit;
	whole.attr.enable_on_exec = request->at_exec;
	group->witness_fd = upmu_os_perf_open(&whole, request->place, -1);
	return group->witness_fd < 0 ? group->witness_fd : 0;
}

static int open_group(const struct upmu_batch_request *request, void **handle, size_t *failed)
{
	struct upmu_perf_group *group =
		calloc(1, sizeof *group + request->count * sizeof *group->members);

	*failed = 0;
	if (!group)
		return -ENOMEM;
	group->samples = group->reads_lost = any_samples(request);
	group->is_running = request->at_exec;
	group->witness_fd = -1;
	int result = 0;
	while (result == 0 && group->count < request->count) {
		*failed = group->count;
		result = open_member(group, request);
		/* Before Linux 6.0, losses are told only by records in the ring. */
		if (result == -EINVAL && group->reads_lost && group->count == 0) {
			group->reads_lost = false;
			result = open_member(group, request);
		}
	}
	if (result == 0)
		result = open_witness(group, request);
	if (result < 0) {
		close_group(group, false);
		return result;
	}
	upmu_perf_prepare_shortcut(group, request);
	*handle = group;
	return 0;
}

static int switch_event(int fd, bool running)
{
	return upmu_os_perf_control(fd, running ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
	                            NULL);
}

/* The witness runs inside the group's time, so a healthy group is never behind it. */
__attribute__((noinline)) static int switch_with_witness(const struct upmu_perf_group *group,
                                                         bool running)
{
	int first = switch_event(running ? group->members[0].fd : group->witness_fd, running);
	int second = switch_event(running ? group->witness_fd : group->members[0].fd, running);

	return first < 0 ? first : second;
}

static int set_running(void *handle, bool running)
{
	struct upmu_perf_group *group = handle;

	group->is_running = running;
	group->clock.is_valid = false;
	return UPMU_UNLIKELY(group->witness_fd >= 0) ? switch_with_witness(group, running)
	                                             : switch_event(group->members[0].fd, running);
}

static void take_lost_counts(struct upmu_perf_group *group, struct upmu_reading *reading)
{
	for (size_t i = 0; i < group->count; i++) {
		struct upmu_perf_member *member = &group->members[i];
		uint64_t lost = reading->values[2 * i + 1];

		reading->values[i] = reading->values[2 * i];
		if (lost > member->lost) {
			__atomic_add_fetch(&member->overflows->lost, lost - member->lost,
			                   __ATOMIC_RELAXED);
			member->lost = lost;
		}
	}
}

/* Throttling stops the counter itself, and its clock runs on as if it had not. */
static bool was_throttled(struct upmu_perf_group *group)
{
	bool found = false;

	for (size_t i = 0; i < group->count; i++)
		found |= __atomic_exchange_n(&group->members[i].was_throttled, false,
		                             __ATOMIC_RELAXED) ||
		         __atomic_load_n(&group->members[i].is_throttled, __ATOMIC_RELAXED);
	return found;
}

/* When a CPU goes offline, its groups fall apart into groups of one, which keep their counts. */
static int read_scattered_members(const struct upmu_perf_group *group, struct upmu_reading *reading)
{
	size_t words = 1 + group->reads_lost;

	for (size_t i = 1; i < group->count; i++) {
		struct upmu_reading own;
		ssize_t got = upmu_os_perf_read(group->members[i].fd, &own, sizeof own);

		if (got < 0)
			return (int)got;
		if ((size_t)got != (HEADER_WORDS + words) * sizeof(uint64_t))
			return -EAGAIN;
		memcpy(&reading->values[i * words], own.values, words * sizeof(uint64_t));
	}
	return 0;
}

/* Everything but a plain, whole reading. `got` is what the first read gave. */
static int finish_read(void *handle, struct upmu_reading *reading, ssize_t got)
{
	enum {
		MOST_RETRIES = 64
	};
	struct upmu_perf_group *group = handle;
	int leader = group->members[0].fd;
	int status = 0;

	/* A pinned group that lost its counters reads as empty, and stays off until enabled. */
	if (got == 0) {
		upmu_os_perf_control(leader, PERF_EVENT_IOC_ENABLE, NULL);
		got = upmu_os_perf_read(leader, reading, sizeof *reading);
		if (!group->is_running)
			upmu_os_perf_control(leader, PERF_EVENT_IOC_DISABLE, NULL);
		status = UPMU_READ_RECOVERED;
	}
	/*
	 * A child's copy of the group is incomplete for a moment as the child starts or ends. And
	 * the kernel allocates to read a group.
	 */
	for (int retry = 0; (got == -ECHILD || got == -ENOMEM) && retry < MOST_RETRIES; retry++) {
		if (retry < MOST_RETRIES / 2)
			sched_yield();
		else
			nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
		got = upmu_os_perf_read(leader, reading, sizeof *reading);
	}
	if (got <= 0)
		return got == 0 ? UPMU_READ_EVICTED : (int)got;
	if (reading->count != group->count) {
		int result = read_scattered_members(group, reading);
		if (result < 0)
			return result;
	}
	if (group->reads_lost)
		take_lost_counts(group, reading);
	return status == 0 && group->samples && was_throttled(group) ? UPMU_READ_THROTTLED : status;
}

__attribute__((noinline)) static int read_with_witness(struct upmu_perf_group *group,
                                                       struct upmu_reading *reading)
{
	/* A child's events end microseconds apart. */
	enum {
		SLACK_NS = 50000,
		SLACK_PARTS = 100
	};
	struct upmu_dummy_reading witness = {0};

	upmu_os_perf_read(group->witness_fd, &witness, sizeof witness);
	int status = finish_read(group, reading,
	                         upmu_os_perf_read(group->members[0].fd, reading, sizeof *reading));
	if (status < 0 || status == UPMU_READ_EVICTED || witness.enabled_ns <= reading->enabled_ns)
		return status;

	uint64_t lag = witness.enabled_ns - reading->enabled_ns;
	if (!reading->running_ns && lag > reading->enabled_ns)
		return UPMU_READ_EVICTED;
	if (status == 0 && lag <= group->lag_ns + SLACK_NS + witness.enabled_ns / SLACK_PARTS)
		return 0;
	group->lag_ns = lag;
	return UPMU_READ_RECOVERED;
}

int upmu_perf_read_group(struct upmu_perf_group *group, struct upmu_reading *reading)
{
	if (UPMU_UNLIKELY(group->witness_fd >= 0))
		return read_with_witness(group, reading);
	return finish_read(group, reading,
	                   upmu_os_perf_read(group->members[0].fd, reading, sizeof *reading));
}

static int plain_fd(void *handle)
{
	const struct upmu_perf_group *group = handle;

	return group->witness_fd >= 0 || group->samples || group->shortcut ? -1
	                                                                   : group->members[0].fd;
}

static int read_group(void *handle, struct upmu_reading *reading)
{
	struct upmu_perf_group *group = handle;

	return group->shortcut ? upmu_perf_read_shortcut(group, reading)
	                       : upmu_perf_read_group(group, reading);
}

const struct upmu_driver upmu_perf_driver = {
	.flags = UPMU_DRIVER_GROUPS | UPMU_DRIVER_SAMPLES | UPMU_DRIVER_EXCLUDES,
	.open = open_group,
	.close = close_group,
	.read = read_group,
	.set_running = set_running,
	.plain_fd = plain_fd,
	.finish_read = finish_read,
	.watch = upmu_perf_watch,
	.has_samples = upmu_perf_has_samples,
	.deliver = upmu_perf_deliver,
	.change_period = upmu_perf_change_period,
};
