/* SPDX-License-Identifier: MIT */
/* The exported twin of the header's inline function. */
#define UPMU_REGION_NO_INLINE_
#include <upmu/region.h>

void upmu_region_leave(struct upmu_region_site *const *guard)
{
	UPMU_REGION_CALL_(upmu_region_end_at, *guard);
}
