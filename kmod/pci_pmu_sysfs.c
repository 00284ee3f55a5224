// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A PMU's files: cpumask, format/ and events/, made from the model's table. */
#include <linux/bitops.h>
#include <linux/slab.h>
#include <linux/sysfs.h>

#include "pci_pmu_unit.h"

/* An event, its scale and its unit. */
#define PCI_PMU_FILES_PER_COUNTER 3

struct pci_pmu_file {
	struct device_attribute attr;
	char name[64];
	char text[64];
};

struct pci_pmu_attrs {
	const struct attribute_group *groups[4];
	struct attribute_group format_group;
	struct attribute_group events_group;
	struct attribute *format_list[2];
	struct attribute **events_list;
	struct pci_pmu_file format;
	struct pci_pmu_file events[];
};

static ssize_t cpumask_show(struct device *dev, struct device_attribute *attr,
			    char *buf)
{
	struct pci_pmu_unit *unit = to_pci_pmu_unit(dev_get_drvdata(dev));

	return sysfs_emit(buf, "%u\n", READ_ONCE(unit->cpu));
}
static DEVICE_ATTR_RO(cpumask);

static struct attribute *pci_pmu_top_list[] = { &dev_attr_cpumask.attr, NULL };

static const struct attribute_group pci_pmu_top_group = {
	.attrs = pci_pmu_top_list,
};

static ssize_t pci_pmu_file_show(struct device *dev,
				 struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n",
			  container_of(attr, struct pci_pmu_file, attr)->text);
}

static __printf(4, 5) void pci_pmu_fill(struct pci_pmu_file *file,
					const char *name, const char *suffix,
					const char *format, ...)
{
	va_list args;

	snprintf(file->name, sizeof(file->name), "%s%s", name, suffix);
	va_start(args, format);
	vsnprintf(file->text, sizeof(file->text), format, args);
	va_end(args);

	sysfs_attr_init(&file->attr.attr);
	file->attr.attr.name = file->name;
	file->attr.attr.mode = 0444;
	file->attr.show = pci_pmu_file_show;
}

static void pci_pmu_fill_events(struct pci_pmu_unit *unit,
				struct pci_pmu_attrs *attrs)
{
	const struct pci_pmu_model *model = unit->driver->model;
	struct pci_pmu_file *file = attrs->events;
	unsigned int i;

	for (i = 0; i < model->nr_counters; i++) {
		const struct pci_pmu_counter *counter = &model->counters[i];
		const char *name = counter->name;

		pci_pmu_fill(file++, name, "", "%s=%u", model->field, i);
		if (!counter->unit)
			continue;
		pci_pmu_fill(file++, name, ".unit", "%s", counter->unit);
		pci_pmu_fill(file++, name, ".scale", "%u",
			     counter->scale(unit->regs));
	}

	for (i = 0; &attrs->events[i] < file; i++)
		attrs->events_list[i] = &attrs->events[i].attr.attr;
}

/* The device must be connected, since a scale may depend on its registers. */
int pci_pmu_alloc_attrs(struct pci_pmu_unit *unit)
{
	const struct pci_pmu_model *model = unit->driver->model;
	unsigned int nr_files = model->nr_counters * PCI_PMU_FILES_PER_COUNTER;
	int bits = max(fls(model->nr_counters - 1), 1);
	struct pci_pmu_attrs *attrs;

	attrs = kzalloc(struct_size(attrs, events, nr_files), GFP_KERNEL);
	if (!attrs)
		return -ENOMEM;

	attrs->events_list =
		kcalloc(nr_files + 1, sizeof(struct attribute *), GFP_KERNEL);
	if (!attrs->events_list) {
		kfree(attrs);
		return -ENOMEM;
	}

	pci_pmu_fill(&attrs->format, model->field, "", "config:0-%d", bits - 1);
	attrs->format_list[0] = &attrs->format.attr.attr;
	attrs->format_group.name = "format";
	attrs->format_group.attrs = attrs->format_list;

	pci_pmu_fill_events(unit, attrs);
	attrs->events_group.name = "events";
	attrs->events_group.attrs = attrs->events_list;

	attrs->groups[0] = &pci_pmu_top_group;
	attrs->groups[1] = &attrs->format_group;
	attrs->groups[2] = &attrs->events_group;
	unit->pmu.attr_groups = attrs->groups;

	return 0;
}

void pci_pmu_free_attrs(struct pci_pmu_unit *unit)
{
	struct pci_pmu_attrs *attrs = container_of(
		unit->pmu.attr_groups, struct pci_pmu_attrs, groups[0]);

	kfree(attrs->events_list);
	kfree(attrs);
}
