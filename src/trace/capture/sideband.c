/* SPDX-License-Identifier: MIT */
/* What a decoder needs beside the trace, and the kernel does not write: tracers, and old mappings.
 */
#include <sys/mman.h>

#include "base/text.h"
#include "trace/bytes.h"
#include "trace/capture/capture.h"
#include "trace/capture/mappings.h"

/* Version 2 adds nothing that is needed here, and perf 6.1 refuses it. */
#define METADATA_VERSION 1
#define MOST_TRACER_WORDS (3 + UPMU_PERF_ETE_PARAMETERS + 1)
#define MOST_TRACERS                                                                               \
	((UINT16_MAX - sizeof(struct upmu_perf_auxtrace_info)) / (8 * MOST_TRACER_WORDS))

struct process {
	struct upmu_capture *capture;
	pid_t pid;
};

/* Builds it as the record in hand, and gives its size. */
static size_t build_metadata(struct upmu_capture *capture)
{
	const struct upmu_tracers *tracers = &capture->plan.tracers;
	struct upmu_perf_auxtrace_info info = {
		.header.type = UPMU_PERF_RECORD_AUXTRACE_INFO,
		.type = UPMU_PERF_AUXTRACE_CORESIGHT,
		.version = METADATA_VERSION,
		.pmu_type = capture->tracing.attr.type,
		.is_snapshot = upmu_is_flight_recorder(capture),
	};
	uint64_t *word = capture->record + sizeof info / 8;

	for (size_t cpu = 0; cpu < tracers->count; cpu++) {
		const struct upmu_tracer *tracer = &tracers->items[cpu];
		bool is_ete = tracer->kind == UPMU_TRACER_ETE;
		size_t count = is_ete ? UPMU_PERF_ETE_PARAMETERS : UPMU_PERF_ETM4_PARAMETERS;

		if (!tracer->is_used)
			continue;
		if (++info.cpu_count > MOST_TRACERS)
			return 0;
		*word++ = is_ete ? UPMU_PERF_MAGIC_ETE : UPMU_PERF_MAGIC_ETM4;
		*word++ = cpu;
		*word++ = count + 1;
		for (size_t i = 0; i < count; i++)
			*word++ = tracer->parameters[i];
		*word++ = (uint64_t)tracer->timestamp_source;
	}
	info.header.size = (uint16_t)(8 * (word - capture->record));
	memcpy(capture->record, &info, sizeof info);
	return info.header.size;
}

/* Older readers know no record of trace IDs, so the metadata is made to agree with it. */
void upmu_note_trace_id(struct upmu_capture *capture)
{
	struct upmu_tracers *tracers = &capture->plan.tracers;
	struct {
		struct upmu_perf_hw_id fields;
		struct upmu_trailer trailer;
	} record;

	memcpy(&record, capture->record, sizeof record);
	if (record.fields.version >> 4 || (size_t)record.trailer.cpu >= tracers->count)
		return;
	if (capture->first_sink < 0)
		capture->first_sink = upmu_load32(record.fields.sink);
	capture->has_many_sinks |= capture->first_sink != upmu_load32(record.fields.sink);

	struct upmu_tracer *tracer = &tracers->items[record.trailer.cpu];
	uint32_t id = record.fields.trace_id & 0x7fU,
		 *old = &tracer->parameters[UPMU_PERF_TRCTRACEIDR];
	tracer->has_told_id = true;
	if (*old == id)
		return;
	/* They refuse two CPUs with one ID, which only different sinks can really have. */
	for (struct upmu_tracer *other = tracers->items; other < tracers->items + tracers->count;
	     other++) {
		if (!other->is_used || other->parameters[UPMU_PERF_TRCTRACEIDR] != id)
			continue;
		if (other->has_told_id)
			return;
		other->parameters[UPMU_PERF_TRCTRACEIDR] = *old;
	}
	*old = id;
	upmu_data_rewrite(&capture->file, capture->file.header.data.offset, capture->record,
	                  build_metadata(capture));
	memcpy(capture->record, &record, sizeof record);
}

