/* SPDX-License-Identifier: MIT */
#include "sched/policy/bystanders.h"

#define LEAST_DEMAND 0.5
#define LEAST_WAITING 0.2
#define LINGER_SECONDS 3

void pairs_add(struct pairs *pairs, int first_seat, int second_seat, bool is_packed)
{
	if (first_seat != second_seat && !pairs->at[first_seat].exists &&
	    !pairs->at[second_seat].exists)
		pairs->at[first_seat] = pairs->at[second_seat] =
			(struct pair){true, {is_packed ? second_seat : first_seat, second_seat}};
}

static int name_of(const struct pair *pair)
{
	return pair->exists ? pair->cpu_of_slot[SLOTS - 1] : -1;
}

static bool is_busy(const struct thread_sample *thread)
{
	return thread->load + thread->waiting >= LEAST_DEMAND;
}

static void move(struct bystander *one, const struct pair *pair, struct decision *decision)
{
	if (one->cpu == pair->cpu_of_slot[one->slot])
		return;
	one->cpu = pair->cpu_of_slot[one->slot];
	decide(decision, ACT_PIN, one->tid, one->cpu,
	       pair->cpu_of_slot[0] == name_of(pair)
	               ? "to keep clear of heavy threads that take turns"
	               : "to keep the CPUs evenly loaded during a trial");
}

void bystanders_release(struct bystanders *bystanders, pid_t tid, const char *reason,
                        struct decision *decision)
{
	for (size_t i = 0; i < bystanders->count; i++)
		if (bystanders->all[i].tid == tid) {
			decide(decision, ACT_UNPIN, tid, 0, reason);
			bystanders->all[i] = bystanders->all[--bystanders->count];
			return;
		}
}

void bystanders_review(struct bystanders *bystanders, const struct spread_observation *seen,
                       const struct pairs *pairs, struct decision *decision)
{
	for (size_t i = bystanders->count; i-- > 0;) {
		struct bystander *one = &bystanders->all[i];
		const struct thread_sample *thread = find_sample(seen, one->tid);
		const struct pair *pair = &pairs->at[one->pair];
		const char *reason = NULL;

		if (thread && is_busy(thread))
			one->busy_ns = seen->now_ns;
		if (!thread)
			reason = "it has no valid sample";
		else if (name_of(pair) != one->pair)
			reason = "it is in nobody's way";
		else if (!thread->is_pinned ||
		         !CPU_ISSET((size_t)pair->cpu_of_slot[one->slot], thread->allowed))
			reason = "its own affinity comes first";
		else if (seconds_of(seen->now_ns - one->busy_ns) >= LINGER_SECONDS)
			reason = "it is no longer busy";
		if (reason)
			bystanders_release(bystanders, one->tid, reason, decision);
		else
			move(one, pair, decision);
	}
}

void bystanders_consider(struct bystanders *bystanders, const struct thread_sample *thread,
                         uint64_t now_ns, const struct pairs *pairs, struct decision *decision)
{
	bool is_taken[SLOTS] = {0};

	if (thread->cpu < 0 || thread->cpu >= MOST_CPUS || !pairs->at[thread->cpu].exists ||
	    !is_busy(thread) || thread->waiting < LEAST_WAITING || CPU_COUNT(thread->allowed) == 1)
		return;
	const struct pair *pair = &pairs->at[thread->cpu];

	for (size_t i = 0; i < bystanders->count; i++) {
		if (bystanders->all[i].tid == thread->tid)
			return;
		is_taken[bystanders->all[i].slot] |= bystanders->all[i].pair == name_of(pair);
	}
	int slot = is_taken[0] || (!is_taken[1] && thread->cpu == name_of(pair));
	if (is_taken[slot] || !CPU_ISSET((size_t)pair->cpu_of_slot[slot], thread->allowed))
		return;
	struct bystander *one = &bystanders->all[bystanders->count++];

	*one = (struct bystander){thread->tid, name_of(pair), slot, -1, now_ns};
	move(one, pair, decision);
}
