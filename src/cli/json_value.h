/* SPDX-License-Identifier: MIT */
/* Parsed JSON. jansson does the work, and is loaded on first need. */
#pragma once

#include "cli/cli.h"

struct json_t;

/* Call it before the others. Returns 0, or CLI_FAILED after saying what is missing. */
int json_value_load(void);

struct json_fault {
	char text[160];
	bool is_encoding; /* the text is not UTF-8 */
};

/* Parses the value that `text` starts with, or gives NULL. `*used` is how far it read. */
struct json_t *json_value_parse(const char *text, size_t length, size_t *used,
                                struct json_fault *fault);
void json_value_free(struct json_t *value);

/* Each takes NULL, or a value of another type, and then returns NULL, NaN or false. */
const struct json_t *json_value_member(const struct json_t *object, const char *key);
const char *json_value_text(const struct json_t *value);
double json_value_number(const struct json_t *value);
bool json_value_is_true(const struct json_t *value);
bool json_value_is_null(const struct json_t *value);

static inline const char *json_text_at(const struct json_t *object, const char *key)
{
	return json_value_text(json_value_member(object, key));
}

static inline double json_number_at(const struct json_t *object, const char *key)
{
	return json_value_number(json_value_member(object, key));
}
