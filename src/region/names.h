/* SPDX-License-Identifier: MIT */
/* This process's regions, by number. A child of fork inherits them, as it does the call sites. */
#pragma once

#include <upmu/region.h>

#define UPMU_NAME_SLOTS (2 * UPMU_MAX_REGIONS)
/* The number of a name that is empty, too long or one too many, or that memory ran out for. */
#define UPMU_BAD_NAME UPMU_NAME_SLOTS

/* Neither takes a lock. The first adds a name that is new, and the second gives UPMU_BAD_NAME. */
unsigned upmu_name_number(const char *name, size_t length);
unsigned upmu_name_find(const char *name, size_t length);
const char *upmu_name_text(unsigned number);
