/* SPDX-License-Identifier: MIT */
/* Reading a file, and telling whose each record is. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/report/data.h"

#define SOURCES "`upmu stat -j`, `perf stat -j`, `upmu top -j` or `upmu sched --log`"

/* Several for each tool, so that damage to one key does not hide a line. */
static const char *const marks[] = {
	"{\"interval\" : ",
	"{\"time\" : ",
	"\"counter-value\"",
	"\"pcnt-running\"",
	", \"quality\" : ",
	", \"reason\" : ",
	/* As jq and Python write the lines of top and sched again. */
	",\"quality\":\"",
	", \"quality\": \"",
	",\"policy\":\"",
	", \"policy\": \"",
	NULL,
};

static bool has_key(const struct json_lines *lines, const char *key)
{
	return json_value_member(lines->record, key) != NULL;
}

static bool is_decision(const struct json_lines *lines)
{
	const char *policy = json_text_at(lines->record, "policy");

	return policy && (has_key(lines, "action") || has_key(lines, "reason")) &&
	       (!strcmp(policy, "budget") || !strcmp(policy, "protect") ||
	        !strcmp(policy, "spread"));
}

/* Most of the keys will do, so that a row with a damaged one is still known, and refused. */
static bool is_tops_row(const struct json_lines *lines)
{
	static const char keys[][9] = {"interval", "event", "value", "quality", "scope", "source"};
	size_t count = 0;

	for (size_t i = 0; i < UPMU_LENGTH(keys); i++)
		count += has_key(lines, keys[i]);
	return count >= 4;
}

static enum json_lines_status take_record(struct report_data *data, struct input *input,
                                          struct json_lines *lines)
{
	if (has_key(lines, "counter-value"))
		return take_counts_row(data, input, TOOL_STAT, lines);
	if (has_key(lines, "pcnt-running") && has_key(lines, "event"))
		return json_lines_reject(lines, "it has no \"counter-value\"");
	if (is_decision(lines))
		return take_sched_line(data, input, lines);
	if (is_tops_row(lines))
		return take_counts_row(data, input, TOOL_TOP, lines);
	/* A program's own JSON, or a line on which perf prints a second metric. */
	lines->foreign_lines++;
	return JSON_LINES_END;
}

static int read_records(struct report_data *data, struct input *input, struct json_lines *lines,
                        bool skips_damage)
{
	enum json_lines_status status;

	while ((status = json_lines_next(lines)) != JSON_LINES_END) {
		if (status == JSON_LINES_RECORD)
			status = take_record(data, input, lines);
		input->records += status == JSON_LINES_RECORD;
		input->damaged_lines += status == JSON_LINES_DAMAGED;
		if (status == JSON_LINES_UNREADABLE)
			return json_lines_fail(lines);
		if (status == JSON_LINES_DAMAGED && !skips_damage) {
			char fix[128];

			(void)snprintf(fix, sizeof fix, "%s, or pass --skip-damaged", lines->fix);
			lines->fix = fix;
			json_lines_fail(lines);
			lines->fix = NULL;
			return CLI_FAILED;
		}
		if (data->value_count > MOST_VALUES || data->name_count > MOST_NAMES)
			return cli_fail(
				"a report takes at most 100 million values, under 4 million "
				"names",
				"report on part of the run, or record with a longer -I",
				"stopped at line %" PRIu64 " of %s", lines->line, input->name);
	}
	if (!input->records && json_lines_blame_indenting(lines))
		return cli_fail(lines->why, lines->fix, "cannot read %s", input->name);
	if (!input->records)
		return cli_fail(lines->line ? "none of its lines is a whole JSON record of upmu's "
		                              "or perf's"
		                            : "it is empty",
		                "record with " SOURCES "; stat writes to standard error without -o",
		                "there is nothing to report in %s", input->name);
	return 0;
}

int read_run_file(struct report_data *data, const char *path, bool skips_damage)
{
	bool is_standard = strcmp(path, "-") == 0;
	struct json_lines lines = {
		.fd = is_standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC),
		.name = is_standard ? "standard input" : path,
		.marks = marks,
	};

	if (lines.fd < 0)
		return cli_fail(strerror(errno), "name a file from " SOURCES, "cannot open %s",
		                path);

	struct input *input = cli_zeroed(1, sizeof *input);
	*input = (struct input){.name = lines.name, .index = data->inputs.count};
	for (int tool = 0; tool < TOOL_COUNT; tool++)
		for (int timed = 0; timed < 2; timed++)
			input->clocks[tool][timed] =
				(struct clock){.input = input, .tool = tool, .is_timed = timed};
	LIST_ADD(data->inputs, input);

	int result = read_records(data, input, &lines, skips_damage);
	end_pauses(input);
	input->blank_lines = lines.blank_lines;
	input->foreign_lines = lines.foreign_lines;
	input->cut_line = lines.cut_line;
	json_lines_free(&lines);
	if (!is_standard)
		close(lines.fd);
	return result;
}

void put_skipped_lines(struct buffer *out, const struct input *input)
{
	const struct {
		uint64_t count;
		const char *kind;
	} kinds[] = {
		{input->blank_lines, "blank"},
		{input->foreign_lines, "of other output"},
		{input->repeated_rows, "repeated"},
		{input->damaged_lines, "damaged"},
		{input->cut_line != 0, "cut short at the end"},
	};
	const char *joint = ": ";
	uint64_t count = 0;

	for (size_t i = 0; i < UPMU_LENGTH(kinds); i++)
		count += kinds[i].count;
	if (count)
		buffer_format(out, "skipped %" PRIu64 " line%s", count, count == 1 ? "" : "s");
	for (size_t i = 0; i < UPMU_LENGTH(kinds); i++)
		if (kinds[i].count) {
			buffer_format(out, "%s%" PRIu64 " %s", joint, kinds[i].count,
			              kinds[i].kind);
			joint = ", ";
		}
}
