/* SPDX-License-Identifier: MIT */
#include "cli/series.h"

void series_add(struct series *series, double sample)
{
	double deviation = sample - series->mean;

	series->count++;
	series->mean += deviation / (double)series->count;
	series->squared_deviations += deviation * (sample - series->mean);
}

/* Newton's method, because loading libm would slow every start. */
double square_root(double number)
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
