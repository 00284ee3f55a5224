// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Finds the devices, and follows them as they leave and arrive. A pci_driver
 * would be told of both, but a device takes only one, and the driver that
 * reports its errors matters more.
 */
#include <linux/mutex.h>
#include <linux/slab.h>

#include "pci_pmu_unit.h"

/* Guards the lists of units and their devices. Taken after the rescan lock. */
static DEFINE_MUTEX(pci_pmu_lock);

static int pci_pmu_attach(struct pci_pmu_unit *unit, struct pci_dev *pdev)
{
	unsigned int size = unit->driver->model->size;
	unsigned int bar = unit->driver->bar;
	void __iomem *regs;
	int err;

	if (!(pci_resource_flags(pdev, bar) & IORESOURCE_MEM) ||
	    pci_resource_len(pdev, bar) < size)
		return -ENXIO;

	/* Enabling is counted, so neither driver can undo the other's. */
	err = pci_enable_device_mem(pdev);
	if (err)
		return err;

	regs = pci_iomap(pdev, bar, size);
	if (!regs) {
		pci_disable_device(pdev);
		return -ENOMEM;
	}

	unit->pdev = pci_dev_get(pdev);
	pci_pmu_connect(unit, regs);

	return 0;
}

static void pci_pmu_detach(struct pci_pmu_unit *unit)
{
	void __iomem *regs = unit->regs;

	pci_pmu_disconnect(unit);
	pci_iounmap(unit->pdev, regs);
	pci_disable_device(unit->pdev);
	pci_dev_put(unit->pdev);
	unit->pdev = NULL;
}

static int pci_pmu_create(struct pci_pmu_driver *driver, struct pci_dev *pdev)
{
	const struct pci_pmu_model *model = driver->model;
	struct pci_pmu_unit *unit;
	int err;

	unit = kzalloc(struct_size(unit, totals, model->nr_counters),
		       GFP_KERNEL);
	if (!unit)
		return -ENOMEM;

	unit->driver = driver;
	unit->node = dev_to_node(&pdev->dev);
	snprintf(unit->name, sizeof(unit->name), "%s%u", model->name,
		 driver->nr_units);
	strscpy(unit->address, pci_name(pdev), sizeof(unit->address));
	pci_pmu_set_operations(unit);

	err = pci_pmu_attach(unit, pdev);
	if (err)
		goto free_unit;

	err = pci_pmu_alloc_attrs(unit);
	if (err)
		goto detach;

	err = pci_pmu_publish(unit);
	if (err)
		goto free_attrs;

	list_add_tail(&unit->entry, &driver->units);
	driver->nr_units++;
	pci_info(pdev, "counted by the PMU %s\n", unit->name);

	return 0;

free_attrs:
	pci_pmu_free_attrs(unit);
detach:
	pci_pmu_detach(unit);
free_unit:
	kfree(unit);
	return err;
}

static struct pci_pmu_unit *pci_pmu_find(struct pci_pmu_driver *driver,
					 struct pci_dev *pdev)
{
	struct pci_pmu_unit *unit;

	list_for_each_entry(unit, &driver->units, entry) {
		if (!strcmp(unit->address, pci_name(pdev)))
			return unit;
	}

	return NULL;
}

/* A device that comes back gets its old PMU. */
static int pci_pmu_adopt(struct pci_pmu_driver *driver, struct pci_dev *pdev)
{
	struct pci_pmu_unit *unit = pci_pmu_find(driver, pdev);

	if (!unit)
		return pci_pmu_create(driver, pdev);

	return unit->pdev ? 0 : pci_pmu_attach(unit, pdev);
}

static void pci_pmu_scan(struct work_struct *work)
{
	struct pci_pmu_driver *driver =
		container_of(work, struct pci_pmu_driver, scan);
	struct pci_dev *pdev = NULL;
	int err;

	/* Waits for a rescan to assign the BARs, and holds off removals. */
	pci_lock_rescan_remove();
	mutex_lock(&pci_pmu_lock);
	for_each_pci_dev(pdev) {
		if (!pci_match_id(driver->id_table, pdev))
			continue;
		err = pci_pmu_adopt(driver, pdev);
		if (err)
			pci_err(pdev, "cannot count with BAR %u: %pe\n",
				driver->bar, ERR_PTR(err));
	}
	mutex_unlock(&pci_pmu_lock);
	pci_unlock_rescan_remove();
}

static void pci_pmu_lose(struct pci_pmu_driver *driver, struct pci_dev *pdev)
{
	struct pci_pmu_unit *unit;

	mutex_lock(&pci_pmu_lock);
	unit = pci_pmu_find(driver, pdev);
	if (unit && unit->pdev == pdev) {
		pci_warn(pdev, "removed, so the PMU %s stops\n", unit->name);
		pci_pmu_refresh(unit);
		pci_pmu_detach(unit);
	}
	mutex_unlock(&pci_pmu_lock);
}

static int pci_pmu_notify(struct notifier_block *notifier, unsigned long action,
			  void *data)
{
	struct pci_pmu_driver *driver =
		container_of(notifier, struct pci_pmu_driver, notifier);
	struct pci_dev *pdev = to_pci_dev((struct device *)data);

	if (!pci_match_id(driver->id_table, pdev))
		return NOTIFY_DONE;

	/* A device is announced before its BARs have addresses. */
	if (action == BUS_NOTIFY_ADD_DEVICE)
		schedule_work(&driver->scan);
	else if (action == BUS_NOTIFY_DEL_DEVICE)
		pci_pmu_lose(driver, pdev);

	return NOTIFY_OK;
}

static bool pci_pmu_model_is_valid(const struct pci_pmu_model *model)
{
	unsigned int i;

	for (i = 0; i < model->nr_counters; i++) {
		const struct pci_pmu_counter *counter = &model->counters[i];

		if (!counter->name || !counter->unit != !counter->scale ||
		    !IS_ALIGNED(counter->offset, sizeof(u64)) ||
		    counter->offset + sizeof(u64) > model->size)
			return false;
	}

	return model->nr_counters > 0;
}

/* Succeeds without a device, as a pci_driver does: one may yet arrive. */
int pci_pmu_register(struct pci_pmu_driver *driver, struct module *owner)
{
	int err;

	if (WARN_ON(driver->bar >= PCI_STD_NUM_BARS ||
		    !pci_pmu_model_is_valid(driver->model)))
		return -EINVAL;

	driver->owner = owner;
	driver->nr_units = 0;
	driver->notifier.notifier_call = pci_pmu_notify;
	INIT_LIST_HEAD(&driver->units);
	INIT_WORK(&driver->scan, pci_pmu_scan);

	err = bus_register_notifier(&pci_bus_type, &driver->notifier);
	if (err)
		return err;

	pci_pmu_scan(&driver->scan);

	return 0;
}
EXPORT_SYMBOL_GPL(pci_pmu_register);

void pci_pmu_unregister(struct pci_pmu_driver *driver)
{
	struct pci_pmu_unit *unit, *next;

	bus_unregister_notifier(&pci_bus_type, &driver->notifier);
	cancel_work_sync(&driver->scan);

	/* No event is open, so nothing reads a device that leaves meanwhile. */
	list_for_each_entry_safe(unit, next, &driver->units, entry) {
		pci_pmu_withdraw(unit);
		pci_pmu_free_attrs(unit);
		if (unit->pdev)
			pci_pmu_detach(unit);
		kfree(unit);
	}
}
EXPORT_SYMBOL_GPL(pci_pmu_unregister);
