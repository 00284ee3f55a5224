/* SPDX-License-Identifier: MIT */
/* A descriptor that becomes readable at a steady pace. Failures are plain negative errnos. */
#pragma once

#include <sys/timerfd.h>

#include "base/clock.h"
#include "os/process.h"

/* It starts stopped. */
static inline int upmu_os_timer_open(void)
{
	return UPMU_NEW_FD(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
}

/* Begins a period now, and forgets those that have ended. A period of 0 stops it. */
static inline int upmu_os_timer_set(int fd, uint64_t period_ns)
{
	struct timespec period = {(time_t)(period_ns / UPMU_NS_PER_SECOND),
	                          (long)(period_ns % UPMU_NS_PER_SECOND)};

	return timerfd_settime(fd, 0, &(struct itimerspec){period, period}, NULL) < 0 ? -errno : 0;
}
