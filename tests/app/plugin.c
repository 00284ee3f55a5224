/* SPDX-License-Identifier: MIT */
/* A shared object with one event of its own, and one that its host also defines. */
#include <upmu/app.h>

UPMU_DEFINE_EVENT(hits, "Hits, as the plugin has them");
UPMU_DEFINE_EVENT(plugged, "Fired by the plugin alone");

void fire_in_plugin(void);

void fire_in_plugin(void)
{
	UPMU_FIRE(hits, 1);
	UPMU_FIRE(plugged, 2);
}
