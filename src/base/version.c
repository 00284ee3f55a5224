/* SPDX-License-Identifier: MIT */
#include <upmu/upmu.h>

const char *upmu_version(void)
{
	return UPMU_VERSION_TEXT;
}
