/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The counters of the Cavium ThunderX memory controller, the LMC. */
#ifndef THUNDERX_LMC_H
#define THUNDERX_LMC_H

#include <linux/bits.h>
#include <linux/io.h>
#include <linux/sizes.h>

#include "pci_pmu.h"

#define LMC_CONFIG 0x188
#define LMC_CONFIG_MODE32B BIT_ULL(60)

/* An operation is one clock of the data bus, in which DDR moves two words. */
static unsigned int thunderx_lmc_bytes_per_op(void __iomem *regs)
{
	return readq(regs + LMC_CONFIG) & LMC_CONFIG_MODE32B ? 2 * 4 : 2 * 8;
}

static const struct pci_pmu_counter thunderx_lmc_counters[] = {
	{ .name = "ifb_cnt", .offset = 0x1d0 },
	{
		.name = "ops_cnt",
		.offset = 0x1d8,
		.unit = "bytes",
		.scale = thunderx_lmc_bytes_per_op,
	},
	{ .name = "dclk_cnt", .offset = 0x1e0 },
	{ .name = "bank_conflict1", .offset = 0x360 },
	{ .name = "bank_conflict2", .offset = 0x368 },
};

static const struct pci_pmu_model thunderx_lmc_model = {
	.name = "lmc",
	.field = "lmc_event",
	.size = SZ_4K,
	.counters = thunderx_lmc_counters,
	.nr_counters = ARRAY_SIZE(thunderx_lmc_counters),
};

#endif
