/* SPDX-License-Identifier: MIT */
/* libpfm4, loaded on first need. Its headers clash with the kernel's, so they stay behind this. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* NULL if vendor names can be used, else why not. */
const char *upmu_pfm_load(void);

/* Whether libpfm4 has a table for this CPU's cores. */
bool upmu_pfm_knows_cpu(void);

struct upmu_pfm_event {
	const char *pmu;
	bool on_core;
	uint32_t type;
	uint64_t config[3];
	const char *problem; /* what is wrong with its masks or attributes, or NULL */
};

/* False if it knows no event of that name. */
bool upmu_pfm_encode(const char *name, struct upmu_pfm_event *event);

/* Calls back for each EVENT or EVENT:MASK of this machine's hardware, until the result is not 0. */
int upmu_pfm_each(int (*callback)(const char *name, const char *description, void *context),
                  void *context);
