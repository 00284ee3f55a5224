/* SPDX-License-Identifier: MIT */
/* How often each instruction of a file ran, summed from its overlapping blocks. */
#pragma once

#include "cli/trace/report/profile.h"

struct runs {
	struct level *levels;
	size_t count; /* 0 if nothing ran */
};

struct runs runs_of(const struct file *file);
void runs_free(struct runs *runs);

/* Of the instruction that ran most often in a stretch. */
uint64_t runs_most(const struct runs *runs, uint64_t address, uint64_t end);

/* The function that holds `address`, or NULL unless it ran. */
const struct function *function_that_ran(const struct file *file, uint64_t address);
