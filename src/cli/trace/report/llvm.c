/* SPDX-License-Identifier: MIT */
/* LLVM's sample profile, in the text form that clang -fprofile-sample-use reads. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/trace/report/output.h"
#include "cli/trace/report/runs.h"

/* Within a function: the line, counted from its declaration, and which block of that line. */
struct spot {
	unsigned offset;
	unsigned discriminator;
};

/* A function, or the copy of one that is inlined at a spot. */
struct body {
	struct spot spot;
	const char *name;
	uint64_t calls;
	uint64_t total;
	struct map lines;
	struct map inlined;
};

struct line {
	struct spot spot;
	uint64_t count;
	struct map targets;
};

struct target {
	const char *name;
	uint64_t count;
};

struct builder {
	struct file *file;
	struct runs runs;
	struct body top;   /* holds the functions */
	size_t undeclared; /* spans that ran, but whose function's line is unknown */
};

/* clang packs numbers into a discriminator: one bit for 0, and else seven or fourteen. */
static unsigned unpack(unsigned *packed)
{
	unsigned bits = *packed;
	bool is_long = bits & 0x40;

	*packed >>= bits & 1 ? 1 : is_long ? 14 : 7;
	return bits & 1 ? 0 : (bits >> 1 & 0x1f) | (is_long ? bits >> 2 & 0xfe0 : 0);
}

/*
 * `copies` gets how many times the optimiser unrolled or vectorised the code. Other compilers'
 * discriminators mean nothing to clang.
 */
static struct spot spot_of(const struct upmu_source_span *span, size_t index, unsigned *copies)
{
	const struct upmu_source_frame *frame = span->frames[index];
	unsigned packed = strstr(span->compiler, "clang") ? frame->discriminator : 0;
	struct spot spot = {(frame->line - frame->function_line) & 0xffff, unpack(&packed)};

	*copies = unpack(&packed);
	*copies += !*copies;
	return spot;
}

static struct body *body_in(struct body *outer, struct spot spot, const char *name)
{
	struct map_key key = MAP_KEY(spot.offset, spot.discriminator, map_hash_text(name));
	struct body *body = map_get(&outer->inlined, key, sizeof *body);

	body->spot = spot;
	body->name = name;
	return body;
}

/* The format parts its fields with spaces and colons, and knows an inlined call by no digit. */
static bool is_writable(const char *name)
{
	for (const char *at = name; *at; at++)
		if ((unsigned char)*at <= ' ' || *at == ':')
			return false;
	return *name && !strchr("0123456789#![", *name);
}

static int compare_calls(const void *first, const void *second)
{
	return UPMU_COMPARE(((const struct call *)first)->address,
	                    ((const struct call *)second)->address);
}

static void add_targets(struct line *line, const struct map *calls, uint64_t address, uint64_t end)
{
	size_t first = 0;

	for (size_t high = calls->count; first < high;) {
		size_t middle = first + (high - first) / 2;

		if (((const struct call *)calls->values[middle])->address < address)
			first = middle + 1;
		else
			high = middle;
	}
	for (size_t i = first; i < calls->count; i++) {
		const struct call *call = calls->values[i];
		const char *name = call->target->name;

		if (call->address >= end)
			break;
		if (!is_writable(name))
			continue;
		struct target *target =
			map_get(&line->targets, MAP_KEY(map_hash_text(name), 0, 0), sizeof *target);

		*target = (struct target){name, target->count + call->count};
	}
}

static int add_span(const struct upmu_source_span *span, void *context)
{
	struct builder *builder = context;
	const struct function *function = function_that_ran(builder->file, span->address);
	struct body *body = &builder->top;
	struct spot spot = {0};
	unsigned copies = 1;

	if (!function)
		return 0;
	if (span->address == function->address && span->address == span->frames[0]->entry &&
	    is_writable(span->frames[0]->function))
		body_in(body, spot, span->frames[0]->function)->calls += calls_of(function);
	for (size_t i = 0; i < span->frame_count; i++) {
		const struct upmu_source_frame *frame = span->frames[i];

		builder->undeclared += *frame->function && !frame->function_line;
		if (!frame->line || !frame->function_line || !is_writable(frame->function))
			return 0;
		body = body_in(body, spot, frame->function);
		spot = spot_of(span, i, &copies);
	}
	struct line *line =
		map_get(&body->lines, MAP_KEY(spot.offset, spot.discriminator, 0), sizeof *line);
	uint64_t count = copies * runs_most(&builder->runs, span->address, span->end);

	line->spot = spot;
	line->count = count > line->count ? count : line->count;
	add_targets(line, &builder->file->calls, span->address, span->end);
	return 0;
}

