/* SPDX-License-Identifier: MIT */
/* The rows of upmu stat, perf stat and upmu top. */
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/report/data.h"

#define MOST_SECONDS 1e10
#define MOST_VALUE 1e30
#define IDLE_NOTE "idle time is left out"

struct parsed_row {
	const char *event;
	const char *unit;
	const char *group; /* a region or one of stat's cgroups; these three are "" if absent */
	const char *place;
	const char *task;
	double value;
	double running_ns;
	unsigned flaws;
	char texts[4][MOST_NAME_BYTES + 1];
};

/* Where the rows of one name go, and the last of them. */
struct row_route {
	struct measure *measure;
	struct track *part;
	struct track *sum;
	size_t tick_count;
	double running_ns;
	double value;
};

bool take_time(struct json_lines *lines, const char *key, double *time)
{
	*time = json_number_at(lines->record, key);
	if (*time >= 0 && *time <= MOST_SECONDS)
		return true;
	json_lines_reject(lines, "its \"%s\" is not a number of seconds from 0 to %g", key,
	                  MOST_SECONDS);
	return false;
}

static const char *text_or_empty(const struct json_t *record, const char *key)
{
	const char *text = json_text_at(record, key);

	return text ? text : "";
}

static const char *parse_perf_value(const struct json_t *record, struct parsed_row *row)
{
	const char *text = json_text_at(record, "counter-value");

	row->value = json_number_at(record, "counter-value");
	row->flaws = json_number_at(record, "pcnt-running") < 100 ? FLAW_SCALED : 0;
	if (!isnan(row->value) || (text && upmu_starts_with(text, "<not ")) ||
	    (text && upmu_parse_real(text, &row->value) == 0))
		return NULL;
	return "its \"counter-value\" is not a number";
}

/* These give what is wrong, or NULL. */
static const char *parse_value(const struct json_t *record, struct parsed_row *row)
{
	const struct json_t *value = json_value_member(record, "value");
	const struct json_t *quality = json_value_member(record, "quality");
	int flaws = flaws_of_quality(json_value_text(quality));

	if (!value && !quality)
		return parse_perf_value(record, row);
	if (flaws < 0)
		return "its \"quality\" is none that this version of upmu knows";
	row->flaws = (unsigned)flaws;
	row->value = json_value_number(value);
	if (isnan(row->value) && !json_value_is_null(value))
		return "its \"value\" is neither a number nor null";
	return NULL;
}

#define FORMAT_TEXT(row, index, ...)                                                               \
	(snprintf((row)->texts[index], sizeof(row)->texts[index], __VA_ARGS__), (row)->texts[index])

static void parse_stat_names(const struct json_t *record, struct parsed_row *row)
{
	static const char places[][8] = {"cpu", "core",   "cache", "cluster",
	                                 "die", "socket", "node"};
	const char *region = text_or_empty(record, "region");
	const char *cgroup = text_or_empty(record, "cgroup");
	const char *key = strrchr(row->event, '.');

	row->group = !*region   ? cgroup
	             : !*cgroup ? region
	                        : FORMAT_TEXT(row, 0, "%s %s", region, cgroup);
	row->task = text_or_empty(record, "thread");
	for (size_t i = 0; i < UPMU_LENGTH(places) && !*row->place; i++)
		row->place = text_or_empty(record, places[i]);
	if (*row->place >= '0' && *row->place <= '9')
		row->place = FORMAT_TEXT(row, 1, "CPU%s", row->place);
	if (key && json_value_member(record, "key")) {
		/* The keys of app:NAME.* are the consumers of one measure. */
		row->task = FORMAT_TEXT(row, 2, "key %s%s%s", key + 1, *row->task ? " of " : "",
		                        row->task);
		row->event = FORMAT_TEXT(row, 3, "%.*s.*", (int)(key - row->event), row->event);
	}
}

static void parse_top_names(const struct json_t *record, struct parsed_row *row)
{
	const char *comm = json_text_at(record, "comm");
	const char *cgroup = text_or_empty(record, "cgroup");
	const char *name = text_or_empty(record, "name");
	double id = json_number_at(record, json_value_member(record, "tid") ? "tid" : "pid");

	if (comm)
		row->task = isnan(id) ? comm : FORMAT_TEXT(row, 0, "%.1000s (%.0f)", comm, id);
	else if (*name && !strstr(cgroup, name))
		row->task = FORMAT_TEXT(row, 0, "%s (%s)", name, cgroup);
	else
		row->task = cgroup;
}

static const char *parse_row(const struct json_t *record, enum tool tool, struct parsed_row *row)
{
	const char *fault = parse_value(record, row);

	row->event = json_text_at(record, "event");
	row->unit = text_or_empty(record, "unit");
	row->group = row->place = row->task = "";
	row->running_ns = json_number_at(record, "event-runtime");
	if (fault || !row->event)
		return fault ? fault : "it names no \"event\"";
	if (row->value > MOST_VALUE || row->value < -MOST_VALUE)
		return "its value is past the limit of 1e30";
	if (isnan(row->value))
		row->flaws = 0;
	if (tool == TOOL_TOP)
		parse_top_names(record, row);
	else
		parse_stat_names(record, row);
	return NULL;
}

static const char *join_names(struct buffer *label, const struct parsed_row *row)
{
	const char *names[] = {row->group, row->task, row->place};

	label->length = 0;
	for (size_t i = 0; i < UPMU_LENGTH(names); i++) {
		buffer_text(label, label->length && *names[i] ? ", " : "");
		buffer_text(label, names[i]);
	}
	return buffer_string(label);
}

