/* SPDX-License-Identifier: MIT */
#include "cli/json_value.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "base/optional.h"

#define JANSSON_FUNCTIONS(F)                                                                       \
	F(json_set_alloc_funcs)                                                                    \
	F(json_loadb)                                                                              \
	F(json_delete)                                                                             \
	F(json_object_get)                                                                         \
	F(json_string_value)                                                                       \
	F(json_real_value)

static UPMU_OPTIONAL_TABLE(JANSSON_FUNCTIONS) jansson;

/* jansson would report a failed allocation as bad syntax. */
static void *allocate(size_t bytes)
{
	return cli_resize(NULL, bytes, 1);
}

int json_value_load(void)
{
	if (UPMU_OPTIONAL_LOAD(jansson, JANSSON_FUNCTIONS, "libjansson.so.4", "libjansson4",
	                       "read JSON"))
		return cli_fail_library(NULL);
	jansson.json_set_alloc_funcs(allocate, free);
	return 0;
}

struct json_t *json_value_parse(const char *text, size_t length, size_t *used,
                                struct json_fault *fault)
{
	/* As reals, because a count or a key can pass the largest signed integer. */
	size_t flags = JSON_DECODE_INT_AS_REAL | JSON_DISABLE_EOF_CHECK;
	json_error_t error;
	json_t *value = jansson.json_loadb(text, length, flags, &error);

	*used = error.position > 0 ? (size_t)error.position : 0;
	if (value)
		return value;
	(void)snprintf(fault->text, sizeof fault->text, "%s", error.text);
	if (json_error_code(&error) == json_error_stack_overflow)
		(void)snprintf(fault->text, sizeof fault->text, "its depth is past the limit of %d",
		               JSON_PARSER_MAX_DEPTH);
	fault->is_encoding = json_error_code(&error) == json_error_invalid_utf8;
	return NULL;
}

void json_value_free(struct json_t *value)
{
	jansson.json_delete(value);
}

const struct json_t *json_value_member(const struct json_t *object, const char *key)
{
	return jansson.json_object_get(object, key);
}

const char *json_value_text(const struct json_t *value)
{
	return jansson.json_string_value(value);
}

double json_value_number(const struct json_t *value)
{
	return json_is_real(value) ? jansson.json_real_value(value) : NAN;
}

bool json_value_is_true(const struct json_t *value)
{
	return json_is_true(value);
}

bool json_value_is_null(const struct json_t *value)
{
	return json_is_null(value);
}
