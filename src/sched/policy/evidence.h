/* SPDX-License-Identifier: MIT */
/* Noisy measurements, and whether their mean is clearly above a threshold. */
#pragma once

#include "sched/policy/action.h"

/* Starts zeroed. */
struct evidence {
	unsigned count;
	double sum;
	double squares;
};

static inline void evidence_add(struct evidence *evidence, double sample)
{
	evidence->count++;
	evidence->sum += sample;
	evidence->squares += sample * sample;
}

static inline double evidence_mean(const struct evidence *evidence)
{
	return evidence->count ? evidence->sum / evidence->count : 0;
}

/* Student's t, squared: is the mean above `threshold` by this many standard errors? */
static inline bool evidence_exceeds(const struct evidence *evidence, double threshold,
                                    double errors)
{
	double count = evidence->count, mean = evidence_mean(evidence), excess = mean - threshold;

	return count > 1 && excess > 0 &&
	       excess * excess * count * (count - 1) >
	               errors * errors * (evidence->squares - count * mean * mean);
}
