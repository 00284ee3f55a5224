/* SPDX-License-Identifier: MIT */
#include "cli/stat/means.h"

#include <stdlib.h>

struct mean_cell {
	/* The run of the worst quality speaks for all. Its set is closed, so its text is copied. */
	struct cell model;
	char *source;
	char *note;

	struct series value;
	struct series count;
	struct series enabled_ns;
	struct series running_ns;
};

static void series_add(struct series *series, double sample)
{
	double deviation = sample - series->mean;

	series->count++;
	series->mean += deviation / (double)series->count;
	series->squared_deviations += deviation * (sample - series->mean);
}

/* Newton's method, because loading libm would slow every start. */
static double square_root(double number)
{
	double root = number > 1 ? number : 1;

	if (!(number > 0))
		return 0;
	for (;;) {
		double better = (root + number / root) / 2;

		if (!(better < root))
			return root;
		root = better;
	}
}

double series_error(const struct series *series)
{
	double count = (double)series->count;

	return count > 1 ? square_root(series->squared_deviations / (count - 1) / count) : 0;
}

double series_spread(const struct series *series)
{
	return series->mean > 0 ? 100 * series_error(series) / series->mean : 0;
}

static bool is_better_model(const struct cell *cell, const struct cell *model)
{
	if (!has_value(model))
		return !model->part_count || has_value(cell);
	if (!has_value(cell) || cell->value.quality < model->value.quality)
		return false;
	return cell->value.quality > model->value.quality ||
	       (cell->value.flags & ~model->value.flags);
}

static void add_cell(struct mean_cell *mean, const struct cell *cell)
{
	if (is_better_model(cell, &mean->model)) {
		free(mean->source);
		free(mean->note);
		mean->model = *cell;
		mean->model.value.source = mean->source = cli_copy(cell->value.source);
		mean->model.value.note = mean->note = cli_copy(cell->value.note);
	}
	series_add(&mean->enabled_ns, (double)cell->value.enabled_ns);
	series_add(&mean->running_ns, (double)cell->value.running_ns);
	if (has_value(cell)) {
		series_add(&mean->value, cell->value.value);
		series_add(&mean->count, (double)cell->value.count);
	}
}

void means_add_run(struct means *means, const struct counts *counts, uint64_t elapsed_ns)
{
	if (counts->cell_count > means->cell_count) {
		means->cells =
			cli_resize(means->cells, counts->cell_count, sizeof(struct mean_cell));
		memset(means->cells + means->cell_count, 0,
		       (counts->cell_count - means->cell_count) * sizeof(struct mean_cell));
		means->cell_count = counts->cell_count;
	}
	for (size_t i = 0; i < counts->cell_count; i++)
		if (counts->cells[i].part_count)
			add_cell(&means->cells[i], &counts->cells[i]);
	series_add(&means->elapsed_ns, (double)elapsed_ns);
	series_add(&means->counting_ns, (double)counts->counting_ns);
}

static uint64_t rounded_mean(const struct series *series)
{
	uint64_t whole = series->mean < 0x1p64 ? (uint64_t)series->mean : UINT64_MAX;

	return whole + (series->mean - (double)whole >= 0.5);
}

void means_apply(const struct means *means, struct counts *counts)
{
	counts->counting_ns = rounded_mean(&means->counting_ns);
	for (size_t i = 0; i < counts->cell_count; i++) {
		struct cell *cell = &counts->cells[i];

		cell->part_count = 0;
		if (i >= means->cell_count || !means->cells[i].model.part_count)
			continue;

		const struct mean_cell *mean = &means->cells[i];
		const struct upmu_event_info *info = &counts->events[mean->model.value.index].info;
		*cell = mean->model;
		cell->value.event = info->event;
		cell->value.unit = info->unit;
		cell->value.enabled_ns = rounded_mean(&mean->enabled_ns);
		cell->value.running_ns = rounded_mean(&mean->running_ns);
		if (!has_value(cell))
			continue;
		cell->value.value = mean->value.mean;
		cell->value.count = rounded_mean(&mean->count);
		cell->spread = series_spread(&mean->value);
		if (mean->value.count < means->elapsed_ns.count) {
			cell->value.quality = UPMU_ESTIMATE;
			cell->remark = "some runs gave no value, so this is the mean of the others";
		}
	}
}

void means_free(struct means *means)
{
	for (size_t i = 0; i < means->cell_count; i++) {
		free(means->cells[i].source);
		free(means->cells[i].note);
	}
	free(means->cells);
}
