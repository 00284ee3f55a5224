/* SPDX-License-Identifier: MIT */
#include "sched/policy/seating.h"

#include <string.h>

/* What it costs to leave a cache or a node behind, in units of the task's own weight. */
#define CACHE_ATTACHMENT 0.25
#define NODE_ATTACHMENT 0.5
/* A settled task also ignores differences of this share of its surroundings, which may be noise. */
#define SETTLED_ATTACHMENT 0.5
#define SETTLED_TOLERANCE 0.15

void seating_empty(struct seating *seating)
{
	size_t count = (size_t)seating->cpu_count;
	unsigned online = 0, caches = 0, nodes = 0;

	memset(seating->on_cpu, 0, count * sizeof *seating->on_cpu);
	memset(seating->cores, 0, count * sizeof *seating->cores);
	memset(seating->caches, 0, count * sizeof *seating->caches);
	memset(seating->nodes, 0, count * sizeof *seating->nodes);
	for (const struct cpu_place *place = seating->places; place < seating->places + count;
	     place++) {
		if (!place->is_online)
			continue;
		online++;
		seating->cores[place->core].cpus++;
		caches += !seating->caches[place->cache].cpus++;
		nodes += !seating->nodes[place->node].cpus++;
	}
	seating->mean_cache_cpus = caches ? (double)online / caches : 1;
	seating->mean_node_cpus = nodes ? (double)online / nodes : 1;
}

static void change(struct seating *seating, int cpu, int tasks, double weight)
{
	const struct cpu_place *place = &seating->places[cpu];
	struct occupancy *groups[] = {&seating->cores[place->core], &seating->caches[place->cache],
	                              &seating->nodes[place->node]};

	seating->on_cpu[cpu] += (unsigned)tasks;
	for (size_t i = 0; i < sizeof groups / sizeof groups[0]; i++) {
		groups[i]->tasks += (unsigned)tasks;
		groups[i]->weight += weight;
	}
}

void seating_take(struct seating *seating, int cpu, double weight)
{
	change(seating, cpu, 1, weight);
}

void seating_leave(struct seating *seating, int cpu, double weight)
{
	change(seating, cpu, -1, -weight);
}

/* In order of importance. */
struct cost {
	unsigned on_cpu;
	unsigned on_core;
	double crowding;
};

static bool is_less(struct cost first, struct cost second)
{
	if (first.on_cpu != second.on_cpu)
		return first.on_cpu < second.on_cpu;
	if (first.on_core != second.on_core)
		return first.on_core < second.on_core;
	return first.crowding < second.crowding;
}

static struct cost cost_of(const struct seating *seating, int cpu)
{
	const struct cpu_place *place = &seating->places[cpu];
	const struct occupancy *cache = &seating->caches[place->cache];
	const struct occupancy *node = &seating->nodes[place->node];

	return (struct cost){seating->on_cpu[cpu], seating->cores[place->core].tasks,
	                     cache->weight * seating->mean_cache_cpus / cache->cpus +
	                             node->weight * seating->mean_node_cpus / node->cpus};
}

static bool can_use(const struct seating *seating, const cpu_set_t *allowed, int cpu)
{
	return cpu >= 0 && cpu < seating->cpu_count && seating->places[cpu].is_online &&
	       CPU_ISSET((size_t)cpu, allowed);
}

int seating_choose(const struct seating *seating, const cpu_set_t *allowed, int current,
                   double weight, bool is_settled)
{
	int best = can_use(seating, allowed, current) ? current : -1;
	const struct cpu_place *home = best >= 0 ? &seating->places[best] : NULL;
	struct cost least = home ? cost_of(seating, best) : (struct cost){0};

	if (is_settled)
		least.crowding -= weight * SETTLED_ATTACHMENT + least.crowding * SETTLED_TOLERANCE;
	for (int cpu = 0; cpu < seating->cpu_count; cpu++) {
		if (cpu == current || !can_use(seating, allowed, cpu))
			continue;
		struct cost cost = cost_of(seating, cpu);

		if (home && home->cache != seating->places[cpu].cache)
			cost.crowding += weight * CACHE_ATTACHMENT;
		if (home && home->node != seating->places[cpu].node)
			cost.crowding += weight * NODE_ATTACHMENT;
		if (best < 0 || is_less(cost, least)) {
			best = cpu;
			least = cost;
		}
	}
	return best;
}
