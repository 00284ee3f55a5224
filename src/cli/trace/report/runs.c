/* SPDX-License-Identifier: MIT */
#include "cli/trace/report/runs.h"

#include <stdlib.h>

/* Holds from its address to the next level's. */
struct level {
	uint64_t address;
	uint64_t runs;
};

static int compare_levels(const void *first, const void *second)
{
	return UPMU_COMPARE(((const struct level *)first)->address,
	                    ((const struct level *)second)->address);
}

struct runs runs_of(const struct file *file)
{
	struct level *levels = cli_zeroed(2 * file->blocks.count + 1, sizeof *levels);
	size_t changes = 0;
	size_t count = 0;
	uint64_t sum = 0;

	for (size_t i = 0; i < file->blocks.count; i++) {
		const struct block *block = file->blocks.values[i];

		if (block->runs) {
			levels[changes++] = (struct level){block->address, block->runs};
			levels[changes++] = (struct level){block->end, -block->runs};
		}
	}
	qsort(levels, changes, sizeof *levels, compare_levels);
	for (size_t i = 0; i < changes; i++) {
		sum += levels[i].runs;
		if (i + 1 == changes || levels[i + 1].address != levels[i].address)
			levels[count++] = (struct level){levels[i].address, sum};
	}
	return (struct runs){levels, count};
}

void runs_free(struct runs *runs)
{
	free(runs->levels);
}

uint64_t runs_most(const struct runs *runs, uint64_t address, uint64_t end)
{
	size_t after = 0;
	uint64_t most = 0;

	for (size_t high = runs->count; after < high;) {
		size_t middle = after + (high - after) / 2;

		if (runs->levels[middle].address <= address)
			after = middle + 1;
		else
			high = middle;
	}
	for (size_t i = after ? after - 1 : 0; i < runs->count && runs->levels[i].address < end;
	     i++)
		most = runs->levels[i].runs > most ? runs->levels[i].runs : most;
	return most;
}

const struct function *function_that_ran(const struct file *file, uint64_t address)
{
	struct upmu_function found = UPMU_INIT(upmu_function);

	if (upmu_symbols_from(file->symbols, address, &found) || found.address > address)
		return NULL;
	const struct function *function = map_find(&file->functions, MAP_KEY(found.index, 0, 0));

	return function && function->instructions ? function : NULL;
}
