/* SPDX-License-Identifier: MIT */
/* --metric: the events that the user's formulas need, and their values in each place. */
#pragma once

#include "cli/stat/counts.h"

/* A formula, with the events of one cgroup as its inputs. */
struct bound_formula {
	struct upmu_metric *metric;
	const char *cgroup;
	size_t input_count;
	size_t events[UPMU_MAX_METRIC_INPUTS]; /* NO_EVENT for one that the cgroup lacks */
};

int formula_add(struct stat_config *config, const char *definition);
/* Adds the events that the formulas name and -e lacks, and refuses names that nothing has. */
int formulas_add_events(struct stat_config *config, struct upmu_machine *machine);

/* Fills `counts->formulas` from its events. */
void formulas_bind(struct counts *counts);
/* False if the formula has no row in this place. */
bool formula_value(const struct counts *counts, const struct bound_formula *formula, size_t place,
                   struct upmu_value *value);
