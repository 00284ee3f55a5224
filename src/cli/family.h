/* SPDX-License-Identifier: MIT */
/* A list of subcommands: upmu's own, or those of one such as `upmu trace`. */
#pragma once

#include "cli/output/buffer.h"

struct family {
	const char *program; /* as in "upmu trace" */
	/* Each is chosen by the last word of its name. */
	const struct subcommand *const *members;
	size_t count;
};

/* The end of --help. */
void family_describe(const struct family *family, struct buffer *out);

int family_run(const struct family *family, const char *name, char **arguments, const char *root);
