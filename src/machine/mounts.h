/* SPDX-License-Identifier: MIT */
/* Finding the kernel's other file systems: tracefs, and the cgroups that perf can count. */
#pragma once

#include "machine/machine.h"

/*
 * The folder that holds the tracepoints' subsystems. NULL, with the refusal, if it is out of reach.
 * Where nobody has mounted tracefs, a privileged caller gets a mount that only it can see.
 */
const char *upmu_find_tracepoints(struct upmu_machine *machine, struct upmu_arena *arena,
                                  struct upmu_refusal *refusal);

/* The mount point of the hierarchy with the perf_event controller; "" if there is none. */
int upmu_find_cgroup_mount(const struct upmu_machine *machine, struct upmu_arena *arena,
                           const char **mount);

/* The same for version 2, whichever has that controller. */
int upmu_find_cgroup2_mount(const struct upmu_machine *machine, struct upmu_arena *arena,
                            const char **mount);

/* Opens a cgroup's folder, named from the hierarchy's root or by its full path. */
int upmu_open_cgroup(const char *mount, const char *name, struct upmu_arena *arena,
                     const char **path);
