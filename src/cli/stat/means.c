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

static void add_cells(struct mean_cells *means, const struct cell *cells, size_t count)
{
	if (count > means->count) {
		means->all = cli_resize(means->all, count, sizeof(struct mean_cell));
		memset(means->all + means->count, 0,
		       (count - means->count) * sizeof(struct mean_cell));
		means->count = count;
	}
	for (size_t i = 0; i < count; i++)
		if (cells[i].part_count)
			add_cell(&means->all[i], &cells[i]);
}

void means_add_run(struct means *means, const struct counts *counts, uint64_t elapsed_ns)
{
	add_cells(&means->cells, counts->cells, counts->cell_count);
	add_cells(&means->keys, counts->keys.cells, counts->keys.count);
	series_add(&means->elapsed_ns, (double)elapsed_ns);
	series_add(&means->counting_ns, (double)counts->counting_ns);
}

static uint64_t rounded_mean(const struct series *series)
{
	uint64_t whole = series->mean < 0x1p64 ? (uint64_t)series->mean : UINT64_MAX;

	return whole + (series->mean - (double)whole >= 0.5);
}

static void apply_mean(const struct means *means, const struct mean_cell *mean,
                       const struct counts *counts, struct cell *cell)
{
	const struct upmu_event_info *info = &counts->events[mean->model.value.index].info;

	*cell = mean->model;
	cell->value.event = info->event;
	cell->value.unit = info->unit;
	cell->value.enabled_ns = rounded_mean(&mean->enabled_ns);
	cell->value.running_ns = rounded_mean(&mean->running_ns);
	if (!has_value(cell))
		return;
	cell->value.value = mean->value.mean;
	cell->value.count = rounded_mean(&mean->count);
	cell->spread = series_spread(&mean->value);
	if (mean->value.count < means->elapsed_ns.count) {
		cell->value.quality = UPMU_ESTIMATE;
		cell->remark = "some runs gave no value, so this is the mean of the others";
	}
}

static void pad_with_zeros(struct series *series, size_t count)
{
	if (series->count >= count)
		return;
	double share = (double)series->count / (double)count;

	series->squared_deviations +=
		series->mean * series->mean * share * (double)(count - series->count);
	series->mean *= share;
	series->count = count;
}

/* A key that a run never fired was 0 in it, so long as its event was counted. */
static struct mean_cell with_silent_runs(const struct means *means, const struct counts *counts,
                                         struct mean_cell key)
{
	for (size_t i = key.model.value.index; i < means->cells.count; i += counts->event_count) {
		pad_with_zeros(&key.value, means->cells.all[i].value.count);
		pad_with_zeros(&key.count, means->cells.all[i].value.count);
	}
	return key;
}

/* A region that a run never entered counted nothing in it. */
static struct mean_cell with_absent_runs(const struct means *means, struct mean_cell mean)
{
	size_t absent = means->elapsed_ns.count - mean.enabled_ns.count;

	pad_with_zeros(&mean.value, mean.value.count + absent);
	pad_with_zeros(&mean.count, mean.count.count + absent);
	pad_with_zeros(&mean.enabled_ns, means->elapsed_ns.count);
	pad_with_zeros(&mean.running_ns, means->elapsed_ns.count);
	return mean;
}

static const struct mean_cell *mean_at(const struct mean_cells *means, size_t index)
{
	return index < means->count && means->all[index].model.part_count ? &means->all[index]
	                                                                  : NULL;
}

void means_apply(const struct means *means, struct counts *counts)
{
	counts->counting_ns = rounded_mean(&means->counting_ns);
	for (size_t i = 0; i < counts->cell_count; i++) {
		counts->cells[i].part_count = 0;
		if (!mean_at(&means->cells, i))
			continue;
		struct mean_cell mean = *mean_at(&means->cells, i);
		if (counts->of_regions)
			mean = with_absent_runs(means, mean);
		apply_mean(means, &mean, counts, &counts->cells[i]);
	}
	for (size_t i = 0; i < counts->keys.count; i++) {
		counts->keys.cells[i].part_count = 0;
		if (!mean_at(&means->keys, i))
			continue;
		struct mean_cell key = with_silent_runs(means, counts, *mean_at(&means->keys, i));
		apply_mean(means, &key, counts, &counts->keys.cells[i]);
	}
}

static void free_cells(struct mean_cells *means)
{
	for (size_t i = 0; i < means->count; i++) {
		free(means->all[i].source);
		free(means->all[i].note);
	}
	free(means->all);
}

void means_free(struct means *means)
{
	free_cells(&means->cells);
	free_cells(&means->keys);
}
