/* SPDX-License-Identifier: MIT */
/*
 * Taking pins back: from the threads that were given them, and from their heirs. An heir was born
 * to a pinned thread's process after the pin was made, and has exactly that affinity.
 */
#pragma once

#include "sched/journal.h"

/* Start with only `journal` set. */
struct heirs {
	const struct journal *journal;
	struct upmu_arena arena;
	id_list kept; /* threads to leave pinned, in order */

	UPMU_VECTOR(const struct record *) pins;
	uint64_t oldest_pin;
	id_list penned; /* processes in the controller's cgroups, and in the scope's */
	id_list in_cgroups;
	id_list spared;
	uint64_t unenclosed_since; /* an heir that is older than this is in one of those */

	unsigned restored;
	int failure;
	pid_t failed_tid;
};

/* Gives the pinned thread its own affinity back, unless its user has set another since. */
int pin_take_back(const struct record *pin);

/* Together these restore the heirs among some processes' threads. */
void heirs_prepare(struct heirs *heirs);
void heirs_restore_process(struct heirs *heirs, pid_t pid);

/* Takes back every pin of the journal. */
void heirs_restore(struct heirs *heirs);

/* After that, waits for the tasks that were being born meanwhile, which /proc did not show yet. */
void heirs_restore_latecomers(struct heirs *heirs);

void heirs_free(struct heirs *heirs);
