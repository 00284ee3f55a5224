// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Stands in for the power PMU of an AMD Family 15h part with two compute units,
 * CPUs 0-1 and 2-3. Rates are in microwatts.
 *
 * It has the real driver's faults. Each read adds the mean power since the
 * event started to the count. The time between is cut to 32 bits, and only one
 * wrap of the accumulator is noticed.
 */
#include <linux/cpuhotplug.h>

#include "standin.h"

#define NR_UNITS 2
/* The time stamp runs at 100 MHz, so 32 bits of it last 43 s. */
#define NS_PER_TICK 10
#define SAMPLE_RATIO 25
/* What makes microwatts = SAMPLE_RATIO * steps * 1000 / ticks. */
#define STEPS_PER_MICROJOULE (NSEC_PER_SEC / NS_PER_TICK / 1000 / SAMPLE_RATIO)
/* Not a power of two. It takes 250 J to wrap. */
#define ACCUMULATOR_MAX 1000000000000ULL

static struct standin_flow units[NR_UNITS];
STANDIN_RATE(unit0, units[0]);
STANDIN_RATE(unit1, units[1]);

static struct cpumask readers;
static enum cpuhp_state hotplug_state;

static ssize_t cpumask_show(struct device *dev, struct device_attribute *attr,
			    char *buf)
{
	return cpumap_print_to_pagebuf(true, buf, &readers);
}
static DEVICE_ATTR_RO(cpumask);

static const struct attribute_group *fam15h_groups[] = {
	STANDIN_GROUP(NULL, &dev_attr_cpumask.attr),
	STANDIN_GROUP("format", STANDIN_FILE("event", "config:0-7")),
	STANDIN_GROUP("events", STANDIN_EVENT("power-pkg", "event=0x01",
					      "1.000000e-3", "mWatts")),
	NULL,
};

/* An event stays on the CPU that it was opened on, and reads its unit. */
static int fam15h_event_init(struct perf_event *event)
{
	int err = standin_check(event);

	if (err)
		return err;

	return (event->attr.config & 0xff) == 1 ? 0 : -EINVAL;
}

static u64 fam15h_accumulator(void)
{
	u64 energy = standin_amount(&units[smp_processor_id() / 2 % NR_UNITS]);

	return energy * STEPS_PER_MICROJOULE % ACCUMULATOR_MAX;
}

static u64 fam15h_time_stamp(void)
{
	return ktime_get_ns() / NS_PER_TICK;
}

static void fam15h_start(struct perf_event *event, int flags)
{
	local64_set(&event->hw.prev_count, fam15h_accumulator());
	event->hw.last_tag = fam15h_time_stamp();
	event->hw.state = 0;
}

static void fam15h_read(struct perf_event *event)
{
	u64 first = local64_read(&event->hw.prev_count);
	u64 steps = (fam15h_accumulator() + ACCUMULATOR_MAX - first) %
		    ACCUMULATOR_MAX;
	u32 ticks = fam15h_time_stamp() - event->hw.last_tag;

	if (ticks)
		local64_add(steps * SAMPLE_RATIO * 1000 / ticks, &event->count);
}

static struct pmu fam15h_pmu = STANDIN_PMU(fam15h_groups, fam15h_event_init,
					   fam15h_start, fam15h_read);

static int fam15h_cpu_online(unsigned int cpu)
{
	if (!cpumask_test_cpu(cpu ^ 1, &readers))
		cpumask_set_cpu(cpu, &readers);

	return 0;
}

static int fam15h_cpu_offline(unsigned int cpu)
{
	if (cpumask_test_and_clear_cpu(cpu, &readers) && cpu_online(cpu ^ 1)) {
		cpumask_set_cpu(cpu ^ 1, &readers);
		perf_pmu_migrate_context(&fam15h_pmu, cpu, cpu ^ 1);
	}

	return 0;
}

static int __init fam15h_init(void)
{
	int ret = perf_pmu_register(&fam15h_pmu, "power", -1);

	if (ret)
		return ret;

	ret = cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "perf/standin:online",
				fam15h_cpu_online, fam15h_cpu_offline);
	if (ret < 0) {
		perf_pmu_unregister(&fam15h_pmu);
		return ret;
	}
	hotplug_state = ret;

	return 0;
}
module_init(fam15h_init);

static void __exit fam15h_exit(void)
{
	cpuhp_remove_state_nocalls(hotplug_state);
	perf_pmu_unregister(&fam15h_pmu);
}
module_exit(fam15h_exit);

MODULE_DESCRIPTION("A stand-in for AMD Family 15h's power PMU, for tests");
MODULE_LICENSE("Dual MIT/GPL");
