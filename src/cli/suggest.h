/* SPDX-License-Identifier: MIT */
/* The known name that a misspelt one was most likely meant to be. */
#ifndef UPMU_CLI_SUGGEST_H
#define UPMU_CLI_SUGGEST_H

#include <stddef.h>

/* Set `typed` and `length`, offer each known name, and read `nearest`: NULL if none was close. */
struct suggestion {
	const char *typed;
	size_t length;
	const char *nearest;
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *name);

#endif
