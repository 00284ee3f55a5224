/* SPDX-License-Identifier: MIT */
#include "pmu/app/remarks.h"

#include <stdio.h>

void upmu_remark_undefined(struct upmu_remark *remark, const struct upmu_nearest *nearest)
{
	remark->quality = UPMU_UNAVAILABLE;
	snprintf(remark->why, sizeof remark->why, "the program has defined no event called %s",
	         nearest->wanted);
	if (*nearest->best)
		snprintf(remark->fix, sizeof remark->fix, "did you mean app:%s?", nearest->best);
	else
		snprintf(remark->fix, sizeof remark->fix,
		         "upmu list --exe FILE or -p PID shows those that it has");
}

struct upmu_refusal upmu_explain_no_board(struct upmu_arena *arena, pid_t pid, int code)
{
	return (struct upmu_refusal){
		upmu_arena_printf(arena, "process %d could not share its events: %s", pid,
	                          upmu_errno_text(code)),
		code == EFBIG    ? "raise its ulimit -f to 2 GiB, for a sparse file in memory"
		: code == EMFILE ? "raise its ulimit -n"
		: code == ETOOMANYREFS
			? "call upmu_dispatch as soon as the set's descriptor is readable"
			: "allow it memfd_create, and enough address space (ulimit -v)",
	};
}
