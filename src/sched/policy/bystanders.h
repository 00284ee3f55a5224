/* SPDX-License-Identifier: MIT */
/*
 * Busy light threads that wait on the CPUs of a pair of heavy ones. When two heavy threads share a
 * CPU, the kernel can leave a third there for a tenth of a second at a time, and that costs the two
 * more than packing gains. So the light threads get the CPU that packing frees. While a trial has
 * the pair apart, they get one CPU each, or it would measure the kernel's delay.
 */
#pragma once

#include "sched/policy/threads.h"

/* As many as the pair, so that each has its share. */
#define SLOTS 2

struct bystander {
	pid_t tid;
	int pair;
	int slot;
	int cpu;
	uint64_t busy_ns;
};

/* Starts zeroed. */
struct bystanders {
	struct bystander all[MOST_CPUS / 2 * SLOTS];
	size_t count;
};

/* By CPU, for both seats of each pair. Starts zeroed. */
struct pairs {
	struct pair {
		bool exists;
		int cpu_of_slot[SLOTS]; /* the last is the second thread's seat, and names the pair
		                         */
	} at[MOST_CPUS];
};

void pairs_add(struct pairs *pairs, int first_seat, int second_seat, bool is_packed);

/* Ends the pin on one, if it has any. */
void bystanders_release(struct bystanders *bystanders, pid_t tid, const char *reason,
                        struct decision *decision);

/* Moves each with its slot, and ends the pins that have lost their purpose. */
void bystanders_review(struct bystanders *bystanders, const struct spread_observation *seen,
                       const struct pairs *pairs, struct decision *decision);

/* Pins this light thread, if it is in a pair's way and a slot is free. */
void bystanders_consider(struct bystanders *bystanders, const struct thread_sample *thread,
                         uint64_t now_ns, const struct pairs *pairs, struct decision *decision);
