/* SPDX-License-Identifier: MIT */
#include "set/probe.h"

#include <string.h>

#include "event/plan.h"

static const char *keep(struct upmu_arena *arena, const char *text)
{
	return *text ? upmu_arena_copy(arena, text, strlen(text)) : "";
}

int upmu_probe(const char *event, const struct upmu_options *options, struct upmu_arena *arena,
               struct upmu_probe *probe)
{
	struct upmu_event_info info = UPMU_INIT(upmu_event_info);
	struct upmu_set *set;
	int result = upmu_open(&set, event, options);

	if (result < 0) {
		const struct upmu_error *error = upmu_last_error();

		*probe = (struct upmu_probe){
			.quality = UPMU_UNAVAILABLE,
			.unit = "",
			.source = "",
			.refusal = {keep(arena, error->why), keep(arena, error->fix)},
		};
		probe->note = upmu_refusal_note(arena, probe->refusal);
	} else {
		upmu_event_info(set, 0, &info);
		*probe = (struct upmu_probe){
			.is_usable = info.quality != UPMU_UNAVAILABLE,
			.flags = info.flags,
			.quality = info.quality,
			.scope = info.scope,
			.unit = keep(arena, info.unit),
			.source = keep(arena, info.source),
			.note = keep(arena, info.note),
			.refusal = {keep(arena, info.why), keep(arena, info.fix)},
		};
		upmu_close(set);
	}
	return result == -ENOMEM || arena->failed ? UPMU_FAIL_MEMORY() : 0;
}
