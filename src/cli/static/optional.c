/* SPDX-License-Identifier: MIT */
/* A static program's dlopen works only beside the very libc that it was linked with. */
#include "base/optional.h"

#include "base/error.h"

int upmu_optional_load(void **table, const char *names, const char *file, const char *package,
                       const char *doing)
{
	(void)table, (void)names;
	return UPMU_FAIL(
		ENOTSUP, ("cannot %s", doing),
		("this upmu is linked statically, and cannot load %s", file),
		("use the ordinary build of upmu, with %s, here or on another machine", package));
}
