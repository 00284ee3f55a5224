/* SPDX-License-Identifier: MIT */
/* The kernel's interface with nothing round it: the floor that upmu is measured against. */
#pragma once

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness.h"

static inline int open_bare(struct perf_event_attr attr, int leader)
{
	attr.size = sizeof attr;
	attr.type = PERF_TYPE_SOFTWARE;
	attr.exclude_kernel = attr.exclude_hv = 1;
	int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, leader, 0);
	REQUIRE(fd >= 0);
	return fd;
}
