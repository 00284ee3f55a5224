/* SPDX-License-Identifier: MIT */
/* The metric that each event becomes, and the info metric that says how far to trust it. */
#pragma once

#include "cli/serve/series_table.h"

struct exported {
	char *metric;
	char *event;
	char *help;
	double scale; /* base units for each of the event's own */
	bool is_level;

	enum upmu_quality quality;
	enum upmu_scope scope;
	char *source;
	char *note;
};

/* Starts zeroed. An entry stays at its address. */
struct catalogue {
	struct exported **exports;
	size_t count;
};

/*
 * Names a metric upmu_`prefix`EVENT_UNIT_total, whose help ends with `about`. NULL if another event
 * has that name, which `*rival` then is.
 */
struct exported *catalogue_try_add(struct catalogue *catalogue, const char *prefix,
                                   const char *about, const struct upmu_event_info *info,
                                   const struct exported **rival);
/* The same, and tells the user of a clash. */
struct exported *catalogue_add(struct catalogue *catalogue, const char *prefix, const char *about,
                               const struct upmu_event_info *info);

/* Takes the quality, scope, source and note of a value that stands for all its series. */
void export_judge(struct exported *exported, const struct upmu_value *summary);
/* Adds `part` to such a value, which starts zeroed. */
void summarise(struct upmu_value *summary, const struct upmu_value *part);

void catalogue_put_info(const struct catalogue *catalogue, struct buffer *out);
void catalogue_free(struct catalogue *catalogue);
