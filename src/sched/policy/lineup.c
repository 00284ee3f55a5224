/* SPDX-License-Identifier: MIT */
#include "sched/policy/lineup.h"

#define LEAST_LOAD 0.02
#define LEAST_SHARE_OF_TOP_RATE 0.02
/* Up to this many, the rounds follow a plan in which no two suspects' halves are correlated. */
#define MOST_PLANNED 16
#define LEAST_ROUNDS 8
#define MOST_PLANNED_ROUNDS 32
#define LEAST_RANDOM_ROUNDS 24
#define MOST_RANDOM_ROUNDS 128

static const struct job_sample *find_job(const struct job_sample *jobs, size_t count, pid_t job)
{
	for (size_t low = 0, high = count; low < high;) {
		size_t middle = (low + high) / 2;

		if (jobs[middle].job == job)
			return &jobs[middle];
		if (jobs[middle].job < job)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

/* Culprits come first. Behind them, this keeps the heaviest, in order. */
static void offer(struct lineup *lineup, pid_t job, double weight)
{
	struct suspect *all = lineup->suspects;

	for (size_t i = 0; i < lineup->culprits; i++)
		if (all[i].job == job)
			return;
	if (lineup->count == MOST_SUSPECTS &&
	    (lineup->culprits == MOST_SUSPECTS || all[MOST_SUSPECTS - 1].weight >= weight))
		return;
	lineup->count += lineup->count < MOST_SUSPECTS;

	size_t place = lineup->count - 1;
	for (; place > lineup->culprits && all[place - 1].weight < weight; place--)
		all[place] = all[place - 1];
	all[place] = (struct suspect){.job = job, .weight = weight};
}

void lineup_update(struct lineup *lineup, const struct job_sample *jobs, size_t count, bool by_rate)
{
	size_t kept = 0;
	double top = 0;

	/* A culprit keeps the weight that it had when it ran freely. */
	for (size_t i = 0; i < lineup->count; i++)
		if (lineup->suspects[i].is_culprit &&
		    find_job(jobs, count, lineup->suspects[i].job)) {
			top = greater(top, lineup->suspects[i].weight);
			lineup->suspects[kept++] = lineup->suspects[i];
		}
	lineup->count = lineup->culprits = kept;
	for (size_t i = 0; i < count; i++)
		top = greater(top, jobs[i].rate);

	for (const struct job_sample *job = jobs; count && job < jobs + count; job++)
		if (by_rate ? job->rate > top * LEAST_SHARE_OF_TOP_RATE : job->load >= LEAST_LOAD)
			offer(lineup, job->job, by_rate ? job->rate : job->load);
}

static void blame(struct lineup *lineup, struct suspect *suspect, double amount, const char *reason,
                  struct decision *decision)
{
	suspect->is_culprit = true;
	lineup->culprits++;
	decide(decision, ACT_BLAME, suspect->job, amount, reason);
}

void lineup_blame_heaviest(struct lineup *lineup, const char *reason, struct decision *decision)
{
	/* Half as many again each time, so that a crowd of hogs does not take a step for each. */
	size_t wanted = lineup->culprits + 1 + lineup->culprits / 2;

	for (size_t i = 0; i < lineup->count && lineup->culprits < wanted; i++)
		if (!lineup->suspects[i].is_culprit)
			blame(lineup, &lineup->suspects[i], lineup->suspects[i].weight, reason,
			      decision);
}

void lineup_clear(struct lineup *lineup, const char *reason, struct decision *decision)
{
	for (struct suspect *suspect = lineup->suspects; suspect < lineup->suspects + lineup->count;
	     suspect++) {
		if (suspect->is_culprit)
			decide(decision, ACT_CLEAR, suspect->job, 0, reason);
		suspect->is_culprit = false;
	}
	lineup->culprits = 0;
}

static bool is_planned(const struct lineup *lineup)
{
	return lineup->count <= MOST_PLANNED;
}

static void plan_round(struct lineup *lineup)
{
	lineup->random = lineup->random * 1664525U + 1013904223U;
	lineup->pattern = is_planned(lineup) ? lineup->round : lineup->random >> 16;
	/* Going second has its own effect, through the caches, and no suspect must always do so. */
	lineup->is_swapped = (lineup->random * 2654435761U) >> 31;
}

void lineup_begin_search(struct lineup *lineup)
{
	for (size_t i = 0; i < lineup->count; i++)
		lineup->suspects[i].effect = (struct evidence){0};
	lineup->round = 0;
	plan_round(lineup);
}

/* The rows of a Hadamard matrix. */
bool lineup_is_in_first_half(const struct lineup *lineup, size_t index)
{
	return __builtin_parity(lineup->pattern & (uint32_t)index) != lineup->is_swapped;
}

static void blame_the_evident(struct lineup *lineup, double least_harm, double errors,
                              const char *reason, struct decision *decision)
{
	for (struct suspect *suspect = lineup->suspects; suspect < lineup->suspects + lineup->count;
	     suspect++)
		if (!suspect->is_culprit && evidence_exceeds(&suspect->effect, least_harm, errors))
			blame(lineup, suspect, evidence_mean(&suspect->effect), reason, decision);
}

bool lineup_end_round(struct lineup *lineup, double difference, double least_harm, bool must_blame,
                      struct decision *decision)
{
	size_t before = lineup->culprits;
	unsigned block =
		lineup->count > LEAST_ROUNDS && is_planned(lineup) ? MOST_PLANNED : LEAST_ROUNDS;

	for (size_t i = 0; i < lineup->count; i++)
		evidence_add(&lineup->suspects[i].effect,
		             lineup_is_in_first_half(lineup, i) ? difference : -difference);
	lineup->round++;
	plan_round(lineup);
	if (lineup->round % block || (!is_planned(lineup) && lineup->round < LEAST_RANDOM_ROUNDS))
		return false;

	blame_the_evident(lineup, least_harm, is_planned(lineup) ? 3 : 4,
	                  "the victim is faster while it is paused", decision);
	bool is_last =
		lineup->round >= (is_planned(lineup) ? MOST_PLANNED_ROUNDS : MOST_RANDOM_ROUNDS);
	/* Where many each do a little harm, none stands out. */
	if (is_last && must_blame && lineup->culprits == before)
		blame_the_evident(lineup, 0, 1.5,
		                  "no job stands out, and this one is among the likeliest",
		                  decision);
	return is_last || lineup->culprits > before;
}
