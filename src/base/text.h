/* SPDX-License-Identifier: MIT */
/* Numbers and names in text, whatever the locale. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool upmu_starts_with(const char *text, const char *prefix);
bool upmu_ends_with(const char *text, const char *suffix);
bool upmu_is_glob(const char *text);

/* Compares without regard to ASCII case. strcasecmp would follow the locale. */
bool upmu_same_name(const char *first, const char *second);

/* What follows `prefix` in `text`, without regard to ASCII case; or NULL. */
const char *upmu_after_name(const char *text, const char *prefix);

/*
 * Reads digits in `base` and moves `*text` past them. Base 0 is hexadecimal after "0x", and else
 * decimal. Gives -EINVAL without a digit, and -ERANGE past 64 bits.
 */
int upmu_scan_number(const char **text, unsigned base, uint64_t *number);

/* The same, for text that holds nothing else. */
int upmu_parse_number(const char *text, unsigned base, uint64_t *number);

/* A finite number with a decimal point. Gives -EINVAL or -ENOMEM. */
int upmu_parse_real(const char *text, double *number);

/* Finds what a misspelt name meant. Set `wanted`, offer candidates, then read `best`. */
struct upmu_nearest {
	const char *wanted;
	unsigned distance;
	char best[128]; /* "" if nothing came close */
};

void upmu_nearest_offer(struct upmu_nearest *nearest, const char *candidate);
