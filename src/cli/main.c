/* SPDX-License-Identifier: MIT */
/* upmu [--root DIR] SUBCOMMAND. It never calls setlocale, so output is the same everywhere. */
#include <stdio.h>

#include "cli/options.h"
#include "cli/output/buffer.h"
#include "cli/suggest.h"

static const struct subcommand *const subcommands[] = {
	&stat_subcommand,
	&list_subcommand,
	&explain_subcommand,
	&doctor_subcommand,
};

static const struct option_spec program_options[] = {
	{'V', "version", NULL, "show the version", NULL},
	{0},
};

static int print_version(void)
{
	struct buffer out = {0};

	buffer_format(&out, "upmu %s\n", upmu_version());
	return buffer_print(&out);
}

static int refuse_subcommand(const char *name)
{
	struct suggestion suggestion = {.typed = name, .length = strlen(name)};
	char fix[128] = "`upmu --help` lists them";

	for (size_t i = 0; i < COUNT_OF(subcommands); i++)
		suggestion_offer(&suggestion, subcommands[i]->name);
	if (suggestion.nearest)
		(void)snprintf(fix, sizeof fix, "did you mean `upmu %s`? `upmu --help` lists them",
		               suggestion.nearest);
	return cli_misuse("no subcommand has that name", fix, "unknown subcommand '%s'", name);
}

static int run_subcommand(const char *name, char **arguments, const char *root)
{
	for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
		struct option_parser parser = {
			.subcommand = subcommands[i], .rest = arguments, .root = root};

		if (strcmp(subcommands[i]->name, name) == 0) {
			cli_set_runs_command(subcommands[i]->runs_command);
			return subcommands[i]->run(&parser);
		}
	}
	return refuse_subcommand(name);
}

static int run_program(struct option_parser *parser)
{
	static char help_flag[] = "--help";
	char *help[] = {help_flag, NULL};
	int id = option_next(parser);

	if (id < 0)
		return id;
	if (id == 'V')
		return print_version();
	if (id == OPTION_END)
		return cli_misuse(
			"upmu does its work through subcommands",
			"try `upmu doctor` or `upmu stat COMMAND`; `upmu --help` lists all",
			"no subcommand was given");
	if (strcmp(parser->value, "help") != 0)
		return run_subcommand(parser->value, parser->rest, parser->root);
	if (*parser->rest)
		return run_subcommand(*parser->rest, help, NULL);
	return option_next(&(struct option_parser){.subcommand = parser->subcommand, .rest = help});
}

int main(int argc, char **argv)
{
	struct buffer epilogue = {0};

	buffer_text(&epilogue, "Subcommands:\n");
	for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
		size_t line = epilogue.length;

		buffer_text(&epilogue, "  ");
		buffer_text(&epilogue, subcommands[i]->name);
		buffer_align_left(&epilogue, line, 12);
		buffer_text(&epilogue, subcommands[i]->summary);
		buffer_char(&epilogue, '\n');
	}
	buffer_text(&epilogue, "\n`upmu SUBCOMMAND --help` shows a subcommand's options.\n");

	const struct subcommand program = {
		.name = "",
		.summary = "Count what a Linux machine is doing, and who is doing it",
		.usage = "[--root DIR] SUBCOMMAND [ARGUMENTS]",
		.epilogue = buffer_string(&epilogue),
		.options = program_options,
	};
	int result = run_program(
		&(struct option_parser){.subcommand = &program, .rest = argv + (argc > 0)});

	buffer_free(&epilogue);
	return cli_exit_status(result);
}
