/* SPDX-License-Identifier: MIT */
/*
 * What the drivers share whose source is only ever looked at: they take a sample at the start, at
 * each read, at the stop and on a timer, and add up the steps between. All of the state is the
 * event's own, so any number of them can watch one source.
 */
#pragma once

#include "base/clock.h"
#include "pmu/driver.h"

/* What came since the last sample that was taken. */
struct upmu_step {
	bool is_taken;
	double amount;
	int status; /* an upmu_read_status, or 0 */
};

/* The first member of a driver's handle. */
struct upmu_poller {
	/* `elapsed_ns` is 0 for a baseline. `is_running` is already false for the last sample. */
	struct upmu_step (*sample)(struct upmu_poller *poller, uint64_t elapsed_ns);
	uint64_t period_ns; /* of the timer; 0 if none is needed */
	uint64_t limit_ns;  /* a longer step may hide something; 0 if none does */

	bool is_running;
	bool has_baseline;
	bool lacks_sample; /* the last one failed, wholly or in part */
	int untold_status;
	int timer_fd;
	uint64_t sampled_ns;
	uint64_t covered_ns;
	uint64_t total;
	double fraction; /* of a count, carried to the next step */
};

/* A zeroed handle of `bytes`, or NULL. */
void *upmu_poller_new(size_t bytes, struct upmu_step (*sample)(struct upmu_poller *, uint64_t));
void upmu_poller_free(struct upmu_poller *poller);

/* Sets the period and the limit for a counter that wraps after so many microjoules. */
void upmu_poller_expect_wraps(struct upmu_poller *poller, double range_uj);

int upmu_poller_read(void *handle, struct upmu_reading *reading);
int upmu_poller_set_running(void *handle, bool running);
void upmu_poller_tend(void *handle);
int upmu_poller_watch(void *handle, int epoll_fd);

#define UPMU_POLLED_OPERATIONS                                                                     \
	.read = upmu_poller_read, .set_running = upmu_poller_set_running,                          \
	.tend = upmu_poller_tend, .watch = upmu_poller_watch

/* Follows a counter that should only rise, and whose wrap point, if it has one, is unknown. */
struct upmu_rising {
	bool has_last;
	bool has_fallen;
	uint64_t last;
	uint64_t fallen_to;
};

/*
 * A reading below the last is no sample. The next one tells a glitch, which costs nothing, from a
 * new start, which leaves a gap.
 */
struct upmu_step upmu_rising_step(struct upmu_rising *counter, uint64_t now);

/* A file that holds one decimal number. Gives -ENODATA for anything else, such as "Unavailable". */
int upmu_read_count(int fd, uint64_t *count);
