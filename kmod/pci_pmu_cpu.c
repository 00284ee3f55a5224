// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Keeps each PMU's events on one online CPU, on the device's node if it can. */
#include <linux/cpu.h>
#include <linux/cpuhotplug.h>
#include <linux/topology.h>

#include "pci_pmu_unit.h"

static enum cpuhp_state pci_pmu_cpuhp;

static bool pci_pmu_is_near(struct pci_pmu_unit *unit, unsigned int cpu)
{
	return unit->node == NUMA_NO_NODE || cpu_to_node(cpu) == unit->node;
}

/* Gives nr_cpu_ids if no CPU but @leaving is online. */
static unsigned int pci_pmu_pick_cpu(struct pci_pmu_unit *unit,
				     unsigned int leaving)
{
	unsigned int cpu, far = nr_cpu_ids;

	for_each_online_cpu(cpu) {
		if (cpu == leaving)
			continue;
		if (pci_pmu_is_near(unit, cpu))
			return cpu;
		far = min(far, cpu);
	}

	return far;
}

static void pci_pmu_migrate(struct pci_pmu_unit *unit, unsigned int to)
{
	unsigned int from = unit->cpu;

	/* First, so that an event opened meanwhile is not left behind. */
	WRITE_ONCE(unit->cpu, to);

	WRITE_ONCE(unit->migrating, true);
	perf_pmu_migrate_context(&unit->pmu, from, to);
	WRITE_ONCE(unit->migrating, false);
}

static int pci_pmu_cpu_online(unsigned int cpu, struct hlist_node *node)
{
	struct pci_pmu_unit *unit =
		hlist_entry(node, struct pci_pmu_unit, hotplug);

	if (unit->cpu < nr_cpu_ids && pci_pmu_is_near(unit, cpu) &&
	    !pci_pmu_is_near(unit, unit->cpu))
		pci_pmu_migrate(unit, cpu);

	return 0;
}

static int pci_pmu_cpu_offline(unsigned int cpu, struct hlist_node *node)
{
	struct pci_pmu_unit *unit =
		hlist_entry(node, struct pci_pmu_unit, hotplug);
	unsigned int to;

	if (cpu != unit->cpu)
		return 0;

	to = pci_pmu_pick_cpu(unit, cpu);
	if (to < nr_cpu_ids)
		pci_pmu_migrate(unit, to);

	return 0;
}

/* Registers the PMU. Until then it has no CPU, and the callbacks pass it by. */
int pci_pmu_publish(struct pci_pmu_unit *unit)
{
	int err;

	unit->cpu = nr_cpu_ids;
	err = cpuhp_state_add_instance_nocalls(pci_pmu_cpuhp, &unit->hotplug);
	if (err)
		return err;

	cpus_read_lock();
	unit->cpu = pci_pmu_pick_cpu(unit, nr_cpu_ids);
	err = perf_pmu_register(&unit->pmu, unit->name, -1);
	if (err)
		unit->cpu = nr_cpu_ids;
	cpus_read_unlock();

	if (err)
		cpuhp_state_remove_instance_nocalls(pci_pmu_cpuhp,
						    &unit->hotplug);

	return err;
}

void pci_pmu_withdraw(struct pci_pmu_unit *unit)
{
	cpuhp_state_remove_instance_nocalls(pci_pmu_cpuhp, &unit->hotplug);
	perf_pmu_unregister(&unit->pmu);
}

static int __init pci_pmu_init(void)
{
	int state;

	state = cpuhp_setup_state_multi(
		CPUHP_AP_ONLINE_DYN, "perf/pci_pmu:online", pci_pmu_cpu_online,
		pci_pmu_cpu_offline);
	if (state < 0)
		return state;

	pci_pmu_cpuhp = state;

	return 0;
}
module_init(pci_pmu_init);

static void __exit pci_pmu_exit(void)
{
	cpuhp_remove_multi_state(pci_pmu_cpuhp);
}
module_exit(pci_pmu_exit);

MODULE_DESCRIPTION("perf PMUs for the free-running counters of PCI devices");
MODULE_LICENSE("Dual MIT/GPL");
