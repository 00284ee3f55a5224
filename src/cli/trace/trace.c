/* SPDX-License-Identifier: MIT */
/* upmu trace SUBCOMMAND */
#include "cli/trace/trace.h"

#include "cli/family.h"

static const struct subcommand *const members[] = {
	&trace_record_subcommand,
	&trace_decode_subcommand,
	&trace_report_subcommand,
};

static const struct family family = {"upmu trace", members, UPMU_LENGTH(members)};

static int run_trace(struct option_parser *parser)
{
	struct subcommand described = trace_subcommand;
	struct buffer epilogue = {0};

	family_describe(&family, &epilogue);
	described.epilogue = buffer_string(&epilogue);
	parser->subcommand = &described;

	int id = option_next(parser);
	parser->subcommand = &trace_subcommand;
	buffer_free(&epilogue);
	if (id < 0)
		return id;
	if (id == OPTION_END)
		return cli_misuse(
			"`upmu trace` does its work through subcommands",
			"try `upmu trace decode perf.data`; `upmu trace --help` lists all",
			"no subcommand was given");
	return family_run(&family, parser->value, parser->rest, parser->root);
}

static const struct option_spec no_options[] = {{0}};

const struct subcommand trace_subcommand = {
	.name = "trace",
	.summary = "Follow every branch that an Arm core took, from CoreSight trace",
	.usage = "SUBCOMMAND [ARGUMENTS]",
	.options = no_options,
	.run = run_trace,
};
