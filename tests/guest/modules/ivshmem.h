/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* QEMU's ivshmem device, one of whose BARs is a file on the host. */
#ifndef IVSHMEM_H
#define IVSHMEM_H

#include <linux/pci.h>

#define IVSHMEM_BAR 2

static const struct pci_device_id ivshmem_ids[] = {
	{ PCI_DEVICE(PCI_VENDOR_ID_REDHAT_QUMRANET, 0x1110) }, {}
};

#endif
