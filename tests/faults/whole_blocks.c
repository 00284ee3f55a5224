/* SPDX-License-Identifier: MIT */
/* The arena as it is under AddressSanitizer: each allocation is a block, so each can fail. */
#ifndef __SANITIZE_ADDRESS__
#define __SANITIZE_ADDRESS__ 1
#endif
#include "base/arena.c" /* NOLINT(bugprone-suspicious-include) */
