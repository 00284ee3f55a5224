/* SPDX-License-Identifier: MIT */
#include "cli/family.h"

#include "base/text.h"
#include "cli/options.h"

static const char *own_name(const struct subcommand *subcommand)
{
	const char *space = strrchr(subcommand->name, ' ');

	return space ? space + 1 : subcommand->name;
}

void family_describe(const struct family *family, struct buffer *out)
{
	buffer_text(out, "Subcommands:\n");
	for (size_t i = 0; i < family->count; i++) {
		size_t line = out->length;

		buffer_text(out, "  ");
		buffer_text(out, own_name(family->members[i]));
		buffer_align_left(out, line, 12);
		buffer_text(out, family->members[i]->summary);
		buffer_char(out, '\n');
	}
	buffer_text(out, "\n`");
	buffer_text(out, family->program);
	buffer_text(out, " SUBCOMMAND --help` shows a subcommand's options.\n");
}

static int refuse(const struct family *family, const char *name)
{
	struct upmu_nearest nearest = {.wanted = name};
	struct buffer fix = {0};

	for (size_t i = 0; i < family->count; i++)
		upmu_nearest_offer(&nearest, own_name(family->members[i]));
	/* As a user of perf would type it. */
	if (strcmp(name, "record") == 0)
		buffer_text(&fix, "upmu does not sample: `upmu trace record` records Arm trace, "
		                  "and `upmu stat -I MS -j` counts over time. ");
	else if (*nearest.best)
		buffer_format(&fix, "did you mean `%s %s`? ", family->program, nearest.best);
	buffer_format(&fix, "`%s --help` lists them", family->program);
	cli_misuse("no subcommand has that name", buffer_string(&fix), "unknown subcommand '%s'",
	           name);
	buffer_free(&fix);
	return CLI_MISUSED;
}

int family_run(const struct family *family, const char *name, char **arguments, const char *root)
{
	for (size_t i = 0; i < family->count; i++) {
		const struct subcommand *member = family->members[i];
		struct option_parser parser = {
			.subcommand = member, .rest = arguments, .root = root};

		if (strcmp(own_name(member), name) == 0) {
			cli_set_runs_command(member->runs_command);
			return member->run(&parser);
		}
	}
	return refuse(family, name);
}
