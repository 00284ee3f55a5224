// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The ThunderX description, at the PCI ID and BAR of QEMU's ivshmem device. */
#include "ivshmem.h"
#include "thunderx_lmc.h"

MODULE_DEVICE_TABLE(pci, ivshmem_ids);

static struct pci_pmu_driver ivshmem_lmc_driver = {
	.model = &thunderx_lmc_model,
	.id_table = ivshmem_ids,
	.bar = IVSHMEM_BAR,
};
module_pci_pmu_driver(ivshmem_lmc_driver);

MODULE_DESCRIPTION("The ThunderX LMC PMU on an ivshmem device, for tests");
MODULE_LICENSE("Dual MIT/GPL");
