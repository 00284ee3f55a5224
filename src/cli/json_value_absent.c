/* SPDX-License-Identifier: MIT */
/* For a build without jansson's header. Loading fails, so the rest is never reached. */
#include <math.h>

#include "cli/json_value.h"

int json_value_load(void)
{
	return cli_fail("this upmu was built without jansson",
	                "install its headers (libjansson-dev on Debian), and build again",
	                "cannot read JSON");
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter) */

struct json_t *json_value_parse(const char *text, size_t length, size_t *used,
                                struct json_fault *fault)
{
	return NULL;
}

void json_value_free(struct json_t *value)
{
}

const struct json_t *json_value_member(const struct json_t *object, const char *key)
{
	return NULL;
}

const char *json_value_text(const struct json_t *value)
{
	return NULL;
}

double json_value_number(const struct json_t *value)
{
	return NAN;
}

bool json_value_is_true(const struct json_t *value)
{
	return false;
}

bool json_value_is_null(const struct json_t *value)
{
	return false;
}

/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */
