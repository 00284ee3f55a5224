/* SPDX-License-Identifier: MIT */
/* Signals as a descriptor, so that no subcommand needs a handler. */
#pragma once

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "cli/cli.h"

/* Blocks the signals of a list that ends in 0, and leaves in `fd` where to read them, or -1. */
static inline int signal_fd_open(int *fd, const int *numbers)
{
	sigset_t set;

	sigemptyset(&set);
	for (; *numbers; numbers++)
		sigaddset(&set, *numbers);
	*fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	if (*fd < 0)
		return cli_fail(strerror(errno),
		                "raise the descriptor limit (ulimit -n), or allow signalfd in the "
		                "sandbox",
		                "cannot watch for signals");
	sigprocmask(SIG_BLOCK, &set, NULL);
	return 0;
}
