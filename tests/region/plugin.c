/* SPDX-License-Identifier: MIT */
/* A shared object that is unloaded while one of its regions is open. */
#include <upmu/region.h>

void begin_in_plugin(void);

void begin_in_plugin(void)
{
	UPMU_REGION_BEGIN(plugin);
}

__attribute__((destructor)) static void unload(void)
{
	UPMU_REGION_SCOPE(unloading);
}
