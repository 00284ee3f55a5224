/* SPDX-License-Identifier: MIT */
/* The destination, and the order of the rows. */
#include "cli/stat/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "cli/output/value.h"

#define MIN_UNIT_WIDTH 4
#define INTERVALS_PER_HEADING 25

struct ranked_thread {
	double value;
	size_t place;
};

static void put_start_time(struct buffer *out)
{
	time_t now = time(NULL);
	char text[32];

	if (ctime_r(&now, text))
		buffer_format(out, "# started on %s\n", text);
}

static int open_file(struct report *report)
{
	const struct stat_config *config = report->config;
	int mode = config->append ? O_APPEND : O_TRUNC;

	report->destination = config->output_path;
	report->fd =
		open(config->output_path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | mode, 0666);
	if (report->fd < 0)
		return cli_fail(strerror(errno), "give -o a file in a folder that you can write to",
		                "cannot open '%s' for the output", config->output_path);
	if (config->format == FORMAT_TABLE)
		put_start_time(&report->out);
	return 0;
}

static int adopt_descriptor(struct report *report)
{
	int flags = fcntl((int)report->config->output_fd, F_GETFL);

	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
		return cli_fail("it is not open for writing",
		                "redirect it in the shell, as in `--log-fd 3 3>counts`",
		                "cannot use descriptor %ld for --log-fd",
		                report->config->output_fd);
	report->fd = (int)report->config->output_fd;
	report->destination = "the descriptor of --log-fd";
	return 0;
}

int report_open(struct report *report, const struct counts *counts)
{
	const struct stat_config *config = counts->config;
	int result = 0;

	*report = (struct report){
		.config = config,
		.counts = counts,
		.fd = STDERR_FILENO,
		.destination = "standard error",
	};
	if (config->quiet)
		return 0;
	if (config->output_path && strcmp(config->output_path, "-") != 0)
		result = open_file(report);
	else if (config->output_fd >= 0)
		result = adopt_descriptor(report);
	if (!result && config->format != FORMAT_JSON)
		report->terminal = terminal_of(report->fd);
	return result;
}

int report_close(struct report *report)
{
	bool is_own_file = report->destination == report->config->output_path && report->fd >= 0;

	buffer_free(&report->out);
	footnotes_free(&report->footnotes);
	free(report->ranking);
	/* Network file systems report a full disk only now. */
	if (is_own_file && close(report->fd) != 0 && errno != EINTR)
		return fail_write(report->destination, errno);
	return 0;
}

void put_count(struct buffer *out, const struct upmu_value *value, unsigned decimals)
{
	if (value->quality != UPMU_UNAVAILABLE)
		put_value(out, value, decimals);
	else if (value->flags & UPMU_VALUE_NOT_COUNTED)
		buffer_text(out, "<not counted>");
	else
		buffer_text(out, "<not supported>");
}

const char *user_only_suffix(const struct upmu_value *value)
{
	if (!(value->flags & UPMU_VALUE_USER_ONLY))
		return "";
	return modifiers_of(value->event) ? "u" : ":u";
}

double percent_running(const struct upmu_value *value)
{
	if (value->running_ns >= value->enabled_ns)
		return 100;
	return 100 * (double)value->running_ns / (double)value->enabled_ns;
}

bool shows_cpu_count(enum stat_split split)
{
	return split != SPLIT_NONE && split != SPLIT_CPU && split != SPLIT_THREAD;
}

static void put_row(struct report *report, size_t place, size_t event)
{
	static void (*const formats[])(struct report *, const struct row *) = {
		[FORMAT_TABLE] = put_table_row,
		[FORMAT_CSV] = put_csv_row,
		[FORMAT_JSON] = put_json_row,
	};
	const struct counts *counts = report->counts;
	const struct cell *cell = counts_cell(counts, place, event);

	if (cell->part_count)
		formats[report->config->format](report,
		                                &(struct row){
							.place = &counts->places.all[place],
							.event = &counts->events[event],
							.cell = cell,
							.metric = metric_of(counts, place, event),
						});
}

static int busiest_first(const void *first, const void *second)
{
	const struct ranked_thread *a = first;
	const struct ranked_thread *b = second;

	if (a->value != b->value)
		return a->value > b->value ? -1 : 1;
	return a->place < b->place ? -1 : 1;
}

static void put_thread_rows(struct report *report, size_t event)
{
	const struct counts *counts = report->counts;
	bool hides_idle = counts_every_thread(report->config);
	size_t count = 0;

	if (report->ranking_capacity < counts->places.count) {
		report->ranking_capacity = counts->places.count;
		report->ranking = cli_resize(report->ranking, report->ranking_capacity,
		                             sizeof(struct ranked_thread));
	}
	for (size_t place = 0; place < counts->places.count; place++) {
		const struct cell *cell = counts_cell(counts, place, event);

		if (cell->part_count)
			report->ranking[count++] = (struct ranked_thread){
				has_value(cell) ? cell->value.value : -1, place};
	}
	if (count)
		qsort(report->ranking, count, sizeof(struct ranked_thread), busiest_first);

	/* Of a whole machine's threads perf leaves out those at zero. One row shows a refusal. */
	for (size_t i = 0; i < count; i++) {
		double value = report->ranking[i].value;

		if (!hides_idle || value > 0 || (value < 0 && i == 0))
			put_row(report, report->ranking[i].place, event);
	}
}

static void put_rows(struct report *report)
{
	const struct counts *counts = report->counts;
	const struct places *places = &counts->places;

	if (!report->unit_width) {
		report->unit_width = MIN_UNIT_WIDTH;
		for (size_t i = 0; i < counts->event_count; i++)
			if (strlen(counts->events[i].info.unit) > report->unit_width)
				report->unit_width = strlen(counts->events[i].info.unit);
	}

	if (shows_cpu_count(places->split)) {
		for (size_t i = 0; i < places->count; i++)
			for (size_t event = 0; event < counts->event_count; event++)
				put_row(report, places->sorted[i], event);
		return;
	}
	for (size_t event = 0; event < counts->event_count; event++) {
		if (places->split == SPLIT_THREAD)
			put_thread_rows(report, event);
		else
			for (size_t i = 0; i < places->count; i++)
				put_row(report, places->sorted[i], event);
	}
}

static int flush(struct report *report)
{
	return buffer_write(&report->out, report->fd, report->destination);
}

int report_interval(struct report *report, uint64_t end_ns)
{
	const struct stat_config *config = report->config;

	if (config->quiet)
		return 0;
	if (config->clear_screen)
		buffer_text(&report->out, "\033[H\033[2J");
	if (config->format == FORMAT_TABLE &&
	    (config->clear_screen || report->intervals_printed % INTERVALS_PER_HEADING == 0))
		put_table_interval_heading(report);
	report->intervals_printed++;
	report->interval_end_ns = end_ns;
	put_rows(report);
	return flush(report);
}

int report_after_intervals(struct report *report)
{
	if (report->config->quiet)
		return 0;
	report_put_reasons(report);
	return flush(report);
}

int report_totals(struct report *report, const struct run_times *times)
{
	bool is_table = report->config->format == FORMAT_TABLE;

	if (report->config->quiet)
		return 0;
	report_clear_progress(report);
	report->shows_spread = times->runs != NULL;
	if (is_table)
		put_table_heading(report, times);
	put_rows(report);
	if (is_table)
		put_table_times(report, times);
	report_put_reasons(report);
	return flush(report);
}
