/* SPDX-License-Identifier: MIT */
/* What sets need of a command, beyond its public functions. */
#pragma once

#include <upmu/upmu.h>

#include "os/tasks.h"

/* Takes a reference, so that a set may outlive upmu_command_close. */
struct upmu_command *upmu_command_hold(struct upmu_command *command);
void upmu_command_release(struct upmu_command *command);

/* Whether the child is ours, and still waits for upmu_command_run. */
bool upmu_command_is_held(struct upmu_command *command);

/* Exact once the child has been reaped, and in clock ticks until then. */
int upmu_command_time(struct upmu_command *command, struct upmu_cpu_time *time);
