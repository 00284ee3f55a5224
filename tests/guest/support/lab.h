/* SPDX-License-Identifier: MIT */
/* What the guest's C tests share: workloads, the machine's switches, and short forms of calls. */
#pragma once

#include "check.h"

#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <time.h>
#include <upmu/upmu.h>

/* The emulated PMU has a cycle counter and six general ones, and all of them can count cycles. */
#define COUNTERS 7
#define CPUS 4
/* An emulated cycle lasts a nanosecond, on an idle CPU too. */
#define CYCLES_PER_MS 1e6

#define assert_succeeds(call)                                                                      \
	do {                                                                                       \
		if ((call) < 0)                                                                    \
			fail_msg("%s: %s", #call, upmu_last_error()->text);                        \
	} while (0)

#define assert_contains(text, part)                                                                \
	do {                                                                                       \
		if (!strstr(text, part))                                                           \
			fail_msg("%s lacks \"%s\": \"%s\"", #text, part, text);                    \
	} while (0)

/* NaN, which is an unavailable value, lies between nothing. */
#define assert_between(number, low, high)                                                          \
	do {                                                                                       \
		double number_ = (number), low_ = (low), high_ = (high);                           \
		if (!(number_ >= low_ && number_ <= high_))                                        \
			fail_msg("%s is %.0f, not %.0f to %.0f", #number, number_, low_, high_);   \
	} while (0)

#define assert_near(number, expected, share)                                                       \
	assert_between(number, (1 - (share)) * (expected), (1 + (share)) * (expected))

/* Runs exactly `count` instructions, which must be even. */
static inline void run_instructions(uint64_t count)
{
	__asm__ volatile("1: subs %0, %0, #2\n"
	                 "   b.ne 1b"
	                 : "+r"(count)
	                 :
	                 : "cc", "memory");
}

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	assert_int_equal(clock_gettime(clock, &now), 0);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* Uses that much CPU time, nearly all of it in user space. */
static inline void spin_ms(unsigned milliseconds)
{
	uint64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000000ULL;

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
		run_instructions(1000000);
}

static inline void move_to_cpu(int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	assert_int_equal(sched_setaffinity(0, sizeof cpus, &cpus), 0);
}

static inline void write_setting(const char *path, int number)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || dprintf(fd, "%d", number) < 0)
		fail_msg("%s: %s", path, strerror(errno));
	close(fd);
}

static inline void set_online(int cpu, bool online)
{
	char path[64];

	snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/online", cpu);
	write_setting(path, online);
}

/* A list that has one event several times, between `before` and `after`. The result lasts until the
 * next call. */
static inline const char *repeated(const char *before, const char *event, int times,
                                   const char *after)
{
	static char list[1024];
	int length = snprintf(list, sizeof list, "%s%s", before, event);

	for (int i = 1; i < times; i++)
		length += snprintf(list + length, sizeof list - length, ",%s", event);
	snprintf(list + length, sizeof list - length, "%s", after);
	return list;
}

static inline struct upmu_set *start_set(const char *events, const struct upmu_options *options)
{
	struct upmu_set *set = NULL;

	assert_succeeds(upmu_open(&set, events, options));
	assert_succeeds(upmu_start(set));
	return set;
}

static inline void read_all(struct upmu_set *set, struct upmu_value *values, size_t count)
{
	values[0].size = sizeof values[0];
	assert_int_equal(upmu_read(set, values, count, 0), count);
}

static inline struct upmu_value read_one(struct upmu_set *set)
{
	struct upmu_value value = UPMU_INIT(upmu_value);

	read_all(set, &value, 1);
	return value;
}
