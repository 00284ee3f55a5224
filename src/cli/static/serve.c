/* SPDX-License-Identifier: MIT */
/* Looking up a user or a host would make a static libc load libraries. */
#include "cli/options.h"

static int refuse(struct option_parser *parser)
{
	(void)parser;
	return cli_fail("this upmu is linked statically, and has no exporter",
	                "use the ordinary build of upmu, or `upmu stat -a -j -I 1000`",
	                "cannot serve");
}

const struct subcommand serve_subcommand = {
	.name = "serve",
	.summary = "Export events to Prometheus (not in this static build)",
	.run = refuse,
};
