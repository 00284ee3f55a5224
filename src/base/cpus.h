/* SPDX-License-Identifier: MIT */
/* Lists of CPU numbers, as the kernel writes them: "0-3,8". */
#pragma once

#include "base/arena.h"

/* The largest NR_CPUS that Linux can be built with. */
#define UPMU_MAX_CPUS 8192

/* Ascending, without repeats. */
struct upmu_cpus {
	const int *items;
	size_t count;
};

/* "" is the empty list. Gives -EINVAL, -ERANGE past UPMU_MAX_CPUS, or -ENOMEM. */
int upmu_cpus_parse(struct upmu_arena *arena, const char *text, struct upmu_cpus *cpus);

bool upmu_cpus_has(struct upmu_cpus cpus, int cpu);

/* The same for an unparsed list, without allocating. */
bool upmu_cpu_text_has(const char *text, int cpu);

/* Empty, with the arena's `failed` set, when memory runs out. */
struct upmu_cpus upmu_cpus_intersect(struct upmu_arena *arena, struct upmu_cpus first,
                                     struct upmu_cpus second);

const char *upmu_cpus_format(struct upmu_arena *arena, struct upmu_cpus cpus);
