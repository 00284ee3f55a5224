/* SPDX-License-Identifier: MIT */
/*
 * What one pass over perf.data gathers. Its records come in no useful order, so they are noted
 * first, and made sense of afterwards.
 *
 *   perf_file.c      the header, the features, and the records one by one
 *   perf_records.c   notes each record
 *   perf_tasks.c     the notes on tasks and mappings become spaces
 *   perf_buffers.c   the notes on the AUX areas become buffers
 */
#pragma once

#include "base/order.h"
#include "trace/container/perf_layout.h"
#include "trace/recording.h"

/*
 * Of tasks, mappings and stretches of trace. A day of a busy machine's is fewer. It is under 2^24,
 * so that the one too many does not double a vector first.
 */
#define UPMU_PERF_MOST_NOTES ((size_t)16000000)

struct upmu_perf_id {
	uint64_t id;
	uint64_t sample_type;
};

enum upmu_task_change {
	UPMU_TASK_RAN,
	UPMU_TASK_NAMED,
	UPMU_TASK_FORKED,
	UPMU_TASK_MAPPED,
};

struct upmu_task_note {
	uint64_t time;
	uint32_t order;
	enum upmu_task_change change;
	pid_t pid; /* -1 for the kernel */
	pid_t tid;
	pid_t parent_pid;
	pid_t parent_tid;
	const char *name;
	const uint8_t *build_id; /* UPMU_BUILD_ID_BYTES, or NULL */
	struct upmu_mapping mapping;
};

struct upmu_file_note {
	const char *name;
	const uint8_t *build_id;
};

/* An AUX record, or an AUXTRACE record with its bytes. */
struct upmu_aux_note {
	uint64_t offset; /* in its AUX area */
	uint64_t bytes;
	uint64_t time;
	uint64_t file_offset; /* of an AUXTRACE's bytes */
	uint64_t claimed;     /* how many of those, from the first, are in a buffer */
	uint32_t order;
	uint32_t flags;
	int cpu;
	pid_t tid;
	bool is_cut; /* the file ends before all its bytes */
};

struct upmu_hw_id_note {
	int cpu;
	uint32_t sink;
	uint8_t trace_id;
};

struct upmu_perf {
	struct upmu_trace *trace;
	struct upmu_arena arena;
	size_t attr_count;
	uint64_t sample_type; /* the first event's, or 0 if records end without such fields */
	UPMU_VECTOR(struct upmu_perf_id) ids;
	bool ids_are_sorted;
	uint64_t latest_time;
	uint32_t note_count;
	bool has_metadata;
	bool is_cut; /* its last records are missing */
	uint64_t lost_records;
	uint64_t bad_records;
	UPMU_VECTOR(struct upmu_task_note) tasks;
	UPMU_VECTOR(struct upmu_file_note) files;
	UPMU_VECTOR(struct upmu_aux_note) stretches; /* AUX */
	UPMU_VECTOR(struct upmu_aux_note) chunks;    /* AUXTRACE */
	UPMU_VECTOR(struct upmu_hw_id_note) hw_ids;
};

int upmu_perf_note_attr(struct upmu_perf *perf, const uint8_t *attr, size_t attr_bytes,
                        const uint8_t *ids, size_t id_bytes);
/* `size` is at least a header's. */
int upmu_perf_note_record(struct upmu_perf *perf, const uint8_t *record, size_t size);
void upmu_perf_note_build_id(struct upmu_perf *perf, const uint8_t *record, size_t size);
/* `bytes` of its trace are really in the file. */
int upmu_perf_note_chunk(struct upmu_perf *perf, const struct upmu_perf_auxtrace *record,
                         uint64_t file_offset, uint64_t bytes);

void upmu_perf_build_spaces(struct upmu_perf *perf);
void upmu_perf_build_buffers(struct upmu_perf *perf);

#define UPMU_SORT(vector, compare)                                                                 \
	((vector).count ? qsort((vector).items, (vector).count, sizeof *(vector).items, compare)   \
	                : (void)0)