static void set_build_id(struct upmu_perf_mmap2 *record, const uint8_t *id, size_t length)
{
	if (!length)
		return;
	record->mmap.header.misc |= UPMU_PERF_MISC_MMAP_BUILD_ID;
	record->build_id_size = (uint8_t)length;
	memset(record->reserved, 0, sizeof record->reserved);
	memcpy(record->build_id, id, UPMU_BUILD_ID_BYTES);
}

/* The kernel gives none before Linux 5.12, for the vDSO, or if the file's head is not in memory. */
void upmu_add_build_id(struct upmu_capture *capture)
{
	uint8_t id[UPMU_BUILD_ID_BYTES] = {0};
	struct upmu_perf_mmap2 record;

	memcpy(&record, capture->record, sizeof record);
	if (record.mmap.header.misc & UPMU_PERF_MISC_MMAP_BUILD_ID)
		return;
	set_build_id(
		&record, id,
		upmu_mapped_build_id(record.mmap.pid, (char *)capture->record + sizeof record, id));
	memcpy(capture->record, &record, sizeof record);
}

/* `fields` begins with a header that lacks its size. Time 0 puts it before the kernel's records. */
static void put_named(struct upmu_capture *capture, void *fields, size_t bytes, const char *name,
                      pid_t pid, pid_t tid)
{
	struct upmu_trailer trailer = {.pid = pid, .tid = tid, .id = *capture->tracking_ids.items};
	size_t length = strlen(name), padding = 8 - length % 8;

	((struct perf_event_header *)fields)->size =
		(uint16_t)(bytes + length + padding + sizeof trailer);
	upmu_data_put(&capture->file, fields, bytes);
	upmu_data_put(&capture->file, name, length);
	upmu_data_put(&capture->file, &(uint64_t){0}, padding);
	upmu_data_put(&capture->file, &trailer, sizeof trailer);
}

static struct upmu_perf_mmap2 describe(const struct upmu_code_mapping *mapping, pid_t pid)
{
	return (struct upmu_perf_mmap2){
		.mmap = {{PERF_RECORD_MMAP2,
	                  pid < 0 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER, 0},
	                 pid,
	                 pid < 0 ? 0 : pid,
	                 mapping->start,
	                 mapping->end - mapping->start,
	                 mapping->offset},
		.prot = PROT_READ | PROT_EXEC,
		.flags = MAP_PRIVATE,
	};
}

static bool put_mapping(const struct upmu_code_mapping *mapping, void *context)
{
	const struct process *process = context;
	struct upmu_perf_mmap2 record = describe(mapping, process->pid);
	uint8_t id[UPMU_BUILD_ID_BYTES] = {0};

	set_build_id(&record, id, upmu_mapped_build_id(process->pid, mapping->path, id));
	put_named(process->capture, &record, sizeof record,
	          *mapping->path ? mapping->path : "//anon", process->pid, process->pid);
	return false;
}

static void put_name(struct upmu_capture *capture, pid_t pid, pid_t tid)
{
	struct upmu_perf_task record = {{PERF_RECORD_COMM, PERF_RECORD_MISC_USER, 0}, pid, tid};
	char name[80];

	if (upmu_os_read_text(UPMU_PATH("/proc/%d/task/%d/comm", pid, tid), name, sizeof name) < 0)
		return;
	/* A kernel worker's is longer in /proc than anywhere else. */
	name[15] = '\0';
	put_named(capture, &record, sizeof record, name, pid, tid);
}

/* `tid` is any live thread, since a first thread that has ended shows no mappings. */
static int put_mappings(struct upmu_capture *capture, pid_t pid, pid_t tid)
{
	return upmu_each_code_mapping(tid, put_mapping, &(struct process){capture, pid});
}

static int put_any_process(const char *name, void *context)
{
	struct upmu_arena scratch = {0};
	upmu_tids tids = {0};
	uint64_t pid;

	if (upmu_parse_number(name, 10, &pid) == 0)
		upmu_os_list_threads(&scratch, (pid_t)pid, &tids);
	UPMU_EACH(tid, tids)
		put_name(context, (pid_t)pid, *tid);
	if (tids.count && put_mappings(context, (pid_t)pid, tids.items[tids.count - 1]) == -EACCES)
		((struct upmu_capture *)context)->hidden_processes++;
	upmu_arena_free(&scratch);
	return 0;
}

