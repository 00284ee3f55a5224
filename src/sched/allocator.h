/* SPDX-License-Identifier: MIT */
/* Slowing a scope's memory accesses in hardware, with resctrl's bandwidth allocation. */
#pragma once

#include "sched/journal.h"
#include "sched/scope.h"

#define ALLOCATOR_MOST_DOMAINS 256

enum allocation_unit {
	ALLOCATION_PERCENT,       /* Intel and Arm: of each core's full rate */
	ALLOCATION_EIGHTHS_OF_GB, /* AMD: a second, for each L3 */
	ALLOCATION_MIB,           /* Intel, mounted with mba_MBps: a second, for each L3 */
};

struct allocator {
	char folder[PATH_MAX];
	enum allocation_unit unit;
	uint64_t least;
	uint64_t most;
	uint64_t step;
	unsigned domains[ALLOCATOR_MOST_DOMAINS];
	size_t domain_count;

	struct journal *journal;
	struct record *record; /* has the group's path; NULL while there is no group */
	unsigned arrivals;
	uint64_t setting;
};

/* Reads what the machine beneath `root` offers. Records its failure. */
int allocator_probe(struct allocator *allocator, const char *root);

/* Makes a control group if need be, and moves the scope's threads in. Records its failure. */
int allocator_enclose(struct allocator *allocator, struct journal *journal,
                      const struct scope *scope);

/* The schemata's number for a share of the full rate, where that is about `bytes_per_second`. */
uint64_t allocator_setting(const struct allocator *allocator, double share,
                           double bytes_per_second);

/* Records its failure. */
int allocator_set(struct allocator *allocator, uint64_t setting);

/* Forgets the group, once the journal has been undone. */
void allocator_forget(struct allocator *allocator);
