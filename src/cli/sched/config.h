/* SPDX-License-Identifier: MIT */
/* What the user asked of upmu sched. */
#pragma once

#include "cli/targets.h"

enum actuator {
	ACTUATOR_AUTO,
	ACTUATOR_FREEZE,
	ACTUATOR_STOP,
	ACTUATOR_RESCTRL,
};

struct rate {
	double per_second; /* 0 if none was given */
	bool is_in_bytes;
	bool is_in_msec;
};

struct sched_config {
	const char *policy;
	struct pid_list pids;
	struct name_list cgroups;
	const char *const *command; /* or NULL */
	struct name_list excluded;  /* process IDs and cgroups */
	struct name_list victims;   /* likewise */

	const char *event; /* NULL if none was named */
	const char *progress;
	struct rate limit;
	struct rate threshold;
	double slowdown;
	uint64_t period_ns;
	uint64_t max_pause_ns;
	uint64_t duration_ns; /* or 0 */
	enum actuator actuator;
	bool is_dry_run;
	const char *log_path;
	const char *state_folder;
	const char *root;
};

extern const struct option_spec sched_options[];

int sched_config_parse(struct sched_config *config, struct option_parser *parser);
void sched_config_free(struct sched_config *config);
