/* SPDX-License-Identifier: MIT */
/* A line on standard error, once a run has been long. It does nothing unless that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
	bool is_wanted;
	bool is_shown;
	uint64_t began_ns;
	uint64_t shown_ns;
};

struct progress progress_begin(void);
void progress_show(struct progress *progress, uint64_t done, uint64_t total);
void progress_end(struct progress *progress);
