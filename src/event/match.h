/* SPDX-License-Identifier: MIT */
/* Whether a listed event is one that the user asked for. */
#pragma once

#include <stdbool.h>
#include <upmu/upmu.h>

/* `pattern` is as upmu_list takes it. */
bool upmu_listing_matches(const char *pattern, const struct upmu_listing *listing);
