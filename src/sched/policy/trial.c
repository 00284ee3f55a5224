/* SPDX-License-Identifier: MIT */
#include "sched/policy/trial.h"

/* For moved threads to refill their caches. */
#define SETTLE_SECONDS 0.01
#define MEASURE_SECONDS 0.045
#define LEAST_ROUNDS 3
#define MOST_ROUNDS 16
#define LEAST_GAIN 1.04
/* A way that is this much worse is not worth a second round. */
#define HOPELESS 0.7
#define MOST_LIGHT_LOSS 0.05

double trial_gain(const struct trial *trial)
{
	return trial->sums[0].heavy > 0 ? trial->sums[1].heavy / trial->sums[0].heavy : 0;
}

/* Of a CPU at least, so that a few mostly idle threads decide nothing. */
static double light_gain(const struct trial *trial)
{
	return (trial->sums[1].light - trial->sums[0].light) /
	       greater(trial->gains.count, trial->sums[0].light);
}

static enum verdict judge(const struct trial *trial)
{
	unsigned rounds = trial->gains.count;
	bool is_last = rounds == MOST_ROUNDS, gains_enough = trial_gain(trial) >= LEAST_GAIN;
	/* Few rounds say little of the light threads, whose CPU time comes in whole ticks. */
	double light_tolerance = MOST_LIGHT_LOSS + (is_last ? 0 : 0.4 / rounds);
	struct evidence losses = {rounds, -trial->gains.sum, trial->gains.squares};
	/* What packing takes from the light threads counts against it. What it gives is no gain. */
	double light_loss = trial->is_packed ? light_gain(trial) : -light_gain(trial);

	if (light_loss > light_tolerance)
		return trial->is_packed ? VERDICT_HELPS_LIGHT : VERDICT_HURTS_LIGHT;
	if (trial_gain(trial) < HOPELESS)
		return VERDICT_NO_BETTER;
	if (rounds < LEAST_ROUNDS)
		return VERDICT_NONE;
	if (gains_enough && evidence_exceeds(&trial->gains, 0, is_last ? 1 : 3) &&
	    (trial->is_packed || light_loss <= MOST_LIGHT_LOSS))
		return VERDICT_FASTER;
	return is_last || evidence_exceeds(&losses, 1 - LEAST_GAIN, 3) ? VERDICT_NO_BETTER
	                                                               : VERDICT_NONE;
}

static void add(struct throughput *sum, struct throughput part, double weight)
{
	sum->heavy += part.heavy * weight;
	sum->light += part.light * weight;
}

static void begin_phase(struct trial *trial, uint64_t now_ns)
{
	trial->phase_ns = now_ns;
	trial->seconds = trial->work.heavy = trial->work.light = 0;
}

void trial_repeat_round(struct trial *trial, uint64_t now_ns)
{
	trial->phase -= trial->phase % 2;
	begin_phase(trial, now_ns);
}

enum verdict trial_observe(struct trial *trial, uint64_t since_ns, uint64_t now_ns,
                           struct throughput seen)
{
	struct throughput mean = {0};

	if (since_ns < trial->phase_ns + ns_of(SETTLE_SECONDS))
		return VERDICT_NONE;
	trial->seconds += seconds_of(now_ns - since_ns);
	add(&trial->work, seen, seconds_of(now_ns - since_ns));
	if (trial->seconds < MEASURE_SECONDS)
		return VERDICT_NONE;

	add(&mean, trial->work, 1 / trial->seconds);
	begin_phase(trial, now_ns);
	if (trial->phase++ % 2 == 0) {
		trial->usual = mean;
		return VERDICT_NONE;
	}
	double both = mean.heavy + trial->usual.heavy;

	add(&trial->sums[0], trial->usual, 1);
	add(&trial->sums[1], mean, 1);
	evidence_add(&trial->gains, both > 0 ? 2 * (mean.heavy - trial->usual.heavy) / both : 0);
	return judge(trial);
}
