/* SPDX-License-Identifier: MIT */
/*
 * Placing the heavy threads. Each gets a seat, a CPU chosen to balance caches and nodes. Within one
 * cache they may then be packed two to a CPU, so that the two never run at once, but only after a
 * trial has shown that this raises their throughput. Light threads are left to the kernel.
 */
#pragma once

#include "sched/policy/seating.h"

#define MOST_HEAVY 1024

struct thread_sample {
	pid_t tid;
	int cpu;     /* where it last ran */
	double rate; /* of the signal, since the last observation */
	double load; /* its share of a CPU, in that time */
	const cpu_set_t *allowed;
	bool is_pinned; /* false if its user has set another affinity since our last pin */
	double waiting; /* the share of the time that it waited for a CPU */
};

struct spread_observation {
	uint64_t now_ns;
	const struct thread_sample
		*threads; /* in order of ID; those with no valid sample are left out */
	size_t count;
};

struct heavy {
	pid_t tid;
	const struct thread_sample *sample; /* during a step */
	double weight;                      /* its rate while it runs */
	unsigned sightings;
	uint64_t heavy_ns; /* when it last was */
	int seat;          /* -1 until it has one */
	int cpu;           /* where it is pinned: its seat, its partner's, or -1 */
	uint64_t seated_ns;
};

struct domain {
	bool is_packed;
	double judged_weight; /* its threads' weight after the last trial */
	double backoff;
	uint64_t judged_ns;
};

/* Rounds of two phases: as the domain is, and then the other way. */
struct trial {
	bool is_on;
	int cache;
	unsigned phase;
	uint64_t phase_ns;
	double seconds; /* measured in this phase */
	double work;
	double light_work;
	double usual_rate; /* from the round's first phase */
	double usual_light_rate;
	double gain_sum;
};

/* Set `least_rate`, `seating.cpu_count` and `seating.places`, and zero the rest. */
struct spread {
	double least_rate; /* below which no thread is heavy */
	struct seating seating;
	struct heavy heavy[MOST_HEAVY];
	size_t count;
	struct domain domains[MOST_CPUS];
	struct trial trial;
	size_t next_to_review;
	uint64_t last_ns;
};

/* It leaves `wake_ns` at 0: observations come at the caller's own pace. */
void spread_step(struct spread *spread, const struct spread_observation *observation,
                 struct decision *decision);
