/* SPDX-License-Identifier: MIT */
/*
 * Following CPUs as they leave and arrive.
 *
 * When a CPU goes offline the kernel detaches its events for good, without an error: they just stop
 * advancing. It also breaks up their groups, and that can be seen. So each CPU has a canary, a
 * group of two stopped dummies. Reading it interrupts nobody, needs no udev or sysfs, and catches a
 * CPU that left and came back between two looks.
 */
#include "os/files.h"
#include "set/set.h"

int upmu_hotplug_arm(struct upmu_cpu *cpu, int number)
{
	struct upmu_place place = {.tid = -1, .cpu = number, .cgroup_fd = -1};
	union upmu_perf_attr whole = upmu_perf_dummy(PERF_FORMAT_GROUP);

	cpu->canary[0] = upmu_os_perf_open(&whole, place, -1);
	if (cpu->canary[0] < 0)
		return cpu->canary[0];
	cpu->canary[1] = upmu_os_perf_open(&whole, place, cpu->canary[0]);
	if (cpu->canary[1] < 0) {
		upmu_os_perf_close(cpu->canary[0]);
		return cpu->canary[1];
	}
	cpu->is_up = true;
	return 0;
}

void upmu_hotplug_disarm(struct upmu_cpu *cpu)
{
	if (!cpu->is_up)
		return;
	cpu->is_up = cpu->has_died = false;
	upmu_os_perf_close(cpu->canary[1]);
	upmu_os_perf_close(cpu->canary[0]);
}

void upmu_hotplug_check(struct upmu_set *set, int first, int end)
{
	for (int number = first; number < end; number++) {
		struct upmu_cpu *cpu = &set->cpus.items[number];
		uint64_t count_and_values[3];

		if (cpu->is_watched && cpu->is_up &&
		    upmu_os_perf_read(cpu->canary[0], count_and_values, sizeof count_and_values) !=
		            sizeof count_and_values)
			cpu->has_died = true;
	}
}

static void take_down(struct upmu_set *set, struct upmu_cpu *cpu)
{
	UPMU_EACH(item, cpu->batches) {
		struct upmu_batch *batch = *item;

		if (!batch->follows_cpu || !batch->handle)
			continue;
		if (set->is_running)
			upmu_batch_read(batch);
		if (batch->lane->samples)
			batch->lane->driver->deliver(
				batch->handle,
				&(struct upmu_delivery){.cancelled = &(bool){false}});
		upmu_batch_close(batch, false);
		batch->trouble = UPMU_WAS_OFFLINE;
	}
	upmu_hotplug_disarm(cpu);
}

static bool reopen(struct upmu_set *set, struct upmu_batch *batch, bool *is_other_kind)
{
	struct upmu_failure failure = {0};
	const struct upmu_driver *driver = batch->lane->driver;

	if (!upmu_batch_open(set, batch, &failure)) {
		*is_other_kind = batch->lane->anchor->own_cpus.count &&
		                 (failure.code == ENOENT || failure.code == EINVAL);
		return false;
	}
	if (!batch->handle)
		return true;
	if ((set->dispatcher.epoll_fd < 0 || !driver->watch ||
	     driver->watch(batch->handle, set->dispatcher.epoll_fd) == 0) &&
	    (!set->is_running || upmu_batch_start(batch) == 0))
		return true;
	upmu_batch_close(batch, false);
	return false;
}

static void bring_up(struct upmu_set *set, struct upmu_cpu *cpu, int number)
{
	/* The canary comes first, so that it dies too if the CPU leaves again meanwhile. */
	if (upmu_hotplug_arm(cpu, number) < 0)
		return;
	UPMU_EACH(item, cpu->batches) {
		struct upmu_batch *batch = *item;
		bool is_other_kind = false;

		if (!batch->follows_cpu)
			continue;
		bool is_open = reopen(set, batch, &is_other_kind);
		if (is_other_kind && !batch->slots->tally->is_shown)
			continue;
		batch->trouble = !is_open         ? UPMU_IS_UNREADABLE
		                 : !batch->handle ? UPMU_WAS_OFFLINE
		                                  : 0;
		for (size_t i = 0; i < batch->count; i++) {
			batch->slots[i].tally->is_shown = true;
			batch->slots[i].tally->conditions &= ~(unsigned)UPMU_IS_UNREADABLE;
		}
		if (set->is_running)
			upmu_batch_mark(batch, UPMU_WAS_OFFLINE);
	}
}

void upmu_hotplug_repair(struct upmu_set *set, int first, int end)
{
	char online[UPMU_SYSFS_BYTES];
	bool knows_online = false;

	for (int number = first; number < end; number++) {
		struct upmu_cpu *cpu = &set->cpus.items[number];

		if (cpu->has_died)
			take_down(set, cpu);
		if (!cpu->is_watched || cpu->is_up)
			continue;
		/* Only to spare a failed open for each of the CPUs that a machine could have. */
		if (!knows_online && upmu_machine_online_text(set->plan->machine, online) < 0)
			return;
		knows_online = true;
		if (upmu_cpu_text_has(online, number))
			bring_up(set, cpu, number);
	}
}

void upmu_hotplug_follow(struct upmu_set *set, int first, int end)
{
	/* A ring may be closed only by the thread that delivers from it, once it is empty. */
	if (!set->watches_cpus || set->dispatcher.sampling.count)
		return;
	upmu_hotplug_check(set, first, end);
	upmu_hotplug_repair(set, first, end);
}