/* Places and tasks add up to their group, or else to the whole. Groups may overlap, so do not. */
static void plan_route(struct report_data *data, struct row_route *route,
                       const struct parsed_row *row)
{
	struct measure *measure = route->measure;
	bool is_split = *row->place || *row->task;
	enum track_kind kind = TRACK_TASK;

	if (*row->place && !*row->task)
		kind = TRACK_PLACE;
	else if (*row->group || measure->is_level)
		kind = TRACK_GROUP;
	if (is_split)
		route->part = track_named(data, measure, kind, join_names(&data->label, row));
	if (!is_split || !measure->is_level)
		route->sum = track_named(data, measure, *row->group ? TRACK_GROUP : TRACK_WHOLE,
		                         row->group);
}

static void describe(struct report_data *data, struct measure *measure, const struct json_t *record)
{
	bool is_upmus = json_value_member(record, "quality") != NULL;

	if (!*measure->source)
		measure->source = is_upmus ? report_data_text(data, json_text_at(record, "source"))
		                           : "perf stat";
	if (!*measure->scope)
		measure->scope = report_data_text(data, json_text_at(record, "scope"));
	measure_add_note(data, measure, json_text_at(record, "note"));
	if (!is_upmus && text_or_empty(record, "counter-value")[0] == '<')
		measure_add_note(data, measure, json_text_at(record, "counter-value"));
}

/* Without -I, a name that comes again begins the next run, unless it is `-e cs,cs`. */
static void follow_runs(struct clock *clock, const struct row_route *route,
                        const struct parsed_row *row)
{
	bool is_again = route->tick_count == clock->ticks.count;
	bool is_twin = row->running_ns > 0 && row->running_ns == route->running_ns &&
	               row->value == route->value;

	if (!clock->run_count || (is_again && !is_twin && !isnan(row->value))) {
		clock_begin_run(clock);
		clock_tick_at(clock, 0);
	}
}

static bool follow_intervals(struct clock *clock, struct json_lines *lines,
                             const struct parsed_row *row)
{
	double time, duration = json_number_at(lines->record, "duration");

	if (!take_time(lines, "interval", &time))
		return false;
	if (!clock->run_count || time < clock->last_time)
		clock_begin_run(clock);

	struct tick *tick = clock_tick_at(clock, time);
	if (row->running_ns > tick->running_ns)
		tick->running_ns = row->running_ns;
	if (!tick->is_exact && duration > 0) {
		tick->is_exact = true;
		if (tick->end - duration > tick->start + 1e-6)
			tick->start = tick->end - duration;
	}
	return true;
}

static void keep_spread(const struct row_route *route, const struct json_t *record)
{
	struct track *track = route->part ? route->part : route->sum;
	double spread = json_number_at(record, "variance");

	if (spread >= 0) {
		track->spread = spread;
		track->stated_runs = json_number_at(record, "runs");
	}
}

/* What markers cost comes with the last interval, and is no count of it. */
static bool is_of_an_interval(const struct json_t *record)
{
	const char *event = text_or_empty(record, "event");

	return json_value_member(record, "interval") &&
	       !(upmu_starts_with(event, "region:") && upmu_ends_with(event, "-cost"));
}

enum json_lines_status take_counts_row(struct report_data *data, struct input *input,
                                       enum tool tool, struct json_lines *lines)
{
	const struct json_t *record = lines->record;
	struct clock *clock = &input->clocks[tool][is_of_an_interval(record)];
	struct parsed_row row;
	const char *fault = parse_row(record, tool, &row);

	if (fault)
		return json_lines_reject(lines, "%s", fault);
	if (clock->is_timed && !follow_intervals(clock, lines, &row))
		return JSON_LINES_DAMAGED;
	if (tool == TOOL_TOP && strcmp(text_or_empty(record, "kind"), "idle") == 0 &&
	    strstr(row.event, "-clock")) {
		/* With it, the sum would be the number of CPUs, whatever they did. */
		struct measure *measure = measure_named(data, clock, row.event, row.unit);

		measure_add_note(data, measure, IDLE_NOTE);
		track_add(data, clock, track_named(data, measure, TRACK_WHOLE, ""),
		          isnan(row.value) ? NAN : 0, 0);
		return JSON_LINES_RECORD;
	}

	struct row_route *route = report_data_named(
		data, 'r', clock, sizeof *route,
		(const char *[]){row.event, row.unit, row.group, row.place, row.task, NULL});
	if (!clock->is_timed)
		follow_runs(clock, route, &row);
	/* In top's rows, two tasks can have one name: a reused ID, or removed cgroups. */
	if (route->tick_count == clock->ticks.count && tool == TOOL_STAT) {
		input->repeated_rows += !isnan(row.value);
		return JSON_LINES_RECORD;
	}
	if (!route->measure) {
		route->measure = measure_named(data, clock, row.event, row.unit);
		route->measure->is_level = json_value_is_true(json_value_member(record, "formula"));
		plan_route(data, route, &row);
	}
	route->tick_count = clock->ticks.count;
	route->running_ns = row.running_ns;
	route->value = row.value;
	describe(data, route->measure, record);
	keep_spread(route, record);
	if (route->part)
		track_add(data, clock, route->part, row.value, row.flaws);
	if (route->sum)
		track_add(data, clock, route->sum, row.value, row.flaws);
	return JSON_LINES_RECORD;
}
