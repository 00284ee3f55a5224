/* SPDX-License-Identifier: MIT */
/*
 * Whether heavy threads do better packed or apart. Each round has two short phases, the usual way
 * and then the other, and rounds go on until the difference stands out from the noise.
 */
#pragma once

#include "sched/policy/evidence.h"

/* How often a trial would like an observation. */
#define TRIAL_STEP_SECONDS 0.025

enum verdict {
	VERDICT_NONE, /* yet */
	VERDICT_FASTER,
	VERDICT_HELPS_LIGHT,
	VERDICT_NO_BETTER,
	VERDICT_HURTS_LIGHT,
};

struct throughput {
	double heavy; /* the signal's rate */
	double light; /* CPUs that the other threads had */
};

/* Set `is_packed` and `phase_ns`, and zero the rest. */
struct trial {
	bool is_packed; /* in the usual way */
	unsigned phase; /* odd for the other way */
	uint64_t phase_ns;
	double seconds; /* measured in this phase */
	struct throughput work;
	struct throughput usual;   /* in this round */
	struct throughput sums[2]; /* over the rounds, each way */
	struct evidence gains;
};

/* Forgets the unfinished round. */
void trial_repeat_round(struct trial *trial, uint64_t now_ns);

enum verdict trial_observe(struct trial *trial, uint64_t since_ns, uint64_t now_ns,
                           struct throughput seen);

/* The heavy threads' throughput the other way, over the usual. */
double trial_gain(const struct trial *trial);
