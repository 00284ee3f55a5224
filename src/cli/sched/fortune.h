/* SPDX-License-Identifier: MIT */
/* How a victim fared over a whole run, for the summary. */
#pragma once

#include "cli/sched/victim.h"

/* Starts zeroed. */
struct fortune {
	unsigned probes;  /* that found it at work */
	double slowed_to; /* of its solo speed, when last found slowed; 0 if never */
	/* While culprits were throttled: in all, and in the probes alone. */
	struct work throttled;
	struct work solo;
};

/* Before the policy's step, while its window is still the one that was observed. */
void fortune_observe(struct fortune *fortune, const struct protect *policy,
                     const struct protect_observation *seen, size_t victim);

void fortune_put(struct buffer *out, const struct fortune *fortune, const struct victim *victim,
                 double seconds);
