/* SPDX-License-Identifier: MIT */
/* The subcommands of `upmu trace`. */
#pragma once

#include "cli/options.h"

extern const struct subcommand trace_record_subcommand;
extern const struct subcommand trace_decode_subcommand;
extern const struct subcommand trace_report_subcommand;
