/* SPDX-License-Identifier: MIT */
#include "cli/stat/metrics.h"

#include <strings.h>

enum divisor_kind {
	BY_WALL_TIME,
	BY_SECONDS, /* of wall time, for a value in its unit */
	BY_CLOCK,   /* task-clock or cpu-clock, in ns */
	BY_EVENT,
};

struct ratio {
	const char *event;
	enum divisor_kind kind;
	const char *divisor;
	double factor;
	unsigned decimals;
	const char *sign;
	const char *unit;
};

#define SHARE(event, divisor, unit)                                                                \
	{                                                                                          \
		event, BY_EVENT, divisor, 100, 2, "%", unit                                        \
	}

static const struct ratio ratios[] = {
	{"task-clock", BY_WALL_TIME, NULL, 1, 3, "", "CPUs utilized"},
	{"cpu-clock", BY_WALL_TIME, NULL, 1, 3, "", "CPUs utilized"},
	{"cycles", BY_CLOCK, NULL, 1, 3, "", "GHz"},
	{"instructions", BY_EVENT, "cycles", 1, 2, " ", "insn per cycle"},
	{"cache-misses", BY_EVENT, "cache-references", 100, 3, " %", "of all cache refs"},
	SHARE("branch-misses", "branches", "of all branches"),
	SHARE("stalled-cycles-frontend", "cycles", "frontend cycles idle"),
	SHARE("stalled-cycles-backend", "cycles", "backend cycles idle"),
	SHARE("L1-dcache-load-misses", "L1-dcache-loads", "of all L1-dcache accesses"),
	SHARE("L1-icache-load-misses", "L1-icache-loads", "of all L1-icache accesses"),
	SHARE("LLC-load-misses", "LLC-loads", "of all LL-cache accesses"),
	SHARE("dTLB-load-misses", "dTLB-loads", "of all dTLB cache accesses"),
	SHARE("iTLB-load-misses", "iTLB-loads", "of all iTLB cache accesses"),
};

/* These go by an event's unit, so they serve a PMU's own events too. */
static const struct ratio unit_ratios[] = {
	{"Joules", BY_SECONDS, NULL, 1, 3, "", "W"},
	{"bytes", BY_SECONDS, NULL, 1e-9, 3, "", "GB/s"},
	{"MiB", BY_SECONDS, NULL, 0x1p20 * 1e-9, 3, "", "GB/s"},
};

static const struct ratio rate = {"", BY_CLOCK, NULL, 1e9, 3, "", "/sec"};

static const struct ratio *ratio_for(const struct stat_event *event)
{
	if (event->is_tool_time || event->is_regions_own || (event->info.flags & UPMU_VALUE_LEVEL))
		return NULL;
	for (size_t i = 0; i < UPMU_LENGTH(ratios); i++)
		if (strcmp(ratios[i].event, event->info.generic) == 0)
			return &ratios[i];
	for (size_t i = 0; i < UPMU_LENGTH(unit_ratios); i++)
		if (strcasecmp(unit_ratios[i].event, event->info.unit) == 0)
			return &unit_ratios[i];
	return &rate;
}

/* A bit for each modifier that narrows what is counted. */
static unsigned narrowing_of(const struct stat_event *event)
{
	static const char narrowing[] = "ukhIGH";
	const char *modifiers = modifiers_of(event->info.event);
	unsigned bits = event->info.flags & UPMU_VALUE_USER_ONLY ? 1 : 0;

	for (unsigned i = 0; modifiers && narrowing[i]; i++)
		if (strchr(modifiers, narrowing[i]))
			bits |= 1U << i;
	return bits;
}

static bool can_divide(const struct stat_event *event, const struct stat_event *divisor)
{
	if (event->ratio->kind == BY_CLOCK) {
		if (!divisor->ratio || divisor->ratio->kind != BY_WALL_TIME)
			return false;
	} else if (strcmp(divisor->info.generic, event->ratio->divisor) != 0 ||
	           narrowing_of(event) != narrowing_of(divisor)) {
		return false;
	}
	return strcmp(event->info.cgroup, divisor->info.cgroup) == 0;
}

/* The nearest is the likeliest to be in the same group. */
static size_t find_divisor(const struct counts *counts, size_t index)
{
	const struct stat_event *event = &counts->events[index];

	if (!event->ratio || event->ratio->kind == BY_WALL_TIME || event->ratio->kind == BY_SECONDS)
		return NO_EVENT;
	for (size_t step = 1; step < counts->event_count; step++) {
		if (step <= index && can_divide(event, event - step))
			return index - step;
		if (index + step < counts->event_count && can_divide(event, event + step))
			return index + step;
	}
	return NO_EVENT;
}

void metrics_choose(struct counts *counts)
{
	for (size_t i = 0; i < counts->event_count; i++)
		counts->events[i].ratio = ratio_for(&counts->events[i]);
	for (size_t i = 0; i < counts->event_count; i++)
		counts->events[i].divisor = find_divisor(counts, i);
}

/* A metric has no quality of its own, so it is made only from true counts of the run's target. */
static bool is_fit(const struct counts *counts, const struct cell *cell)
{
	return cell->part_count && cell->value.quality <= UPMU_SCALED &&
	       !has_other_scope(counts, &counts->events[cell->value.index], cell);
}

static void abbreviate_rate(struct metric *metric)
{
	static const char *const units[] = {"K/sec", "M/sec", "G/sec"};

	for (size_t i = 0; i < UPMU_LENGTH(units) && metric->value > 1000; i++) {
		metric->value /= 1000;
		metric->unit = units[i];
	}
}

struct metric metric_of(const struct counts *counts, size_t place, const struct cell *cell)
{
	size_t event = cell->value.index;
	const struct ratio *ratio = counts->events[event].ratio;
	size_t divisor_event = counts->events[event].divisor;
	double dividend = cell->value.value;
	double divisor = 0;

	/* A value a second is the same value, with the quality and scope that its row shows. */
	if (!ratio || !(ratio->kind == BY_SECONDS ? has_value(cell) : is_fit(counts, cell)))
		return (struct metric){0};
	if (ratio->kind == BY_SECONDS) {
		divisor = (double)counts->counting_ns / UPMU_NS_PER_SECOND;
	} else if (ratio->kind == BY_WALL_TIME) {
		dividend = (double)cell->value.count;
		divisor = (double)counts->counting_ns;
	} else if (divisor_event != NO_EVENT) {
		const struct cell *other = counts_cell(counts, place, divisor_event);

		if (is_fit(counts, other))
			divisor = (double)other->value.count;
	}
	if (divisor == 0)
		return (struct metric){0};

	struct metric metric = {ratio->factor * dividend / divisor, ratio->unit, ratio->sign,
	                        ratio->decimals};
	if (ratio == &rate)
		abbreviate_rate(&metric);
	return metric;
}
