/* SPDX-License-Identifier: MIT */
/* Everything that a capture works out before it opens anything. */
#pragma once

#include <upmu/capture.h>

#include "event/sysfs.h"
#include "machine/pmus.h"
#include "os/tasks.h"
#include "trace/container/perf_layout.h"

/* The kernel's limit, whatever the tracers have. */
#define UPMU_MOST_FILTERS 8

enum upmu_tracer_kind {
	UPMU_TRACER_OFFLINE, /* or no such CPU */
	UPMU_TRACER_MISSING,
	UPMU_TRACER_ETM4,
	UPMU_TRACER_ETE,
};

struct upmu_tracer {
	enum upmu_tracer_kind kind;
	bool is_used;
	bool has_told_id;
	uint32_t parameters[UPMU_PERF_ETE_PARAMETERS]; /* as perf.data has them */
	int64_t timestamp_source;                      /* -1 if the kernel does not say */
	unsigned least_threshold;
	int comparator_pairs; /* -1 if the kernel does not say */
};

struct upmu_tracers {
	const struct upmu_pmu *pmu;
	struct upmu_tracer *items; /* by CPU number */
	size_t count;
	upmu_names sinks;
	bool is_at_el2; /* the kernel is */
};

struct upmu_feature {
	unsigned flag;
	uint32_t trcconfigr; /* 0 for context IDs, whose bits depend on the kernel */
	char term[20];
	char name[20];
};

#define UPMU_FEATURES 5
extern const struct upmu_feature upmu_features[UPMU_FEATURES];

struct upmu_capture_plan {
	struct upmu_arena arena;
	struct upmu_machine *machine;
	struct upmu_tracers tracers;
	enum upmu_target target;
	unsigned flags; /* with all that the event and the defaults imply */
	bool inherits;
	bool names_cpus;
	upmu_tids pids;
	const char *sink; /* or "" */
	uint64_t config[UPMU_CONFIG_WORDS];
	uint64_t plain_config[UPMU_CONFIG_WORDS]; /* the sink alone */
	const char *filters;                      /* in the kernel's syntax */
	int filter_fds[UPMU_MOST_FILTERS];
	size_t filter_fd_count;
	upmu_names remarks;
};

#define UPMU_REMARK(plan, ...)                                                                     \
	UPMU_PUSH(&(plan)->arena, (plan)->remarks, upmu_arena_printf(&(plan)->arena, __VA_ARGS__))

static inline bool upmu_plan_traces_cpus(const struct upmu_capture_plan *plan)
{
	return plan->target == UPMU_TARGET_CPUS || plan->target == UPMU_TARGET_MACHINE;
}

/* tracers.c. Reading fails if there is no PMU, and not if it has no tracer or no sink. */
int upmu_tracers_read(struct upmu_machine *machine, struct upmu_arena *arena,
                      struct upmu_tracers *tracers);
const char *upmu_tracer_name(struct upmu_arena *arena, const struct upmu_tracer *tracer);
/* `feature` is one of the first five UPMU_CAPTURE_* flags. */
bool upmu_tracer_has(const struct upmu_tracer *tracer, unsigned feature, bool is_at_el2);
/* The CPUs whose tracers pass `test`, as in "CPU 2" or "CPUs 0-1,3"; "" if none does. */
const char *upmu_tracers_name_cpus(struct upmu_arena *arena, const struct upmu_tracers *tracers,
                                   bool (*test)(const struct upmu_tracer *, const void *),
                                   const void *context);
const char *upmu_tracers_name_sinks(struct upmu_arena *arena, const struct upmu_tracers *tracers);

/* plan.c. Free the plan after a failure too. */
int upmu_capture_plan(struct upmu_capture_plan *plan, const struct upmu_capture_options *options);
void upmu_capture_plan_free(struct upmu_capture_plan *plan);

/* filters.c */
int upmu_plan_filters(struct upmu_capture_plan *plan, const char *text, const char *program);
