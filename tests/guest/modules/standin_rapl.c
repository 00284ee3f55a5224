// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Stands in for the RAPL PMU of one package. Rates are in microwatts. */
#include "standin.h"

enum {
	CORES = 1,
	PKG,
	RAM,
	GPU,
	PSYS,
	NR_DOMAINS
};

static struct standin_flow domains[NR_DOMAINS];
STANDIN_RATE(cores, domains[CORES]);
STANDIN_RATE(pkg, domains[PKG]);
STANDIN_RATE(ram, domains[RAM]);
STANDIN_RATE(gpu, domains[GPU]);
STANDIN_RATE(psys, domains[PSYS]);

/* A count is 2^-32 J. */
#define RAPL_EVENT(name, terms) \
	STANDIN_EVENT(name, terms, "2.3283064365386962890625e-10", "Joules")

static const struct attribute_group *rapl_groups[] = {
	STANDIN_GROUP(NULL, STANDIN_FILE("cpumask", "0")),
	STANDIN_GROUP("format", STANDIN_FILE("event", "config:0-7")),
	STANDIN_GROUP("events", RAPL_EVENT("energy-cores", "event=0x01"),
		      RAPL_EVENT("energy-pkg", "event=0x02"),
		      RAPL_EVENT("energy-ram", "event=0x03"),
		      RAPL_EVENT("energy-gpu", "event=0x04"),
		      RAPL_EVENT("energy-psys", "event=0x05")),
	NULL,
};

static int rapl_event_init(struct perf_event *event)
{
	int err = standin_check(event);

	if (err)
		return err;
	if (event->attr.config < CORES || event->attr.config >= NR_DOMAINS)
		return -EINVAL;

	/* As the real one does, so that opening on every CPU multiplies. */
	event->cpu = 0;

	return 0;
}

static u64 rapl_counter(struct perf_event *event)
{
	u64 microjoules = standin_amount(&domains[event->attr.config]);

	return mul_u64_u64_div_u64(microjoules, BIT_ULL(32), 1000000);
}

static void rapl_start(struct perf_event *event, int flags)
{
	local64_set(&event->hw.prev_count, rapl_counter(event));
	event->hw.state = 0;
}

static void rapl_read(struct perf_event *event)
{
	u64 now = rapl_counter(event);

	local64_add(now - local64_xchg(&event->hw.prev_count, now),
		    &event->count);
}

static struct pmu rapl_pmu =
	STANDIN_PMU(rapl_groups, rapl_event_init, rapl_start, rapl_read);

static int __init rapl_init(void)
{
	return perf_pmu_register(&rapl_pmu, "power", -1);
}
module_init(rapl_init);

static void __exit rapl_exit(void)
{
	perf_pmu_unregister(&rapl_pmu);
}
module_exit(rapl_exit);

MODULE_DESCRIPTION("A stand-in for the RAPL PMU, for tests");
MODULE_LICENSE("Dual MIT/GPL");
