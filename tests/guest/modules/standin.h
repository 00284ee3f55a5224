/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What the stand-in PMUs share: sources that flow at a rate which a test sets,
 * and the outside of an uncore PMU.
 */
#ifndef STANDIN_H
#define STANDIN_H

#include <linux/math64.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/spinlock.h>
#include <linux/timekeeping.h>

/* An amount that grows by @rate each second. It was @amount at @since. */
struct standin_flow {
	u64 rate;
	u64 amount;
	u64 since;
};

static DEFINE_RAW_SPINLOCK(standin_lock);

static inline u64 standin_amount_at(const struct standin_flow *flow, u64 now)
{
	return flow->amount +
	       mul_u64_u64_div_u64(flow->rate, now - flow->since, NSEC_PER_SEC);
}

static inline u64 standin_amount(const struct standin_flow *flow)
{
	unsigned long flags;
	u64 amount;

	raw_spin_lock_irqsave(&standin_lock, flags);
	amount = standin_amount_at(flow, ktime_get_ns());
	raw_spin_unlock_irqrestore(&standin_lock, flags);

	return amount;
}

static int standin_set_rate(const char *text, const struct kernel_param *param)
{
	struct standin_flow *flow = param->arg;
	u64 rate, now;
	int err;

	err = kstrtou64(text, 0, &rate);
	if (err)
		return err;

	raw_spin_lock_irq(&standin_lock);
	now = ktime_get_ns();
	flow->amount = standin_amount_at(flow, now);
	flow->since = now;
	flow->rate = rate;
	raw_spin_unlock_irq(&standin_lock);

	return 0;
}

static const struct kernel_param_ops standin_rate_ops __maybe_unused = {
	.set = standin_set_rate,
};

/* A module parameter that sets a flow's rate, at loading or later. */
#define STANDIN_RATE(name, flow) \
	module_param_cb(name, &standin_rate_ops, &(flow), 0200)

#define STANDIN_ATTR(file, text)                                    \
	{                                                           \
		.attr = { .attr = { .name = (file), .mode = 0444 }, \
			  .show = perf_event_sysfs_show },          \
		.event_str = (text)                                 \
	}

/* A file in sysfs with a fixed text, as an item in a list of attributes. */
#define STANDIN_FILE(file, text) \
	(&(struct perf_pmu_events_attr)STANDIN_ATTR(file, text).attr.attr)

#define STANDIN_EVENT(name, terms, scale, unit)                        \
	STANDIN_FILE(name, terms), STANDIN_FILE(name ".scale", scale), \
		STANDIN_FILE(name ".unit", unit)

#define STANDIN_GROUP(folder, ...)                                    \
	(&(const struct attribute_group){                             \
		.name = (folder),                                     \
		.attrs = (struct attribute *[]){ __VA_ARGS__, NULL }, \
	})

static inline int standin_check(struct perf_event *event)
{
	if (event->attr.type != event->pmu->type)
		return -ENOENT;

	return is_sampling_event(event) || event->cpu < 0 ? -EINVAL : 0;
}

static inline int standin_add(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED;
	if (flags & PERF_EF_START)
		event->pmu->start(event, 0);

	return 0;
}

static inline void standin_stop(struct perf_event *event, int flags)
{
	if (!(event->hw.state & PERF_HES_STOPPED))
		event->pmu->read(event);
	event->hw.state = PERF_HES_STOPPED;
}

#define STANDIN_PMU(groups, init_event, start_event, read_event) \
	{                                                        \
		.module = THIS_MODULE, .attr_groups = (groups),  \
		.capabilities = PERF_PMU_CAP_NO_EXCLUDE,         \
		.task_ctx_nr = perf_invalid_context,             \
		.event_init = (init_event), .add = standin_add,  \
		.del = standin_stop, .start = (start_event),     \
		.stop = standin_stop, .read = (read_event),      \
	}

#endif
