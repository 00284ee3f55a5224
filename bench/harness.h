/* SPDX-License-Identifier: MIT */
/* What every benchmark shares: contestants take turns in one run, and each keeps its best round. */
#pragma once

#include <math.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <upmu/upmu.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#define REQUIRE(condition)                                                                         \
	((condition)                                                                               \
	         ? (void)0                                                                         \
	         : (fprintf(stderr, "%s:%d: %s is false\n%s\n", __FILE__, __LINE__, #condition,    \
	                    upmu_last_error()->code ? upmu_last_error()->text : ""),               \
	            exit(1)))

static inline double now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static inline void stay_on_cpu(int cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET((size_t)cpu, &only);
	sched_setaffinity(0, sizeof only, &only);
}

/* One round, giving its cost in the benchmark's unit. */
typedef double contestant(void);

/* The least of each, since whatever else the machine does can only add to a round. */
static inline void race(int rounds, size_t count, contestant *const contestants[], double best[])
{
	for (size_t i = 0; i < count; i++)
		best[i] = INFINITY;
	for (int round = 0; round < rounds; round++)
		for (size_t i = 0; i < count; i++) {
			double cost = contestants[i]();

			best[i] = cost < best[i] ? cost : best[i];
		}
}

/* Defines a contestant that gives the nanoseconds of one `statement`. */
#define TIMED(name, times, statement)                                                              \
	__attribute__((noinline, aligned(64))) static double name(void)                            \
	{                                                                                          \
		double began = now_ns(CLOCK_MONOTONIC);                                            \
		for (uint64_t i = 0; i < (times); i++) {                                           \
			statement;                                                                 \
		}                                                                                  \
		return (now_ns(CLOCK_MONOTONIC) - began) / (times);                                \
	}

static inline void report(const char *what, const char *unit, double ours, const char *peer,
                          double theirs)
{
	printf("%-44s %9.2f %-3s  %-26s %9.2f %-3s", what, ours, unit, peer, theirs, unit);
}

/* The target is to cost at most `most` times what the peer does. */
static inline void report_within(const char *what, const char *unit, double ours, const char *peer,
                                 double theirs, double most)
{
	report(what, unit, ours, peer, theirs);
	printf("  %7.2f times, at most %-4g  %s\n", ours / theirs, most,
	       ours / theirs <= most ? "met" : "MISSED");
	fflush(stdout);
}

/* The target is to cost at least `least` times less. */
static inline void report_better(const char *what, const char *unit, double ours, const char *peer,
                                 double theirs, double least)
{
	report(what, unit, ours, peer, theirs);
	printf("  %7.2f better, at least %-3g %s\n", theirs / ours, least,
	       theirs / ours >= least ? "met" : "MISSED");
	fflush(stdout);
}
