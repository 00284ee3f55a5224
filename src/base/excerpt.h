/* SPDX-License-Identifier: MIT */
/* A failure at one column of the user's text, which quotes the part around it. */
#pragma once

#include "base/error.h"

/* `kind` comes before the quotation, as "the metric " does; or is "". */
void upmu_error_what_in(const char *kind, const char *text, int column, const char *what);

/* `why` and `fix` are as for UPMU_FAIL. */
#define UPMU_FAIL_IN(code, kind, text, column, what, why, fix)                                     \
	(upmu_error_what_in(kind, text, column, what), upmu_error_why why, upmu_error_fix fix,     \
	 upmu_error_finish(code, column), -(code))
