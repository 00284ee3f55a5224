// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* One perf PMU for each Cavium ThunderX memory controller. */
#include "thunderx_lmc.h"

#define PCI_DEVICE_ID_THUNDERX_LMC 0xa022

static const struct pci_device_id thunderx_lmc_ids[] = {
	{ PCI_DEVICE(PCI_VENDOR_ID_CAVIUM, PCI_DEVICE_ID_THUNDERX_LMC) }, {}
};
MODULE_DEVICE_TABLE(pci, thunderx_lmc_ids);

static struct pci_pmu_driver thunderx_lmc_driver = {
	.model = &thunderx_lmc_model,
	.id_table = thunderx_lmc_ids,
	.bar = 0,
};
module_pci_pmu_driver(thunderx_lmc_driver);

MODULE_DESCRIPTION("Cavium ThunderX memory controller (LMC) PMU");
MODULE_LICENSE("Dual MIT/GPL");
