/* SPDX-License-Identifier: MIT */
/* What can be told about a {group} before it is opened. */
#include <string.h>

#include "event/resolve.h"

/* The counters that need hardware, from the way that the event is most likely to be counted. */
static const struct upmu_planned_alternative *hardware_of(const struct upmu_planned_event *event)
{
	const struct upmu_planned_alternative *best = event->alternatives.items;

	if (best->quality == UPMU_UNAVAILABLE || best->counters.items->kind == UPMU_PMU_SOFTWARE)
		return NULL;
	return best;
}

static size_t counters_on(const struct upmu_planned_alternative *alternative, const char *pmu)
{
	size_t count = 0;

	UPMU_EACH(counter, alternative->counters)
		count += strcmp(counter->pmu, pmu) == 0;
	return count;
}

static bool on_same_pmus(const struct upmu_planned_alternative *first,
                         const struct upmu_planned_alternative *second)
{
	UPMU_EACH(counter, first->counters)
		if (!counters_on(second, counter->pmu))
			return false;
	UPMU_EACH(counter, second->counters)
		if (!counters_on(first, counter->pmu))
			return false;
	return true;
}

/* The most that the event could add to one of the kernel's groups. A portable name adds several. */
static size_t most_members(const struct upmu_planned_event *event)
{
	size_t most = 1;

	UPMU_EACH(alternative, event->alternatives) {
		const struct upmu_planned_counter *first = alternative->counters.items;
		size_t count = first && first->driver == UPMU_DRIVER_PERF
		                       ? counters_on(alternative, first->pmu)
		                       : 0;

		most = count > most ? count : most;
	}
	return most;
}

/* The kernel's software events run only while their group does. */
static void tie_to_some_cores(struct upmu_arena *arena, struct upmu_planned_event *first,
                              struct upmu_planned_event *end,
                              const struct upmu_planned_alternative *leader)
{
	for (struct upmu_planned_event *event = first; event < end; event++) {
		struct upmu_planned_alternative *best = event->alternatives.items;

		if (best->quality == UPMU_UNAVAILABLE || hardware_of(event) ||
		    best->counters.items->driver != UPMU_DRIVER_PERF)
			continue;
		best->on_some_cores = true;
		best->note = upmu_arena_join(
			arena, best->note, "; ",
			upmu_arena_printf(arena, "counts only on the CPUs of %s, as its group does",
		                          leader->counters.items->pmu));
	}
}

static void check_group(struct upmu_arena *arena, struct upmu_planned_event *first,
                        struct upmu_planned_event *end)
{
	const struct upmu_planned_alternative *leader = NULL, *stranger = NULL;
	bool is_weak = false;

	for (const struct upmu_planned_event *event = first; event < end; event++) {
		const struct upmu_planned_alternative *hardware = hardware_of(event);

		is_weak |= (event->modifiers.bits & UPMU_MOD_WEAK) != 0;
		if (hardware && !leader)
			leader = hardware;
		else if (hardware && !stranger && !on_same_pmus(leader, hardware))
			stranger = hardware;
	}
	if (!stranger && leader && leader->on_some_cores)
		tie_to_some_cores(arena, first, end, leader);
	if (!stranger)
		return;

	struct upmu_refusal refusal = {
		upmu_arena_printf(arena,
	                          "its group mixes hardware PMUs (%s with %s), and the kernel "
	                          "schedules a group on one",
	                          leader->source, stranger->source),
		"give each PMU a group of its own, or drop the braces",
	};
	for (struct upmu_planned_event *event = first; event < end; event++) {
		if (is_weak) {
			event->group = -1;
			continue;
		}
		event->alternatives.count = 1;
		upmu_refuse(arena, event->alternatives.items, refusal);
	}
}

int upmu_check_groups(struct upmu_plan *plan, const char *text)
{
	struct upmu_planned_event *last = plan->events.items + plan->events.count;

	for (struct upmu_planned_event *first = plan->events.items, *end; first < last;
	     first = end) {
		end = first + 1;
		while (first->group >= 0 && end < last && end->group == first->group)
			end++;
		if (end - first > UPMU_MAX_GROUP_EVENTS)
			return UPMU_FAIL_IN_LIST(
				E2BIG, text, first[UPMU_MAX_GROUP_EVENTS].column, "past a limit",
				("a group may have at most %d events", UPMU_MAX_GROUP_EVENTS),
				("split the group"));
		size_t members = 0;
		for (const struct upmu_planned_event *event = first; event < end; event++)
			members += most_members(event);
		if (members > UPMU_MAX_GROUP_EVENTS)
			return UPMU_FAIL_IN_LIST(
				E2BIG, text, first->column, "past a limit",
				("its names stand for up to %zu counters, and a group may have %d",
			         members, UPMU_MAX_GROUP_EVENTS),
				("split the group"));
		check_group(&plan->arena, first, end);
	}
	return 0;
}
