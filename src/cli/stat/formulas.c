/* SPDX-License-Identifier: MIT */
#include "cli/stat/formulas.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/stat/regions.h"

#define REGION_PREFIX "region:"

static struct upmu_metric_info info_of(const struct upmu_metric *metric)
{
	struct upmu_metric_info info = UPMU_INIT(upmu_metric_info);

	upmu_metric_info(metric, &info);
	return info;
}

static struct upmu_metric_input input_of(const struct upmu_metric *metric, size_t index)
{
	struct upmu_metric_input input = UPMU_INIT(upmu_metric_input);

	upmu_metric_input(metric, index, &input);
	return input;
}

int formula_add(struct stat_config *config, const char *definition)
{
	struct upmu_metric *metric;

	if (upmu_metric_open(&metric, definition))
		return cli_fail_library(definition);
	config->formulas =
		cli_grow(config->formulas, config->formula_count, sizeof(struct formula));
	config->formulas[config->formula_count++] = (struct formula){definition, metric};

	const char *name = info_of(metric).name;
	for (size_t i = 0; i + 1 < config->formula_count; i++)
		if (strcmp(info_of(config->formulas[i].metric).name, name) == 0)
			return cli_misuse("their rows could not be told apart",
			                  "rename one of them", "two metrics are called %s", name);
	return 0;
}

static bool is_regions_own(const char *event)
{
	return upmu_starts_with(event, REGION_PREFIX);
}

static int refuse_input(const struct formula *formula, const struct upmu_metric_input *input,
                        const char *why, const char *fix)
{
	char what[256];

	(void)snprintf(what, sizeof what, "cannot count %.64s, at column %d of the metric %.64s",
	               input->event, input->column, info_of(formula->metric).name);
	return cli_fail_in(
		&(struct upmu_error){.column = input->column, .what = what, .why = why, .fix = fix},
		formula->definition);
}

static int check_region_input(const struct stat_config *config, const struct formula *formula,
                              const struct upmu_metric_input *input)
{
	for (size_t i = 0; i < UPMU_REGION_FIRST_EVENT; i++)
		if (strcmp(region_values[i].event, input->event) == 0)
			return config->regions
			               ? 0
			               : refuse_input(formula, input, "only regions have it",
			                              "add --regions");
	return refuse_input(formula, input, "a region has no value of that name",
	                    "use region:calls, region:time, region:self-time or region:overhead");
}

/* The names that a list's rows will have, after its wildcards and labels. Gives a library error. */
static int add_names(struct name_list *names, const char *events, struct upmu_machine *machine)
{
	struct upmu_options options = {.size = sizeof options, .machine = machine};
	struct upmu_alternative best = UPMU_INIT(upmu_alternative);
	struct upmu_plan *plan = NULL;
	int result = upmu_plan_open(&plan, events, &options);

	for (size_t i = 0; result == 0 && i < upmu_plan_event_count(plan); i++) {
		result = upmu_plan_alternative(plan, i, 0, &best);
		if (result == 0)
			name_list_add(names, best.event, strlen(best.event));
	}
	upmu_plan_close(plan);
	return result;
}

/* Whether the part before one of its hyphens is an event. */
static bool looks_like_subtraction(const char *event, const struct name_list *names,
                                   struct upmu_machine *machine)
{
	struct name_list found = {0};
	char *left = cli_copy(event);
	bool is_event = false;

	for (char *hyphen; !is_event && (hyphen = strrchr(left, '-'));) {
		*hyphen = '\0';
		is_event = name_list_has(names, left) || add_names(&found, left, machine) == 0;
	}
	name_list_free(&found);
	free(left);
	return is_event;
}

static int refuse_unknown(const struct formula *formula, const struct upmu_metric_input *input,
                          const struct name_list *names, struct upmu_machine *machine)
{
	struct upmu_nearest nearest = {.wanted = input->event};
	struct buffer why = {0}, fix = {0};

	buffer_text(&why, upmu_last_error()->why);
	for (size_t i = 0; i < names->count; i++)
		upmu_nearest_offer(&nearest, names->names[i]);
	if (*nearest.best)
		buffer_format(&fix, "did you mean %s?", nearest.best);
	else
		buffer_text(&fix, upmu_last_error()->fix);
	if (looks_like_subtraction(input->event, names, machine))
		buffer_text(&fix, " (To subtract, put spaces around the '-'.)");

	int result = refuse_input(formula, input, buffer_string(&why), buffer_string(&fix));
	buffer_free(&why);
	buffer_free(&fix);
	return result;
}

static int add_input(struct stat_config *config, const struct formula *formula,
                     const struct upmu_metric_input *input, struct name_list *names,
                     struct upmu_machine *machine)
{
	size_t before = names->count;

	if (is_regions_own(input->event))
		return check_region_input(config, formula, input);
	if (name_list_has(names, input->event))
		return 0;
	if (add_names(names, input->event, machine))
		return refuse_unknown(formula, input, names, machine);
	if (names->count != before + 1 || !name_list_has(names, input->event))
		return refuse_input(formula, input, "it stands for other names than its own",
		                    "give it to -e, and use the names of its rows in the metric");
	buffer_text(&config->events, config->events.length ? "," : "");
	buffer_text(&config->events, input->event);
	buffer_string(&config->events);
	name_list_add(&config->implied_events, input->event, strlen(input->event));
	return 0;
}

