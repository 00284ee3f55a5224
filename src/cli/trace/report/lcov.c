/* SPDX-License-Identifier: MIT */
/* Line and function coverage, as the tracefile that geninfo(1) describes. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/trace/report/output.h"
#include "cli/trace/report/runs.h"

struct source {
	const char *path;
	bool is_readable;
	struct map lines;
	struct map functions;
};

/* A line, or with `name` a function. */
struct entry {
	const char *name;
	unsigned line;
	uint64_t count;
};

struct coverage {
	struct map sources;
	/* Of the file being read. */
	const struct file *file;
	struct runs runs;
	struct map shares; /* what each copy of a function has added to each of its lines */
};

static struct source *source_of(struct coverage *coverage, const char *path)
{
	struct source *source =
		map_get(&coverage->sources, MAP_KEY(map_hash_text(path), 0, 0), sizeof *source);

	source->path = path;
	return source;
}

/* In one copy of a function a line counts as its busiest instruction, and the copies add up. */
static void add_line(struct coverage *coverage, const struct upmu_source_frame *frame,
                     uint64_t runs)
{
	if (!frame->line || !*frame->file)
		return;
	struct source *source = source_of(coverage, frame->file);
	struct entry *line = map_get(&source->lines, MAP_KEY(frame->line, 0, 0), sizeof *line);

	line->line = frame->line;
	if (!runs)
		return;
	uint64_t *share = map_get(&coverage->shares, MAP_KEY(line, frame->copy, 0), sizeof *share);

	if (runs > *share) {
		line->count += runs - *share;
		*share = runs;
	}
}

static void add_function(struct coverage *coverage, const struct upmu_source_span *span)
{
	const struct upmu_source_frame *frame = span->frames[0];
	struct upmu_function found = UPMU_INIT(upmu_function);

	if (!*frame->file || !(frame->function_line || frame->line) ||
	    upmu_symbols_from(coverage->file->symbols, span->address, &found) ||
	    found.address != span->address || strpbrk(found.name, ",\r\n"))
		return;
	const struct function *ran = function_that_ran(coverage->file, span->address);
	struct entry *function =
		map_get(&source_of(coverage, frame->file)->functions,
	                MAP_KEY(map_hash_text(found.name), 0, 0), sizeof *function);

	function->name = found.name;
	function->line = frame->function_line ? frame->function_line : frame->line;
	/* One that was already running when tracing began is still covered. */
	if (ran)
		function->count += calls_of(ran) ? calls_of(ran) : 1;
}

static int add_span(const struct upmu_source_span *span, void *context)
{
	struct coverage *coverage = context;
	uint64_t runs = runs_most(&coverage->runs, span->address, span->end);
	size_t last = span->frame_count - 1;

	add_function(coverage, span);
	add_line(coverage, span->frames[last], runs);
	/* An inlined call counts as its first instruction, and not as the loops within it. */
	for (size_t i = 0; i < last; i++) {
		uint64_t entry = span->frames[i + 1]->entry;
		uint64_t calls = runs ? runs_most(&coverage->runs, entry, entry + 1) : 0;

		add_line(coverage, span->frames[i], calls ? calls : runs > 0);
	}
	return 0;
}

static int add_file(struct coverage *coverage, const struct file *file)
{
	int result = 0;

	coverage->file = file;
	coverage->runs = runs_of(file);
	if (coverage->runs.count)
		result = upmu_symbols_lines(file->symbols, add_span, coverage);
	runs_free(&coverage->runs);
	map_free(&coverage->shares);
	return result;
}

static int compare_entries(const void *first, const void *second)
{
	const struct entry *a = first;
	const struct entry *b = second;

	return a->line != b->line || !a->name ? UPMU_COMPARE(a->line, b->line)
	                                      : strcmp(a->name, b->name);
}

static int compare_sources(const void *first, const void *second)
{
	return strcmp(((const struct source *)first)->path, ((const struct source *)second)->path);
}

static void put_source(struct buffer *out, struct source *source)
{
	size_t hit = 0;

	map_sort(&source->functions, compare_entries);
	map_sort(&source->lines, compare_entries);
	buffer_format(out, "TN:\nSF:%s\n", source->path);
	for (size_t i = 0; i < source->functions.count; i++) {
		const struct entry *function = source->functions.values[i];

		buffer_format(out, "FN:%u,%s\nFNDA:%" PRIu64 ",%s\n", function->line,
		              function->name, function->count, function->name);
		hit += function->count > 0;
	}
	buffer_format(out, "FNF:%zu\nFNH:%zu\n", source->functions.count, hit);
	hit = 0;
	for (size_t i = 0; i < source->lines.count; i++) {
		const struct entry *line = source->lines.values[i];

		buffer_format(out, "DA:%u,%" PRIu64 "\n", line->line, line->count);
		hit += line->count > 0;
	}
	buffer_format(out, "LF:%zu\nLH:%zu\nend_of_record\n", source->lines.count, hit);
}

/* genhtml stops at a source that it cannot read. If none can be, they are on another machine. */
static int put_sources(struct map *sources, struct output *output)
{
	const char *example = NULL;
	size_t absent = 0;

	map_sort(sources, compare_sources);
	for (size_t i = 0; i < sources->count; i++) {
		struct source *source = sources->values[i];

		source->is_readable = !access(source->path, R_OK);
		if (!source->is_readable && !absent++)
			example = source->path;
	}
	if (absent == sources->count)
		warn_that("no source file can be read here, so run genhtml where %s can", example);
	else if (absent)
		warn_that("left out %zu of %zu source files, which cannot be read, such as %s",
		          absent, sources->count, example);
	for (size_t i = 0; i < sources->count; i++) {
		struct source *source = sources->values[i];

		if (strpbrk(source->path, "\r\n"))
			warn_that("left out %s, since lcov cannot take a line break in a name",
			          source->path);
		else if (source->is_readable || absent == sources->count)
			put_source(&output->text, source);
		if (output_drain(output))
			return CLI_FAILED;
	}
	return 0;
}

int write_lcov(struct profile *profile, struct output *output)
{
	struct coverage coverage = {0};
	int result = 0;

	for (size_t i = 0; !result && i < profile->files.count; i++) {
		const struct file *file = profile->files.values[i];

		if (!file->symbols || (profile->binary && file != profile->binary))
			continue;
		int error = add_file(&coverage, file);

		if (error == -ENODATA && !profile->binary)
			warn_of_library_error();
		else if (error)
			result = cli_fail_library(NULL);
	}
	if (!result && !coverage.sources.count)
		result = cli_fail(
			"none of the files that ran has source lines",
			"build the program with -g, or name a copy that has them with --binary",
			"there is no coverage to write");
	if (!result)
		result = put_sources(&coverage.sources, output);
	for (size_t i = 0; i < coverage.sources.count; i++) {
		struct source *source = coverage.sources.values[i];

		map_free(&source->lines);
		map_free(&source->functions);
	}
	map_free(&coverage.sources);
	return result;
}
