/* SPDX-License-Identifier: MIT */
#include "pmu/polled/poller.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/text.h"
#include "os/process.h"
#include "os/timer.h"

/* More than any one package or memory domain draws. */
#define MOST_WATTS 2000
/* Two would do, if timers were never late. */
#define POLLS_A_WRAP 4
#define SHORTEST_PERIOD_NS UPMU_NS_PER_MS
#define LONGEST_PERIOD_NS UPMU_NS_PER_SECOND

void *upmu_poller_new(size_t bytes, struct upmu_step (*sample)(struct upmu_poller *, uint64_t))
{
	struct upmu_poller *poller = calloc(1, bytes);

	if (poller) {
		poller->sample = sample;
		poller->timer_fd = -1;
	}
	return poller;
}

void upmu_poller_free(struct upmu_poller *poller)
{
	if (poller->timer_fd >= 0)
		close(poller->timer_fd);
	free(poller);
}

void upmu_poller_expect_wraps(struct upmu_poller *poller, double range_uj)
{
	double wrap_ns = range_uj * 1e3 / MOST_WATTS;

	poller->limit_ns = wrap_ns < 0x1p63 ? (uint64_t)wrap_ns + 1 : UINT64_MAX;
	poller->period_ns = poller->limit_ns / POLLS_A_WRAP;
	if (poller->period_ns < SHORTEST_PERIOD_NS)
		poller->period_ns = SHORTEST_PERIOD_NS;
	if (poller->period_ns > LONGEST_PERIOD_NS)
		poller->period_ns = LONGEST_PERIOD_NS;
}

static void add_amount(struct upmu_poller *poller, double amount)
{
	amount += poller->fraction;
	if (!(amount < 0x1p63)) {
		poller->untold_status = UPMU_READ_BROKEN;
		return;
	}
	poller->total += (uint64_t)amount;
	poller->fraction = amount - (double)(uint64_t)amount;
}

static void take_sample(struct upmu_poller *poller)
{
	uint64_t now_ns = upmu_now_ns();
	uint64_t elapsed_ns = now_ns > poller->sampled_ns ? now_ns - poller->sampled_ns : 1;
	struct upmu_step step = poller->sample(poller, poller->has_baseline ? elapsed_ns : 0);

	if (!poller->has_baseline) {
		/* A baseline that comes after the start leaves out what was before it. */
		if (step.is_taken && poller->lacks_sample)
			poller->untold_status = UPMU_READ_BROKEN;
		poller->lacks_sample |= !step.is_taken;
		poller->has_baseline = step.is_taken;
		poller->sampled_ns = now_ns;
		return;
	}
	poller->lacks_sample = !step.is_taken || step.status == UPMU_READ_NO_SAMPLE;
	if (!step.is_taken)
		return;
	if (poller->limit_ns && elapsed_ns > poller->limit_ns)
		poller->untold_status = UPMU_READ_LATE;
	if (!poller->lacks_sample && !poller->untold_status)
		poller->untold_status = step.status;
	add_amount(poller, step.amount);
	poller->covered_ns += elapsed_ns;
	poller->sampled_ns = now_ns;
}

static int set_timer(const struct upmu_poller *poller)
{
	if (poller->timer_fd < 0)
		return 0;
	return upmu_os_timer_set(poller->timer_fd, poller->is_running ? poller->period_ns : 0);
}

int upmu_poller_set_running(void *handle, bool running)
{
	struct upmu_poller *poller = handle;

	if (poller->is_running == running)
		return 0;
	poller->is_running = running;
	if (running) {
		/* The last run's end was never seen, and now never will be. */
		if (poller->lacks_sample)
			poller->untold_status = UPMU_READ_BROKEN;
		poller->has_baseline = poller->lacks_sample = false;
	}
	take_sample(poller);
	return set_timer(poller);
}

int upmu_poller_read(void *handle, struct upmu_reading *reading)
{
	struct upmu_poller *poller = handle;

	if (poller->is_running)
		take_sample(poller);
	reading->values[0] = poller->total;
	reading->enabled_ns = reading->running_ns = poller->covered_ns;
	if (poller->lacks_sample)
		return UPMU_READ_NO_SAMPLE;

	int status = poller->untold_status;
	poller->untold_status = 0;
	return status;
}

void upmu_poller_tend(void *handle)
{
	struct upmu_poller *poller = handle;
	uint64_t expiries;

	if (poller->timer_fd >= 0 && read(poller->timer_fd, &expiries, sizeof expiries) > 0 &&
	    poller->is_running)
		take_sample(poller);
}

int upmu_poller_watch(void *handle, int epoll_fd)
{
	struct upmu_poller *poller = handle;
	struct epoll_event interest = {.events = EPOLLIN, .data.fd = -1};

	if (!poller->period_ns)
		return 0;
	if (poller->timer_fd < 0)
		poller->timer_fd = upmu_os_timer_open();
	if (poller->timer_fd < 0)
		return poller->timer_fd;
	if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, poller->timer_fd, &interest) < 0)
		return -errno;
	return set_timer(poller);
}

struct upmu_step upmu_rising_step(struct upmu_rising *counter, uint64_t now)
{
	struct upmu_step step = {.is_taken = true};

	if (!counter->has_last) {
		step.status = UPMU_READ_BROKEN;
	} else if (now >= counter->last) {
		step.amount = (double)(now - counter->last);
	} else if (counter->has_fallen && now >= counter->fallen_to) {
		step.amount = (double)(now - counter->fallen_to);
		step.status = UPMU_READ_BROKEN;
	} else {
		counter->has_fallen = true;
		counter->fallen_to = now;
		return (struct upmu_step){0};
	}
	*counter = (struct upmu_rising){.has_last = true, .last = now};
	return step;
}

int upmu_read_count(int fd, uint64_t *count)
{
	char text[32];
	const char *rest = text;
	ssize_t got = pread(fd, text, sizeof text - 1, 0);

	if (got < 0)
		return -errno;
	text[got] = '\0';
	rest += strspn(rest, " ");
	return upmu_scan_number(&rest, 10, count) == 0 && !rest[strspn(rest, " \t\r\n")] ? 0
	                                                                                 : -ENODATA;
}
