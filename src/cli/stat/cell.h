/* SPDX-License-Identifier: MIT */
/* One event's value in one place. */
#pragma once

#include "cli/cli.h"

struct cell {
	struct upmu_value value;
	size_t part_count;    /* 0 if the event has no value in this place */
	size_t earlier_parts; /* those of a read that had to be repeated, and is in `value` too */
	bool is_unsplit;      /* it holds the whole of its event, and not this place's share */
	const char *remark;   /* what the command adds to the library's note */
	double spread;        /* over runs: the mean's standard error, in percent of it */
};

static inline bool has_value(const struct cell *cell)
{
	return cell->part_count && cell->value.quality != UPMU_UNAVAILABLE;
}
