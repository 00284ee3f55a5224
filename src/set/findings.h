/* SPDX-License-Identifier: MIT */
/* Handing a diagnosis to the caller, one finding at a time. */
#pragma once

#include <upmu/upmu.h>

#include "base/shortage.h"

struct upmu_findings {
	upmu_finding_callback *callback;
	void *context;
	unsigned shortages; /* before the diagnosis began */
};

/* Gives the callback's answer, or the shortage that makes the finding unfit to tell. */
static inline int upmu_tell(const struct upmu_findings *findings, enum upmu_verdict verdict,
                            const char *topic, const char *detail, const char *fix)
{
	struct upmu_finding finding = {sizeof finding, verdict, topic, detail, fix};

	return upmu_unless_short(findings->shortages, 0, "examine the machine")
	               ?: findings->callback(&finding, findings->context);
}
