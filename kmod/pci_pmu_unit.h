/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the parts of pci_pmu.ko share. */
#ifndef PCI_PMU_UNIT_H
#define PCI_PMU_UNIT_H

#include <linux/perf_event.h>

#include "pci_pmu.h"

/**
 * struct pci_pmu_total - a count that goes on when its device comes back
 * @bias: the total less the register
 * @last: the total at the latest good read
 */
struct pci_pmu_total {
	u64 bias;
	u64 last;
};

/**
 * struct pci_pmu_unit - the PMU of the device at one PCI address
 * @pmu: registered until the driver is unloaded, even if the device goes. The
 *	perf core cannot unregister a PMU that has open events.
 * @name: the PMU's name
 * @address: the device's PCI address
 * @driver: the description
 * @entry: in the driver's units
 * @pdev: the device, or NULL while it is gone
 * @regs: its registers, or NULL while it is gone. Read under RCU.
 * @node: the device's NUMA node
 * @cpu: where the events run
 * @migrating: they are on their way to another CPU
 * @hotplug: in the CPU hotplug state
 * @totals: one for each counter
 */
struct pci_pmu_unit {
	struct pmu pmu;
	char name[32];
	char address[32];
	const struct pci_pmu_driver *driver;
	struct list_head entry;
	struct pci_dev *pdev;
	void __iomem *regs;
	int node;
	unsigned int cpu;
	bool migrating;
	struct hlist_node hotplug;
	struct pci_pmu_total totals[];
};

static inline struct pci_pmu_unit *to_pci_pmu_unit(struct pmu *pmu)
{
	return container_of(pmu, struct pci_pmu_unit, pmu);
}

/* pci_pmu_event.c */
void pci_pmu_set_operations(struct pci_pmu_unit *unit);
void pci_pmu_connect(struct pci_pmu_unit *unit, void __iomem *regs);
void pci_pmu_refresh(struct pci_pmu_unit *unit);
void pci_pmu_disconnect(struct pci_pmu_unit *unit);

/* pci_pmu_sysfs.c */
int pci_pmu_alloc_attrs(struct pci_pmu_unit *unit);
void pci_pmu_free_attrs(struct pci_pmu_unit *unit);

/* pci_pmu_cpu.c */
int pci_pmu_publish(struct pci_pmu_unit *unit);
void pci_pmu_withdraw(struct pci_pmu_unit *unit);

#endif
