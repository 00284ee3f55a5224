/* SPDX-License-Identifier: MIT */
/* The figures that perf derives from counts: CPUs utilized, rates and ratios. */
#pragma once

#include "cli/stat/counts.h"

struct metric {
	double value;
	const char *unit; /* NULL if the row has no metric */
	const char *sign; /* what follows the number in the table */
	unsigned decimals;
};

/* Sets each event's `ratio` and `divisor`. */
void metrics_choose(struct counts *counts);
struct metric metric_of(const struct counts *counts, size_t place, const struct cell *cell);
