/* SPDX-License-Identifier: MIT */
/* The tracepoints beneath tracefs's events folder. */
#pragma once

#include "base/arena.h"

/*
 * Appends each "subsystem:name" that matches the two globs, in order. Fails only for want of
 * memory or descriptors.
 */
int upmu_tracepoints_match(const char *folder, const char *subsystems, const char *names,
                           struct upmu_arena *arena, upmu_names *matches);

/* False for the kinds that fire with the user's registers, and so need fewer rights. */
bool upmu_tracepoint_is_in_kernel(const char *name);
