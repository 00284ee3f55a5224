/* SPDX-License-Identifier: MIT */
/* A program that does nothing, with or without events of its own. */
#ifdef WITH_EVENTS
#include <upmu/app.h>

UPMU_DEFINE_EVENT(requests, "Requests served");
UPMU_DEFINE_EVENT(bytes, "Bytes sent");
#endif

int main(void)
{
#ifdef WITH_EVENTS
	UPMU_FIRE(requests, 1);
	UPMU_FIRE_KEY(bytes, 200, 512);
#endif
	return 0;
}
