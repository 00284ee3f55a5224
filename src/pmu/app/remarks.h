/* SPDX-License-Identifier: MIT */
/* Sentences that both kinds of listener need. */
#pragma once

#include "base/text.h"
#include "pmu/driver.h"

void upmu_remark_undefined(struct upmu_remark *remark, const struct upmu_nearest *nearest);

/* `code` is the errno that kept the process from making or sending its board. */
struct upmu_refusal upmu_explain_no_board(struct upmu_arena *arena, pid_t pid, int code);