static void put_threads(struct upmu_capture *capture)
{
	struct upmu_task_status status;
	upmu_tids done = {0};

	UPMU_EACH(tid, capture->threads) {
		bool is_known = false;

		if (upmu_os_task_status(*tid, &status) < 0 || status.ended)
			continue;
		UPMU_EACH(pid, done)
			is_known |= *pid == status.process;
		if (!is_known && *tid != status.process)
			put_name(capture, status.process, status.process);
		put_name(capture, status.process, *tid);
		if (!is_known && UPMU_PUSH(&capture->plan.arena, done, status.process))
			capture->hidden_processes +=
				put_mappings(capture, status.process, *tid) == -EACCES;
	}
}

static void put_kernel(struct upmu_capture *capture)
{
	struct upmu_code_mapping text = {0};
	uint8_t id[UPMU_BUILD_ID_BYTES] = {0};
	uint64_t unused;

	if (upmu_kernel_symbol("_stext", &text.start, &unused) < 0 ||
	    upmu_kernel_symbol("_etext", &text.end, &unused) < 0) {
		UPMU_REMARK(&capture->plan,
		            "/proc/kallsyms hides where the kernel is, so its trace "
		            "cannot be decoded; sysctl kernel.kptr_restrict=0");
		return;
	}
	/* The name ends with a symbol, and the offset is that symbol's address. */
	text.offset = text.start;

	struct upmu_perf_mmap2 record = describe(&text, -1);
	set_build_id(&record, id, upmu_kernel_build_id(id));
	put_named(capture, &record, sizeof record, "[kernel.kallsyms]_stext", -1, 0);
}

/* How the tracers' timestamps become the records' times. */
static void put_clock(struct upmu_capture *capture)
{
	const volatile struct perf_event_mmap_page *page = NULL;
	struct upmu_perf_time_conv record;
	uint32_t sequence;

	UPMU_EACH(channel, capture->channels)
		page = page ?: channel->area.records.page;
	if (!page || !page->cap_user_time_zero)
		return;
	do {
		sequence = __atomic_load_n(&page->lock, __ATOMIC_ACQUIRE);
		record = (struct upmu_perf_time_conv){
			.header = {UPMU_PERF_RECORD_TIME_CONV, 0, sizeof record},
			.shift = page->time_shift,
			.multiplier = page->time_mult,
			.zero = page->time_zero,
			.cycles = page->time_cycles,
			.mask = page->time_mask,
			.has_zero = true,
			.is_short = page->cap_user_time_short,
		};
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
	} while (page->lock != sequence);
	upmu_data_put(&capture->file, &record, sizeof record);
}

int upmu_put_preamble(struct upmu_capture *capture)
{
	const struct upmu_data_event events[] = {
		{&capture->tracing, capture->tracing_ids.items, capture->tracing_ids.count},
		{&capture->tracking, capture->tracking_ids.items, capture->tracking_ids.count},
	};
	size_t metadata_bytes = build_metadata(capture);

	if (!metadata_bytes)
		return UPMU_FAIL(E2BIG, ("too many CPUs to trace"),
		                 ("perf.data describes at most %zu tracers", MOST_TRACERS),
		                 ("give a list of fewer CPUs"));
	upmu_data_put_head(&capture->file, events, UPMU_LENGTH(events));
	upmu_data_put(&capture->file, capture->record, metadata_bytes);
	put_clock(capture);
	if (capture->plan.flags & UPMU_CAPTURE_KERNEL)
		put_kernel(capture);
	if (upmu_plan_traces_cpus(&capture->plan))
		upmu_os_each_entry("/proc", put_any_process, capture);
	else if (capture->plan.target != UPMU_TARGET_COMMAND)
		put_threads(capture);
	if (capture->hidden_processes)
		UPMU_REMARK(&capture->plan,
		            "this user may not read the mappings of %zu running process%s, whose "
		            "trace will not decode",
		            capture->hidden_processes, capture->hidden_processes == 1 ? "" : "es");
	upmu_data_flush(&capture->file);
	return upmu_data_result(&capture->file);
}
