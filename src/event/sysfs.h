/* SPDX-License-Identifier: MIT */
/* What a PMU's folder says about its fields and its named events. */
#pragma once

#include "event/plan.h"
#include "os/files.h"

/* Which bits of which config word hold a field. Its value fills them from the lowest up. */
struct upmu_field {
	unsigned word;
	uint64_t mask;
};

/* Gives -ENOENT if the PMU has no such field, and -EINVAL if its format cannot be understood. */
int upmu_field_read(const struct upmu_pmu *pmu, const char *name, struct upmu_field *field);

/* Gives -ERANGE if the value does not fit. */
int upmu_field_store(struct upmu_field field, uint64_t value, uint64_t config[UPMU_CONFIG_WORDS]);

struct upmu_named_event {
	const char *name; /* in the file's own case */
	const char *terms;
	const char *unit;
	double scale;
	bool per_socket;
	bool is_level;
};

/* Gives -ENOENT if the PMU has no such event, and -EINVAL if its scale is no number. */
int upmu_named_event_read(const struct upmu_pmu *pmu, const char *name, struct upmu_arena *arena,
                          struct upmu_named_event *event);

/* The PMU's named events. Fails only for want of memory or descriptors. */
int upmu_named_events_list(const struct upmu_pmu *pmu, struct upmu_arena *arena, upmu_names *names);
