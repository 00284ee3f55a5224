/* SPDX-License-Identifier: MIT */
/* The gaps and the damage that decoding met. */
#pragma once

#include <upmu/trace.h>

#include "cli/output/buffer.h"

/* Starts zeroed but for `trace`. */
struct troubles {
	struct upmu_trace *trace;
	struct gap_cause *causes;
	size_t cause_count;
	struct damage *damages; /* the first few in the recording */
	size_t damage_count;
};

/* Cheap for a batch that has neither. */
void troubles_note(struct troubles *troubles, const struct upmu_trace_batch *batch);
/* A line for each, after `prefix`. */
void troubles_put(struct troubles *troubles, const struct upmu_trace_totals *totals,
                  const char *prefix, struct buffer *out);
void troubles_free(struct troubles *troubles);
