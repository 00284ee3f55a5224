// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Counting. The hardware has nothing to program or allocate: an event is a
 * baseline, so any number of them share a counter.
 */
#include <linux/io.h>
#include <linux/rcupdate.h>

#include "pci_pmu_unit.h"

/* In hw.flags: stopped only to change CPU, so the baseline still holds. */
#define PCI_PMU_IN_TRANSIT BIT(0)

/* Takes no lock, since a BPF program can read an event from an NMI. */
static u64 pci_pmu_total(struct pci_pmu_unit *unit, unsigned int index)
{
	unsigned int offset = unit->driver->model->counters[index].offset;
	struct pci_pmu_total *total = &unit->totals[index];
	void __iomem *regs;
	u64 raw;

	rcu_read_lock();
	/* Pairs with pci_pmu_connect(): the bias is that of these registers. */
	regs = smp_load_acquire(&unit->regs);
	if (regs) {
		raw = readq(regs + offset);
		/* A device that has dropped off the bus reads as all ones. */
		if (raw != U64_MAX)
			WRITE_ONCE(total->last, raw + total->bias);
	}
	rcu_read_unlock();

	return READ_ONCE(total->last);
}

/* The totals go on from where they stood, whatever the registers now hold. */
void pci_pmu_connect(struct pci_pmu_unit *unit, void __iomem *regs)
{
	const struct pci_pmu_model *model = unit->driver->model;
	unsigned int i;

	for (i = 0; i < model->nr_counters; i++)
		unit->totals[i].bias = unit->totals[i].last -
				       readq(regs + model->counters[i].offset);

	/* Pairs with pci_pmu_total(). */
	smp_store_release(&unit->regs, regs);
}

/* A last look at a device that is leaving, so that open events lose nothing. */
void pci_pmu_refresh(struct pci_pmu_unit *unit)
{
	unsigned int i;

	for (i = 0; i < unit->driver->model->nr_counters; i++)
		pci_pmu_total(unit, i);
}

/* On return, nobody is reading a register. */
void pci_pmu_disconnect(struct pci_pmu_unit *unit)
{
	WRITE_ONCE(unit->regs, NULL);
	synchronize_rcu();
}

static bool pci_pmu_may_join(struct perf_event *event, struct perf_event *other)
{
	return other->pmu == event->pmu || is_software_event(other);
}

static bool pci_pmu_group_is_valid(struct perf_event *event)
{
	struct perf_event *leader = event->group_leader;
	struct perf_event *sibling;

	if (leader == event)
		return true;

	for_each_sibling_event(sibling, leader) {
		if (!pci_pmu_may_join(event, sibling))
			return false;
	}

	return pci_pmu_may_join(event, leader);
}

static int pci_pmu_event_init(struct perf_event *event)
{
	struct pci_pmu_unit *unit = to_pci_pmu_unit(event->pmu);

	if (event->attr.type != event->pmu->type)
		return -ENOENT;

	/* There is no interrupt, and no telling whose traffic it is. */
	if (is_sampling_event(event) || event->cpu < 0 ||
	    event->attach_state & PERF_ATTACH_TASK)
		return -EINVAL;

	if (event->attr.config >= unit->driver->model->nr_counters)
		return -EINVAL;

	if (!pci_pmu_group_is_valid(event))
		return -EINVAL;

	if (!READ_ONCE(unit->regs))
		return -ENODEV;

	event->hw.idx = event->attr.config;
	event->cpu = READ_ONCE(unit->cpu);

	return 0;
}

static void pci_pmu_read(struct perf_event *event)
{
	struct pci_pmu_unit *unit = to_pci_pmu_unit(event->pmu);
	struct hw_perf_event *hwc = &event->hw;
	u64 prev, now;

	if (hwc->state & PERF_HES_STOPPED)
		return;

	do {
		prev = local64_read(&hwc->prev_count);
		now = pci_pmu_total(unit, hwc->idx);
	} while (local64_cmpxchg(&hwc->prev_count, prev, now) != prev);

	/* A step back is a reset of the device, not 2^64 events. */
	if ((s64)(now - prev) > 0)
		local64_add(now - prev, &event->count);
}

static void pci_pmu_start(struct perf_event *event, int flags)
{
	struct pci_pmu_unit *unit = to_pci_pmu_unit(event->pmu);
	struct hw_perf_event *hwc = &event->hw;

	/* A migration waits out a grace period, whose traffic counts too. */
	if (!(hwc->flags & PCI_PMU_IN_TRANSIT) || !READ_ONCE(unit->migrating))
		local64_set(&hwc->prev_count, pci_pmu_total(unit, hwc->idx));

	hwc->state = 0;
}

static void pci_pmu_stop(struct perf_event *event, int flags)
{
	struct pci_pmu_unit *unit = to_pci_pmu_unit(event->pmu);
	struct hw_perf_event *hwc = &event->hw;

	pci_pmu_read(event);
	hwc->state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	hwc->flags = READ_ONCE(unit->migrating) ? PCI_PMU_IN_TRANSIT : 0;
}

static int pci_pmu_add(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	if (flags & PERF_EF_START)
		pci_pmu_start(event, PERF_EF_RELOAD);

	return 0;
}

void pci_pmu_set_operations(struct pci_pmu_unit *unit)
{
	unit->pmu = (struct pmu){
		/* Each open event holds it, and so prevents unloading. */
		.module = unit->driver->owner,
		.capabilities =
			PERF_PMU_CAP_NO_EXCLUDE | PERF_PMU_CAP_NO_INTERRUPT,
		.task_ctx_nr = perf_invalid_context,
		.event_init = pci_pmu_event_init,
		.add = pci_pmu_add,
		.del = pci_pmu_stop,
		.start = pci_pmu_start,
		.stop = pci_pmu_stop,
		.read = pci_pmu_read,
	};
}
