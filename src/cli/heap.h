/* SPDX-License-Identifier: MIT */
#pragma once

#include <malloc.h>

/* For a command that runs for long: what a burst made it allocate goes back when it is freed. */
static inline void heap_return_large_blocks(void)
{
#ifdef __GLIBC__
	/* Unless it is set, the threshold rises to the largest block that was ever freed. */
	mallopt(M_MMAP_THRESHOLD, 128 << 10);
#endif
}
