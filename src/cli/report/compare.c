/* SPDX-License-Identifier: MIT */
/* Two runs side by side, with Welch's 95% interval for the change where both have repeats. */
#include <math.h>
#include <stdlib.h>

#include "base/order.h"
#include "cli/report/output.h"

#define MOST_ROWS 1000
/* -r prints its standard error with two decimals, so 0.00 may hide this much. */
#define LEAST_SPREAD_PERCENT 0.005

struct pair {
	const struct measure *measures[2];
	const struct track *tracks[2];
};

struct estimate {
	double mean;
	double error; /* of the mean; NaN without repeats */
	double runs;  /* NaN if the file does not say */
};

static struct estimate estimate_of(const struct track *track, bool of_rates)
{
	const struct series *series = !track ? NULL : of_rates ? &track->rates : &track->totals;

	if (!series || !series->count)
		return (struct estimate){NAN, NAN, 0};
	if (series->count > 1)
		return (struct estimate){series->mean, series_error(series), (double)series->count};
	if (isnan(track->spread) || track->stated_runs < 2)
		return (struct estimate){series->mean, NAN, 1};

	double spread = track->spread > LEAST_SPREAD_PERCENT ? track->spread : LEAST_SPREAD_PERCENT;
	return (struct estimate){series->mean, fabs(series->mean) * spread / 100,
	                         track->stated_runs};
}

/* Student's t at 97.5%. Degrees of freedom are rounded down, which can only widen the interval. */
static double t_quantile(double freedom)
{
	static const double first[] = {12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469, 2.3646};
	size_t whole = freedom < 1 ? 1 : freedom < 1e6 ? (size_t)(freedom + 1e-9) : 1000000;
	double inverse = 1 / (double)whole;

	if (whole <= UPMU_LENGTH(first))
		return first[whole - 1];
	/* The Cornish-Fisher expansion, good to 0.001 from here on. */
	return 1.95996 + inverse * (2.37227 + inverse * (2.8225 + inverse * 2.556));
}

static double margin_of(struct estimate one, struct estimate other)
{
	double first = one.error * one.error, second = other.error * other.error;

	if (!(first + second > 0))
		return first + second;
	/* An unknown number of runs makes this NaN, which gives the normal distribution. */
	double freedom = (first + second) * (first + second) /
	                 (first * first / (one.runs - 1) + second * second / (other.runs - 1));
	return t_quantile(freedom) * square_root(first + second);
}

static void put_pair(struct buffer *out, const struct pair *pair, bool of_rates)
{
	size_t known = pair->tracks[0] ? 0 : 1;
	const struct measure *measure = pair->measures[known];
	struct estimate sides[2];

	put_json_item(out, "{");
	put_json_text(out, "event", measure->event);
	put_json_text(out, "label", pair->tracks[known]->label);
	put_json_text(out, "of", of_rates ? "rate" : measure->is_level ? "mean" : "total");
	put_json_text(out, "unit", of_rates ? measure->rate_unit : measure->unit);
	put_json_array(out, "sides");
	for (size_t i = 0; i < 2; i++) {
		sides[i] = estimate_of(pair->tracks[i], of_rates);
		put_json_item(out, "{");
		put_json_number(out, "mean", sides[i].mean);
		put_json_number(out, "runs", sides[i].runs);
		put_json_number(out, "flaws", pair->tracks[i] ? pair->tracks[i]->flaws : 0);
		buffer_char(out, '}');
	}
	buffer_char(out, ']');
	put_json_number(out, "change", sides[1].mean - sides[0].mean);
	put_json_number(out, "margin", margin_of(sides[0], sides[1]));
	buffer_char(out, '}');
}

typedef LIST_OF(struct pair *) pair_list;

static void offer(struct report_data *data, pair_list *pairs, const struct measure *measure,
                  const struct track *track)
{
	size_t side = measure->clock->input->index;
	char tool[] = {(char)('0' + measure->clock->tool), '\0'};
	struct pair *pair = report_data_named(
		data, 'c', NULL, sizeof *pair,
		(const char *[]){tool, measure->event, measure->unit, track->label, NULL});

	if (!pair->tracks[0] && !pair->tracks[1])
		LIST_ADD(*pairs, pair);
	if (!pair->tracks[side]) {
		pair->measures[side] = measure;
		pair->tracks[side] = track;
	}
}

/* Tasks are left out, since their IDs differ from run to run. */
static void find_pairs(struct report_data *data, pair_list *pairs)
{
	for (size_t i = 0; i < data->measures.count; i++) {
		const struct measure *measure = data->measures.all[i];

		if (measure->whole)
			offer(data, pairs, measure, measure->whole);
		for (size_t j = 0; measure->is_level && j < measure->places.count; j++)
			offer(data, pairs, measure, measure->places.all[j]);
		for (size_t j = 0; j < measure->consumers.count; j++)
			if (measure->consumers.all[j]->kind == TRACK_GROUP)
				offer(data, pairs, measure, measure->consumers.all[j]);
	}
}

static bool has_rates(const struct pair *pair, size_t side)
{
	return pair->tracks[side] && pair->tracks[side]->rates.count &&
	       !pair->measures[side]->is_level;
}

void put_comparison(struct buffer *out, struct report_data *data)
{
	pair_list pairs = {0};

	find_pairs(data, &pairs);
	put_json_array(out, "comparison");
	for (size_t i = 0; i < upmu_least(pairs.count, MOST_ROWS); i++) {
		put_pair(out, pairs.all[i], false);
		if (has_rates(pairs.all[i], 0) && has_rates(pairs.all[i], 1))
			put_pair(out, pairs.all[i], true);
	}
	buffer_char(out, ']');
	put_json_number(out, "comparisonsLeftOut",
	                (double)(pairs.count - upmu_least(pairs.count, MOST_ROWS)));
	free(pairs.all);
}
