/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * perf PMUs for PCI devices whose counters are 64 bits wide, read-only and
 * always running. A module describes its device in tables, and this library
 * does the rest.
 *
 * Nothing here binds to the device, claims its BAR or writes to a register in
 * it, so the device's own driver can come and go.
 */
#ifndef PCI_PMU_H
#define PCI_PMU_H

#include <linux/module.h>
#include <linux/notifier.h>
#include <linux/pci.h>
#include <linux/workqueue.h>

/**
 * struct pci_pmu_counter - one counter, and the event that reads it
 * @name: the event's name in sysfs
 * @offset: the register's place in the BAR
 * @unit: what a scaled count is in, or NULL for a plain count
 * @scale: with @unit, gives the units in one count. Called once a device.
 */
struct pci_pmu_counter {
	const char *name;
	unsigned int offset;
	const char *unit;
	unsigned int (*scale)(void __iomem *regs);
};

/**
 * struct pci_pmu_model - one kind of device
 * @name: its PMUs are called this, followed by a number
 * @field: the name in sysfs of the bits of config that select a counter
 * @size: how many bytes to map, from the start of the BAR
 * @counters: indexed by config
 * @nr_counters: how many there are
 */
struct pci_pmu_model {
	const char *name;
	const char *field;
	unsigned int size;
	const struct pci_pmu_counter *counters;
	unsigned int nr_counters;
};

/**
 * struct pci_pmu_driver - a model, and where to find its devices
 * @model: the registers
 * @id_table: the devices that have them
 * @bar: the BAR that holds them
 */
struct pci_pmu_driver {
	const struct pci_pmu_model *model;
	const struct pci_device_id *id_table;
	unsigned int bar;

	/* private: */
	struct module *owner;
	struct list_head units;
	unsigned int nr_units;
	struct notifier_block notifier;
	struct work_struct scan;
};

int pci_pmu_register(struct pci_pmu_driver *driver, struct module *owner);

/* For the owner's exit function alone: only then is no event open. */
void pci_pmu_unregister(struct pci_pmu_driver *driver);

#define pci_pmu_register_own(driver) pci_pmu_register(driver, THIS_MODULE)

#define module_pci_pmu_driver(driver) \
	module_driver(driver, pci_pmu_register_own, pci_pmu_unregister)

#endif
