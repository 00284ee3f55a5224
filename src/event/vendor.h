/* SPDX-License-Identifier: MIT */
/* Whether vendors' event names can be used for a machine. */
#pragma once

#include "machine/machine.h"

/* NULL if they can, else why not. */
const char *upmu_vendor_problem(const struct upmu_machine *machine);