int formulas_add_events(struct stat_config *config, struct upmu_machine *machine)
{
	struct name_list names = {0};
	int result = 0;

	if (config->formula_count && config->events.length &&
	    add_names(&names, config->events.data, machine))
		result = cli_fail_library(config->events.data);
	for (size_t i = 0; !result && i < config->formula_count; i++) {
		const struct formula *formula = &config->formulas[i];

		for (size_t j = 0; !result && j < info_of(formula->metric).input_count; j++) {
			struct upmu_metric_input input = input_of(formula->metric, j);

			result = add_input(config, formula, &input, &names, machine);
		}
	}
	for (size_t i = 0; !result && i < config->formula_count; i++) {
		const char *name = info_of(config->formulas[i].metric).name;

		if (name_list_has(&names, name))
			result = cli_misuse("their rows could not be told apart",
			                    "rename the metric",
			                    "a metric and an event are both called %s", name);
	}
	name_list_free(&names);
	return result;
}

static size_t find_event(const struct counts *counts, const char *name, const char *cgroup)
{
	for (size_t i = 0; i < counts->event_count; i++)
		if (strcmp(counts->events[i].info.event, name) == 0 &&
		    strcmp(counts->events[i].info.cgroup, cgroup) == 0)
			return i;
	return NO_EVENT;
}

static void bind(struct counts *counts, struct upmu_metric *metric, const char *cgroup)
{
	struct bound_formula formula = {metric, cgroup, info_of(metric).input_count, {0}};
	bool has_any = false;

	for (size_t i = 0; i < formula.input_count; i++) {
		const char *name = input_of(metric, i).event;

		if (is_regions_own(name) && !counts->of_regions)
			return;
		formula.events[i] = find_event(counts, name, cgroup);
		has_any |= formula.events[i] != NO_EVENT;
	}
	if (!has_any)
		return;
	counts->formulas = cli_grow(counts->formulas, counts->formula_count, sizeof formula);
	counts->formulas[counts->formula_count++] = formula;
}

static bool is_first_of_its_cgroup(const struct counts *counts, size_t event)
{
	for (size_t i = event; i--;)
		if (strcmp(counts->events[i].info.cgroup, counts->events[event].info.cgroup) == 0)
			return false;
	return true;
}

void formulas_bind(struct counts *counts)
{
	const struct stat_config *config = counts->config;

	counts->formula_count = 0;
	for (size_t i = 0; i < config->formula_count; i++)
		for (size_t event = 0; event < counts->event_count; event++)
			if (is_first_of_its_cgroup(counts, event))
				bind(counts, config->formulas[i].metric,
				     counts->events[event].info.cgroup);
}

static struct upmu_value absent(const char *event, const char *note)
{
	return (struct upmu_value){
		.size = sizeof(struct upmu_value),
		.value = NAN,
		.quality = UPMU_UNAVAILABLE,
		.flags = UPMU_VALUE_NOT_COUNTED,
		.event = event,
		.note = note,
	};
}

static struct upmu_value input_value(const struct counts *counts, const char *name, size_t event,
                                     size_t place)
{
	if (event == NO_EVENT)
		return absent(name, "it is not counted in this cgroup; fix: use --for-each-cgroup");

	const struct cell *cell = counts_cell(counts, place, event);
	const struct cell *first = counts_cell(counts, counts->places.sorted[0], event);
	if (first->part_count && first->is_unsplit) {
		/* The wall clock is the same in every place. */
		if (strcmp(counts->events[event].info.generic, "duration_time") != 0)
			return absent(name, "it cannot be split; fix: leave out -A and --per-*");
		cell = first;
	}
	if (!cell->part_count)
		return absent(name, "it is not counted here");

	struct upmu_value value = cell->value;
	if (!*value.note && !cell->is_unsplit)
		value.note = cell->remark;
	return value;
}

bool formula_value(const struct counts *counts, const struct bound_formula *formula, size_t place,
                   struct upmu_value *value)
{
	struct upmu_value inputs[UPMU_MAX_METRIC_INPUTS];
	bool is_present = false, is_idle = true;

	for (size_t i = 0; i < formula->input_count; i++) {
		size_t event = formula->events[i];

		inputs[i] = input_value(counts, input_of(formula->metric, i).event, event, place);
		if (event == NO_EVENT)
			continue;
		is_present |= counts_cell(counts, place, event)->part_count != 0;
		is_idle &= counts->events[event].is_tool_time || !(inputs[i].value > 0);
	}
	/* Of a whole machine's threads, those that did nothing have no rows. */
	if (!is_present || (is_idle && !counts->of_regions && counts_every_thread(counts->config)))
		return false;
	*value = (struct upmu_value)UPMU_INIT(upmu_value);
	if (upmu_metric_evaluate(formula->metric, inputs, formula->input_count, value)) {
		*value =
			absent(info_of(formula->metric).name, "there was no memory to work it out");
		value->unit = value->source = "";
	}
	return true;
}
