/* SPDX-License-Identifier: MIT */
/* The names of a program's own events: app:NAME, app:NAME.KEY and app:NAME.* */
#pragma once

#include <string.h>

/* A counter's config[0]. One key is in config[1]. */
enum upmu_app_selection {
	UPMU_APP_TOTAL,
	UPMU_APP_ONE_KEY,
	UPMU_APP_EACH_KEY,
};

#define UPMU_APP_NAME_HELP "a name has 1 to 63 ASCII letters, digits, '_' and '-'"

static inline size_t upmu_app_name_span(const char *text)
{
	const char *end = text;

	/* It runs before main, where strspn and its argument would each be a page fault. */
	while ((*end >= 'a' && *end <= 'z') || (*end >= 'A' && *end <= 'Z') ||
	       (*end >= '0' && *end <= '9') || *end == '_' || *end == '-')
		end++;
	return (size_t)(end - text);
}