/* Lines and bodies both begin with their spot. */
static int compare_spots(const void *first, const void *second)
{
	const struct spot *a = first;
	const struct spot *b = second;

	return a->offset != b->offset ? UPMU_COMPARE(a->offset, b->offset)
	                              : UPMU_COMPARE(a->discriminator, b->discriminator);
}

static int compare_bodies(const void *first, const void *second)
{
	const struct body *a = first;
	const struct body *b = second;
	int order = compare_spots(a, b);

	order = order ? order : UPMU_COMPARE(b->total, a->total);
	return order ? order : strcmp(a->name, b->name);
}

static void put_spot(struct buffer *out, struct spot spot, size_t depth)
{
	buffer_spaces(out, depth);
	buffer_unsigned(out, spot.offset);
	if (spot.discriminator)
		buffer_format(out, ".%u", spot.discriminator);
	buffer_text(out, ": ");
}

static void put_line(struct buffer *out, const struct line *line, size_t depth)
{
	put_spot(out, line->spot, depth);
	buffer_unsigned(out, line->count);
	for (size_t i = 0; i < line->targets.count; i++) {
		const struct target *target = line->targets.values[i];

		/* A stub of the PLT stands for its function. */
		buffer_format(out, " %.*s:%" PRIu64, (int)strcspn(target->name, "@"), target->name,
		              target->count);
	}
	buffer_char(out, '\n');
}

/* NOLINTBEGIN(misc-no-recursion): the library bounds the depth of inlining. */

static uint64_t add_up(struct body *body)
{
	for (size_t i = 0; i < body->lines.count; i++)
		body->total += ((const struct line *)body->lines.values[i])->count;
	for (size_t i = 0; i < body->inlined.count; i++)
		body->total += add_up(body->inlined.values[i]);
	map_sort(&body->lines, compare_spots);
	map_sort(&body->inlined, compare_bodies);
	return body->total;
}

static void put_contents(struct buffer *out, const struct body *body, size_t depth)
{
	for (size_t i = 0; i < body->lines.count; i++)
		put_line(out, body->lines.values[i], depth);
	for (size_t i = 0; i < body->inlined.count; i++) {
		const struct body *inner = body->inlined.values[i];

		if (depth)
			put_spot(out, inner->spot, depth);
		buffer_format(out, "%s:%" PRIu64, inner->name, inner->total);
		if (!depth)
			buffer_format(out, ":%" PRIu64, inner->calls);
		buffer_char(out, '\n');
		put_contents(out, inner, depth + 1);
	}
}

static void free_body(struct body *body)
{
	for (size_t i = 0; i < body->lines.count; i++)
		map_free(&((struct line *)body->lines.values[i])->targets);
	for (size_t i = 0; i < body->inlined.count; i++)
		free_body(body->inlined.values[i]);
	map_free(&body->lines);
	map_free(&body->inlined);
}

/* NOLINTEND(misc-no-recursion) */

int write_llvm(struct profile *profile, struct output *output)
{
	static const char fix[] =
		"build it with -g, or with -gline-tables-only -fdebug-info-for-profiling";
	struct builder builder = {.file = profile->binary, .runs = runs_of(profile->binary)};
	int result = 0;

	map_sort(&builder.file->calls, compare_calls);
	if (upmu_symbols_lines(builder.file->symbols, add_span, &builder))
		result = cli_fail_library(NULL);
	else if (!add_up(&builder.top))
		result = cli_fail("its debug information does not say where the functions that ran "
		                  "are declared",
		                  fix, "cannot make a profile of %s", builder.file->name);
	else if (builder.undeclared)
		warn_that("left out functions of %s whose lines of declaration are unknown; %s",
		          builder.file->name, fix);
	if (!result)
		put_contents(&output->text, &builder.top, 0);
	free_body(&builder.top);
	runs_free(&builder.runs);
	return result;
}
