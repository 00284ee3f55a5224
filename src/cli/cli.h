/* SPDX-License-Identifier: MIT */
/* What every subcommand shares: its entry in the table, failures, memory and the machine. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <upmu/upmu.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/error.h"

/* Ways to stop early, each already explained to the user. main turns them into exit statuses. */
enum {
	CLI_FAILED = -1,
	CLI_MISUSED = -2,
	CLI_ANSWERED = -3, /* --help or --version was all that was asked */
};

struct option_parser;
struct option_spec;

struct subcommand {
	const char *name;
	const char *summary;
	const char *usage; /* what follows the name */
	const char *epilogue;
	const struct option_spec *options;
	/* Its options end at the first operand, and its own failures exit 125. */
	bool runs_command;
	/* Returns an exit status, or one of CLI_*. */
	int (*run)(struct option_parser *parser);
};

extern const struct subcommand stat_subcommand;
extern const struct subcommand top_subcommand;
extern const struct subcommand list_subcommand;
extern const struct subcommand explain_subcommand;
extern const struct subcommand doctor_subcommand;
extern const struct subcommand serve_subcommand;
extern const struct subcommand sched_subcommand;
extern const struct subcommand report_subcommand;
extern const struct subcommand trace_subcommand;

/* Each prints what, why and fix on standard error. `what` is a format. */
UPMU_PRINTF(3) int cli_fail(const char *why, const char *fix, const char *what, ...);
UPMU_PRINTF(3) int cli_misuse(const char *why, const char *fix, const char *what, ...);

/* Prints the library's last error, and its place in `events` if that is given. */
int cli_fail_library(const char *events);
/* The same for an error of the command's own, whose column is a byte of `text`. */
int cli_fail_in(const struct upmu_error *error, const char *text);

/* Chooses the statuses for the subcommand that is about to run. */
void cli_set_runs_command(bool runs_command);
int cli_exit_status(int result);

/* Warns of a shortage of memory or descriptors that no message has named. */
void cli_tell_of_shortage(void);

/* What must be put right even if memory runs out, or NULL. */
void cli_set_last_duty(void (*duty)(void));

/* These end the program, with a message, when memory runs out. */
_Noreturn void cli_out_of_memory(void);
void *cli_resize(void *array, size_t count, size_t item_size);
void *cli_zeroed(size_t count, size_t item_size);
char *cli_copy(const char *text);

/* Returns `array` with room for one item more than `count`. It must have grown only through here.
 */
void *cli_grow(void *array, size_t count, size_t item_size);
