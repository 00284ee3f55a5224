/* SPDX-License-Identifier: MIT */
/* How each public function begins that makes a handle from an event list. */
#pragma once

#include "base/error.h"
#include "base/sized.h"

/* Clears `*handle` and fills `*imported`. A macro, so that a refusal names the public function. */
#define UPMU_TAKE_ARGUMENTS(handle, events, imported, options)                                     \
	((handle) && (events)                                                                      \
	         ? (*(handle) = NULL, upmu_sized_import(imported, sizeof *(imported), options))    \
	         : UPMU_FAIL_ARGUMENT("the result or the event list is NULL"))
