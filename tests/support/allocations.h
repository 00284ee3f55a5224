/* SPDX-License-Identifier: MIT */
/* Counts and fails the library's allocations, through the linker's --wrap. For one thread. */
#pragma once

extern struct allocations {
	long made;
	long live;
	long failing; /* the value of `made` at which one fails; 0 for none */
} allocations;
