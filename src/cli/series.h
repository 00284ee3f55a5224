/* SPDX-License-Identifier: MIT */
/* A running mean and variance, by Welford's method. */
#pragma once

#include <stddef.h>

/* Starts zeroed. */
struct series {
	size_t count;
	double mean;
	double squared_deviations;
};

void series_add(struct series *series, double sample);

/* The standard error of the mean, and the same in percent of the mean. */
double series_error(const struct series *series);
double series_spread(const struct series *series);

double square_root(double number);
