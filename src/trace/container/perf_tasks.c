/* SPDX-License-Identifier: MIT */
#include <stdlib.h>

#include "base/text.h"
#include "trace/container/perf.h"

#define KERNEL_NAME "[kernel.kallsyms]"

static int compare_times(const void *left, const void *right)
{
	const struct upmu_task_note *first = left, *second = right;

	return UPMU_COMPARE(first->time, second->time) ?: UPMU_COMPARE(first->order, second->order);
}

/* Mappings last, those of one file together. */
static int compare_files(const void *left, const void *right)
{
	const struct upmu_task_note *first = left, *second = right;

	if (first->change != UPMU_TASK_MAPPED || second->change != UPMU_TASK_MAPPED)
		return UPMU_COMPARE(first->change, second->change);

	int order = strcmp(first->name, second->name);
	if (order || !first->build_id || !second->build_id)
		return order ?: UPMU_COMPARE(!!first->build_id, !!second->build_id);
	return memcmp(first->build_id, second->build_id, UPMU_BUILD_ID_BYTES);
}

static int compare_names(const void *first, const void *second)
{
	return strcmp(((const struct upmu_file_note *)first)->name,
	              ((const struct upmu_file_note *)second)->name);
}

static int compare_ids(const void *first, const void *second)
{
	return UPMU_COMPARE(*(const pid_t *)first, *(const pid_t *)second);
}

static void expect_build_id(struct upmu_perf *perf, struct upmu_image *image, const uint8_t *id)
{
	const struct upmu_file_note wanted = {.name = image->name}, *file = NULL;

	if (!id && perf->files.count)
		file = bsearch(&wanted, perf->files.items, perf->files.count, sizeof wanted,
		               compare_names);
	if (file)
		id = file->build_id;
	if (id)
		upmu_image_expect(&perf->trace->spaces.images, image, id, UPMU_BUILD_ID_BYTES);
}

static bool is_kernel(const struct upmu_task_note *note)
{
	return note->pid == -1 && upmu_starts_with(note->name, KERNEL_NAME);
}

static void name_images(struct upmu_perf *perf)
{
	struct upmu_trace *trace = perf->trace;
	const struct upmu_task_note *last = NULL;

	UPMU_SORT(perf->files, compare_names);
	UPMU_SORT(perf->tasks, compare_files);
	UPMU_EACH(note, perf->tasks) {
		struct upmu_image **image = &note->mapping.image;

		if (note->change != UPMU_TASK_MAPPED)
			continue;
		if (last && compare_files(last, note) == 0) {
			*image = last->mapping.image;
			continue;
		}
		*image = is_kernel(note) ? upmu_recording_kernel(trace)
		                         : upmu_image_add(&trace->spaces.images, UPMU_IMAGE_MAPPED,
		                                          note->name);
		if (*image)
			expect_build_id(perf, *image, note->build_id);
		last = note;
	}
}

static void list_threads(struct upmu_perf *perf)
{
	struct upmu_spaces *spaces = &perf->trace->spaces;
	pid_t *ids = upmu_arena_alloc(&perf->arena, (4 * perf->tasks.count + 1) * sizeof *ids);
	size_t count = 0;

	if (!ids)
		return;
	UPMU_EACH(note, perf->tasks) {
		ids[count++] = note->pid;
		ids[count++] = note->tid;
		if (note->change == UPMU_TASK_FORKED) {
			ids[count++] = note->parent_pid;
			ids[count++] = note->parent_tid;
		}
	}
	qsort(ids, count, sizeof *ids, compare_ids);
	for (size_t i = 0; i < count; i++)
		if (!i || ids[i] != ids[i - 1])
			UPMU_PUSH(&spaces->arena, spaces->threads,
			          (struct upmu_thread){.tid = ids[i]});
}

static void replay(struct upmu_spaces *spaces, const struct upmu_task_note *note)
{
	struct upmu_thread *thread = upmu_spaces_thread(spaces, note->tid);

	if (note->change == UPMU_TASK_FORKED) {
		if (note->pid != note->parent_pid)
			upmu_spaces_fork(spaces, note->parent_pid, note->pid, note->time);
		thread->name = upmu_spaces_thread(spaces, note->parent_tid)->name;
	}
	upmu_spaces_join(spaces, note->pid, note->tid, note->time);
	if (note->change == UPMU_TASK_NAMED)
		thread->name = note->name;
	if (note->change == UPMU_TASK_MAPPED)
		upmu_spaces_map(spaces, note->pid, note->mapping, note->time);
}

void upmu_perf_build_spaces(struct upmu_perf *perf)
{
	struct upmu_trace *trace = perf->trace;
	struct upmu_spaces *spaces = &trace->spaces;
	const char *symbol = NULL;
	uint64_t symbol_address = 0;

	name_images(perf);
	list_threads(perf);
	if (perf->arena.failed || spaces->arena.failed || spaces->images.arena.failed)
		return;
	UPMU_SORT(perf->tasks, compare_times);
	UPMU_EACH(note, perf->tasks) {
		if (note->pid != -1) {
			replay(spaces, note);
		} else if (note->change == UPMU_TASK_MAPPED) {
			/* Its name ends with a symbol, and its offset is that symbol's address. */
			if (is_kernel(note)) {
				symbol_address = note->mapping.offset ?: note->mapping.start;
				symbol = symbol_address ? note->name + strlen(KERNEL_NAME) : NULL;
				/* It only names the gaps. The image's own segments go over it. */
				note->mapping.offset = UPMU_NO_OFFSET;
			}
			if (note->mapping.start)
				upmu_spaces_map_common(spaces, note->mapping);
		}
	}
	upmu_recording_map_kernel(trace, symbol && !*symbol ? "_text" : symbol, symbol_address);
}
