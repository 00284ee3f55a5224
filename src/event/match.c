/* SPDX-License-Identifier: MIT */
#include "event/match.h"

#include <fnmatch.h>
#include <string.h>

#include "base/text.h"

bool upmu_listing_matches(const char *pattern, const struct upmu_listing *listing)
{
	/* perf's names for two kinds. */
	if (pattern && (strcmp(pattern, "hw") == 0 || strcmp(pattern, "sw") == 0))
		return strcmp(listing->kind, *pattern == 'h' ? "hardware" : "software") == 0;
	if (!pattern || upmu_same_name(pattern, listing->kind))
		return true;
	if (upmu_is_glob(pattern))
		return fnmatch(pattern, listing->event, FNM_CASEFOLD) == 0 ||
		       (*listing->alias && fnmatch(pattern, listing->alias, FNM_CASEFOLD) == 0);
	return strcasestr(listing->event, pattern) || strcasestr(listing->alias, pattern);
}
