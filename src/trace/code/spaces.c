/* SPDX-License-Identifier: MIT */
#include "trace/code/spaces.h"

#include <stdlib.h>

#include "base/order.h"
#include "trace/bytes.h"

/* Past this many, a new mapping is taken to replace one. That costs speed, but never the result. */
#define MOST_OVERLAP_CHECKS 1024

void upmu_spaces_init(struct upmu_spaces *spaces)
{
	*spaces = (struct upmu_spaces){0};
	upmu_images_init(&spaces->images);
}

void upmu_spaces_free(struct upmu_spaces *spaces)
{
	upmu_images_free(&spaces->images);
	upmu_arena_free(&spaces->arena);
}

void upmu_spaces_map_common(struct upmu_spaces *spaces, struct upmu_mapping mapping)
{
	UPMU_PUSH(&spaces->arena, spaces->common.mappings, mapping);
}

static int compare_tids(const void *tid, const void *thread)
{
	pid_t wanted = *(const pid_t *)tid, found = ((const struct upmu_thread *)thread)->tid;

	return UPMU_COMPARE(wanted, found);
}

struct upmu_thread *upmu_spaces_thread(const struct upmu_spaces *spaces, pid_t tid)
{
	if (!spaces->threads.count)
		return NULL;
	return bsearch(&tid, spaces->threads.items, spaces->threads.count,
	               sizeof(struct upmu_thread), compare_tids);
}

static struct upmu_process *present_process(const struct upmu_thread *thread)
{
	return thread->tenures.count ? thread->tenures.items[thread->tenures.count - 1].process
	                             : NULL;
}

static struct upmu_view whole_of(const struct upmu_process *process)
{
	return (struct upmu_view){process, process->mappings.count};
}

static bool begin_era(struct upmu_spaces *spaces, struct upmu_process *process, uint64_t time)
{
	return UPMU_PUSH(&spaces->arena, spaces->views, whole_of(process)) &&
	       UPMU_PUSH(&spaces->arena, process->eras,
	                 (struct upmu_era){time, (uint32_t)spaces->views.count});
}

static struct upmu_process *new_process(struct upmu_spaces *spaces, pid_t pid, uint64_t time)
{
	struct upmu_process *process = upmu_arena_alloc(&spaces->arena, sizeof *process);

	if (!process || !begin_era(spaces, process, time) ||
	    !UPMU_PUSH(&spaces->arena, upmu_spaces_thread(spaces, pid)->tenures,
	               (struct upmu_tenure){time, process}))
		return NULL;
	process->pid = pid;
	return process;
}

static struct upmu_process *process_of(struct upmu_spaces *spaces, pid_t pid, uint64_t time)
{
	struct upmu_process *process = present_process(upmu_spaces_thread(spaces, pid));

	return process && process->pid == pid ? process : new_process(spaces, pid, time);
}

void upmu_spaces_join(struct upmu_spaces *spaces, pid_t pid, pid_t tid, uint64_t time)
{
	struct upmu_process *process = process_of(spaces, pid, time);
	struct upmu_thread *thread = upmu_spaces_thread(spaces, tid);

	if (process && present_process(thread) != process)
		UPMU_PUSH(&spaces->arena, thread->tenures, (struct upmu_tenure){time, process});
}

void upmu_spaces_fork(struct upmu_spaces *spaces, pid_t parent, pid_t child, uint64_t time)
{
	struct upmu_process *from = process_of(spaces, parent, time);
	struct upmu_process *to = new_process(spaces, child, time);

	/* A view of nothing of its own is its parent's, which keeps the chains short. */
	if (from && to)
		to->inherited = from->mappings.count ? whole_of(from) : from->inherited;
}

static bool replaces(struct upmu_view view, const struct upmu_mapping *mapping)
{
	unsigned checks = 0;

	for (; view.process; view = view.process->inherited)
		while (view.count--) {
			const struct upmu_mapping *old = &view.process->mappings.items[view.count];

			if (++checks > MOST_OVERLAP_CHECKS)
				return true;
			if (old->start >= mapping->end || old->end <= mapping->start)
				continue;
			return old->image != mapping->image || old->start > mapping->start ||
			       old->end < mapping->end ||
			       old->start - old->offset != mapping->start - mapping->offset;
		}
	return false;
}

/* An exec needs nothing more: the new program's mappings replace those that they cover. */
void upmu_spaces_map(struct upmu_spaces *spaces, pid_t pid, struct upmu_mapping mapping,
                     uint64_t time)
{
	struct upmu_process *process = process_of(spaces, pid, time);

	if (!process ||
	    (replaces(whole_of(process), &mapping) && !begin_era(spaces, process, time)))
		return;
	UPMU_PUSH(&spaces->arena, process->mappings, mapping);
	spaces->views.items[process->eras.items[process->eras.count - 1].space - 1] =
		whole_of(process);
}

/* The last item that had begun by `time`, or failing that the first. */
#define CURRENT_AT(vector, time)                                                                   \
	({                                                                                         \
		size_t low_ = 0, high_ = (vector).count;                                           \
		while (high_ - low_ > 1) {                                                         \
			size_t middle_ = (low_ + high_) / 2;                                       \
			*((vector).items[middle_].since <= (time) ? &low_ : &high_) = middle_;     \
		}                                                                                  \
		&(vector).items[low_];                                                             \
	})

struct upmu_owner upmu_spaces_owner(const struct upmu_spaces *spaces, pid_t tid, uint64_t time)
{
	const struct upmu_thread *thread = upmu_spaces_thread(spaces, tid);

	if (!thread || !thread->tenures.count)
		return (struct upmu_owner){-1, tid, UPMU_COMMON_SPACE};

	const struct upmu_process *process = CURRENT_AT(thread->tenures, time)->process;
	return (struct upmu_owner){process->pid, tid, CURRENT_AT(process->eras, time)->space};
}

/* Narrows `found` by each mapping that misses, until one hits. */
static bool find_in(struct upmu_view view, uint64_t address, struct upmu_mapping *found)
{
	for (; view.process; view = view.process->inherited)
		while (view.count--) {
			const struct upmu_mapping *next = &view.process->mappings.items[view.count];

			if (next->end <= address) {
				found->start = upmu_most(found->start, next->end);
			} else if (next->start > address) {
				found->end = upmu_least(found->end, next->start);
			} else {
				found->start = upmu_most(found->start, next->start);
				found->end = upmu_least(found->end, next->end);
				found->offset = next->offset + (found->start - next->start);
				found->image = next->image;
				return true;
			}
		}
	return false;
}

bool upmu_spaces_find(struct upmu_spaces *spaces, uint32_t space, uint64_t address,
                      struct upmu_mapping *found)
{
	bool is_own =
		space != UPMU_COMMON_SPACE && space <= spaces->views.count && !(address >> 63);

	*found = (struct upmu_mapping){.end = UINT64_MAX};
	if (!(is_own && find_in(spaces->views.items[space - 1], address, found)) &&
	    !find_in(whole_of(&spaces->common), address, found))
		return false;
	upmu_image_load(&spaces->images, found->image);
	return true;
}
