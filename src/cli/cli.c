/* SPDX-License-Identifier: MIT */
/* Failures, exit statuses and memory. */
#include "cli/cli.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/shortage.h"
#include "cli/output/buffer.h"
#include "cli/output/escape.h"
#include "cli/output/value.h"

#define EXCERPT_MARGIN 34

static bool subcommand_runs_command;
static unsigned shortages_told;
static void (*last_duty)(void);

void cli_set_runs_command(bool runs_command)
{
	subcommand_runs_command = runs_command;
}

int cli_exit_status(int result)
{
	if (result >= 0)
		return result;
	if (result == CLI_ANSWERED)
		return 0;
	if (subcommand_runs_command)
		return 125;
	return result == CLI_MISUSED ? 2 : 1;
}

/* Shows the part of the list around a byte, with a caret beneath it. */
static void put_excerpt(struct buffer *out, const char *events, size_t offset)
{
	size_t first = offset > EXCERPT_MARGIN ? offset - EXCERPT_MARGIN : 0;
	size_t rest = strlen(events + offset);
	size_t line = out->length;

	buffer_text(out, first ? "    ..." : "    ");
	escape_terminal_bytes(out, events + first, offset - first);
	size_t caret = buffer_columns_since(out, line);
	escape_terminal_bytes(out, events + offset, rest < EXCERPT_MARGIN ? rest : EXCERPT_MARGIN);
	buffer_text(out, rest > EXCERPT_MARGIN ? "...\n" : "\n");
	buffer_spaces(out, caret);
	buffer_text(out, "^\n");
}

static void print_error(const struct upmu_error *error, const char *events)
{
	struct buffer out = {0};

	if (upmu_is_shortage(-error->code))
		shortages_told = upmu_shortages();
	put_notice(&out, error->what);
	if (events && error->column > 0 && (size_t)error->column <= strlen(events) + 1)
		put_excerpt(&out, events, (size_t)error->column - 1);
	put_why_and_fix(&out, "  ", error->why, error->fix);
	buffer_say(&out);
}

__attribute__((format(printf, 3, 0))) static void
print_formatted(const char *why, const char *fix, const char *format, va_list arguments)
{
	char what[512];

	(void)vsnprintf(what, sizeof what, format, arguments);
	print_error(&(struct upmu_error){.what = what, .why = why, .fix = fix}, NULL);
}

int cli_fail(const char *why, const char *fix, const char *what, ...)
{
	va_list arguments;

	va_start(arguments, what);
	print_formatted(why, fix, what, arguments);
	va_end(arguments);
	return CLI_FAILED;
}

int cli_misuse(const char *why, const char *fix, const char *what, ...)
{
	va_list arguments;

	va_start(arguments, what);
	print_formatted(why, fix, what, arguments);
	va_end(arguments);
	return CLI_MISUSED;
}

int cli_fail_in(const struct upmu_error *error, const char *text)
{
	print_error(error, text);
	return CLI_FAILED;
}

int cli_fail_library(const char *events)
{
	return cli_fail_in(upmu_last_error(), events);
}

void cli_tell_of_shortage(void)
{
	if (upmu_unless_short(shortages_told, 0,
	                      "vouch for all of the above: a step failed on the way"))
		cli_fail_library(NULL);
}

void cli_set_last_duty(void (*duty)(void))
{
	last_duty = duty;
}

void cli_out_of_memory(void)
{
	if (last_duty)
		last_duty();
	(void)fputs("upmu: cannot go on\n"
	            "  why: there is no more memory\n"
	            "  fix: raise the limit (ulimit -v), or count fewer events, CPUs or threads\n",
	            stderr);
	_exit(cli_exit_status(CLI_FAILED));
}

static void *require_memory(void *memory)
{
	if (!memory)
		cli_out_of_memory();
	return memory;
}

void *cli_resize(void *array, size_t count, size_t item_size)
{
	return require_memory(reallocarray(array, count ? count : 1, item_size));
}

void *cli_zeroed(size_t count, size_t item_size)
{
	return require_memory(calloc(count ? count : 1, item_size));
}

char *cli_copy(const char *text)
{
	return require_memory(strdup(text));
}

void *cli_grow(void *array, size_t count, size_t item_size)
{
	bool is_full = (count & (count - 1)) == 0;

	return is_full ? cli_resize(array, count ? 2 * count : 1, item_size) : array;
}
