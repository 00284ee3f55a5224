/* SPDX-License-Identifier: MIT */
/* What /proc says of a process or a thread. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define TASK_NAME_SIZE 64

/* False if the thread has gone. */
bool task_name(pid_t tid, char name[static TASK_NAME_SIZE]);

/* A process whose first thread is a zombie lives on while it has others. */
bool task_has_ended(pid_t id, bool is_thread);
