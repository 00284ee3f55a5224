/* SPDX-License-Identifier: MIT */
/* Giving up what starting needed, before the first request is read. */
#pragma once

#include <linux/capability.h>

#include "cli/cli.h"

/* Linux 5.8. */
#ifndef CAP_PERFMON
#define CAP_PERFMON 38
#define CAP_BPF 39
#endif

#define CAPABILITY(name) (UINT64_C(1) << (name))

struct identity {
	uid_t uid;
	gid_t gid;
	bool is_demanded; /* the user named it, so not becoming it is a failure */
};

/* A user's name or number, or NULL for nobody. */
int identity_find(struct identity *identity, const char *user);

/* Root becomes `identity`. Of the capabilities that it has, anyone keeps only `capabilities`. */
int privileges_drop(const struct identity *identity, uint64_t capabilities);
