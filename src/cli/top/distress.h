/* SPDX-License-Identifier: MIT */
/* Who suffers: how long tasks stalled (the kernel's pressure files) or were throttled. */
#pragma once

#include "cli/cli.h"

enum distress_kind {
	DISTRESS_CPU,
	DISTRESS_MEMORY,
	DISTRESS_IO,
	DISTRESS_THROTTLED,
	DISTRESS_KINDS,
};

/* A cgroup's covers those beneath it. Each number is NaN where the kernel gives none. */
struct distress {
	char *path;
	uint64_t id;
	unsigned depth;
	bool has_children;
	uint64_t taken_ns;
	double total_us[DISTRESS_KINDS];
	double percent[DISTRESS_KINDS]; /* of the time since the look before */
};

/* Starts zeroed. */
struct distresses {
	struct distress *items; /* by ID */
	size_t count;
};

void distress_of_machine(struct distress *distress);

/* Looks at every cgroup. One at `depth`, unless that is 0, stands for those beneath it. */
void distresses_update(struct distresses *all, const char *mount, unsigned depth);
struct distress *distresses_find(const struct distresses *all, uint64_t id);
void distresses_free(struct distresses *all);
