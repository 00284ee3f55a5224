// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Stands in for two memory controllers of an Ice Lake server, and for the
 * free-running PMU that counts the same traffic again. Rates are in bytes a
 * second.
 */
#include "standin.h"

#define NR_CHANNELS 2
#define FREE_RUNNING NR_CHANNELS
#define LINE_BYTES 64

enum {
	READS,
	WRITES,
	NR_WAYS
};

static struct standin_flow traffic[NR_CHANNELS][NR_WAYS];
STANDIN_RATE(read0, traffic[0][READS]);
STANDIN_RATE(write0, traffic[0][WRITES]);
STANDIN_RATE(read1, traffic[1][READS]);
STANDIN_RATE(write1, traffic[1][WRITES]);

#define IMC_EVENT(name, terms) \
	STANDIN_EVENT(name, terms, "6.103515625e-5", "MiB")

#define IMC_CPUMASK STANDIN_GROUP(NULL, STANDIN_FILE("cpumask", "0"))
#define IMC_FORMAT                                                   \
	STANDIN_GROUP("format", STANDIN_FILE("event", "config:0-7"), \
		      STANDIN_FILE("umask", "config:8-15"))

static const struct attribute_group *channel_groups[] = {
	IMC_CPUMASK,
	IMC_FORMAT,
	STANDIN_GROUP("events",
		      IMC_EVENT("cas_count_read", "event=0x04,umask=0x0f"),
		      IMC_EVENT("cas_count_write", "event=0x04,umask=0x30")),
	NULL,
};

static const struct attribute_group *free_running_groups[] = {
	IMC_CPUMASK,
	IMC_FORMAT,
	STANDIN_GROUP("events", IMC_EVENT("read", "event=0xff,umask=0x20"),
		      IMC_EVENT("write", "event=0xff,umask=0x21")),
	NULL,
};

static const struct {
	const char *name;
	u64 configs[NR_WAYS];
} boxes[] = {
	{ "uncore_imc_0", { 0x0f04, 0x3004 } },
	{ "uncore_imc_1", { 0x0f04, 0x3004 } },
	[FREE_RUNNING] = { "uncore_imc_free_running_0", { 0x20ff, 0x21ff } },
};

static struct pmu imc_pmus[ARRAY_SIZE(boxes)];

static int imc_event_init(struct perf_event *event)
{
	int err = standin_check(event);
	int way;

	if (err)
		return err;

	for (way = 0; way < NR_WAYS; way++) {
		if (event->attr.config ==
		    boxes[event->pmu - imc_pmus].configs[way]) {
			event->hw.idx = way;
			event->cpu = 0;
			return 0;
		}
	}

	return -EINVAL;
}

static u64 imc_counter(struct perf_event *event)
{
	long box = event->pmu - imc_pmus;
	u64 bytes = 0;
	int i;

	for (i = 0; i < NR_CHANNELS; i++) {
		if (box == i || box == FREE_RUNNING)
			bytes += standin_amount(&traffic[i][event->hw.idx]);
	}

	return bytes / LINE_BYTES;
}

static void imc_start(struct perf_event *event, int flags)
{
	local64_set(&event->hw.prev_count, imc_counter(event));
	event->hw.state = 0;
}

static void imc_read(struct perf_event *event)
{
	u64 now = imc_counter(event);

	local64_add(now - local64_xchg(&event->hw.prev_count, now),
		    &event->count);
}

static void imc_unregister(int count)
{
	while (count--)
		perf_pmu_unregister(&imc_pmus[count]);
}

static int __init imc_init(void)
{
	int i, err;

	for (i = 0; i < ARRAY_SIZE(boxes); i++) {
		imc_pmus[i] = (struct pmu)STANDIN_PMU(
			i == FREE_RUNNING ? free_running_groups
					  : channel_groups,
			imc_event_init, imc_start, imc_read);
		err = perf_pmu_register(&imc_pmus[i], boxes[i].name, -1);
		if (err) {
			imc_unregister(i);
			return err;
		}
	}

	return 0;
}
module_init(imc_init);

static void __exit imc_exit(void)
{
	imc_unregister(ARRAY_SIZE(boxes));
}
module_exit(imc_exit);

MODULE_DESCRIPTION("Stand-ins for Intel's memory controller PMUs, for tests");
MODULE_LICENSE("Dual MIT/GPL");
