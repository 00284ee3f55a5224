// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Stands in for thunderx_edac: binds to the device and claims its BAR. */
#include <linux/module.h>

#include "ivshmem.h"

MODULE_DEVICE_TABLE(pci, ivshmem_ids);

static int standin_edac_probe(struct pci_dev *pdev,
			      const struct pci_device_id *id)
{
	int err = pcim_enable_device(pdev);

	if (err)
		return err;

	return pcim_iomap_regions(pdev, BIT(IVSHMEM_BAR), KBUILD_MODNAME);
}

static struct pci_driver standin_edac_driver = {
	.name = KBUILD_MODNAME,
	.id_table = ivshmem_ids,
	.probe = standin_edac_probe,
};
module_pci_driver(standin_edac_driver);

MODULE_DESCRIPTION("Holds an ivshmem device as EDAC holds an LMC, for tests");
MODULE_LICENSE("Dual MIT/GPL");
