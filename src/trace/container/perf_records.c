/* SPDX-License-Identifier: MIT */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "trace/container/perf.h"

#define ID_FIELDS                                                                                  \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |             \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

/* A kernel's record, with the fields at its end read and left out of `size`. */
struct record {
	const uint8_t *bytes;
	size_t size;
	uint16_t misc;
	pid_t tid;
	int cpu;
	uint64_t time;
};

static int count_note(struct upmu_perf *perf)
{
	if (++perf->note_count <= UPMU_PERF_MOST_NOTES)
		return 0;
	return UPMU_FAIL(
		E2BIG, ("cannot decode %s", perf->trace->name),
		("it has over %zu records of tasks, mappings and trace", UPMU_PERF_MOST_NOTES),
		("record for a shorter time, or with perf's --switch-output"));
}

int upmu_perf_note_attr(struct upmu_perf *perf, const uint8_t *bytes, size_t attr_bytes,
                        const uint8_t *ids, size_t id_bytes)
{
	struct perf_event_attr attr = {0};
	int result = 0;

	memcpy(&attr, bytes, upmu_least(attr_bytes, sizeof attr));

	uint64_t type = attr.sample_id_all ? attr.sample_type & ID_FIELDS : 0;
	if (!perf->attr_count++)
		perf->sample_type = type;
	/* Only the events that differ from the first need looking up. */
	for (size_t at = 0; !result && type != perf->sample_type && at + 8 <= id_bytes; at += 8) {
		UPMU_PUSH(&perf->arena, perf->ids,
		          (struct upmu_perf_id){upmu_load64(ids + at), type});
		result = count_note(perf);
	}
	return result;
}

static int compare_ids(const void *first, const void *second)
{
	return UPMU_COMPARE(((const struct upmu_perf_id *)first)->id,
	                    ((const struct upmu_perf_id *)second)->id);
}

static uint64_t sample_type_of(struct upmu_perf *perf, const struct record *record)
{
	if (!perf->ids.count || !(perf->sample_type & PERF_SAMPLE_IDENTIFIER))
		return perf->sample_type;
	/* Events are described before the first record of any. */
	if (!perf->ids_are_sorted)
		UPMU_SORT(perf->ids, compare_ids);
	perf->ids_are_sorted = true;

	struct upmu_perf_id wanted = {.id = upmu_load64(record->bytes + record->size - 8)};
	const struct upmu_perf_id *found =
		bsearch(&wanted, perf->ids.items, perf->ids.count, sizeof wanted, compare_ids);
	return found ? found->sample_type : perf->sample_type;
}

/* Copies its first `least` bytes, unless it is too short. */
static bool open_record(struct upmu_perf *perf, struct record *record, void *fields, size_t least)
{
	uint64_t type = sample_type_of(perf, record);
	size_t tail = 8 * (size_t)__builtin_popcountll(type);

	if (record->size < least + tail) {
		perf->bad_records++;
		return false;
	}
	memcpy(fields, record->bytes, least);
	record->size -= tail;

	const uint8_t *at = record->bytes + record->size;
	if (type & PERF_SAMPLE_TID) {
		record->tid = (pid_t)upmu_load32(at + 4);
		at += 8;
	}
	/* Without a time, the order in the file is all there is to go by. */
	record->time = type & PERF_SAMPLE_TIME ? upmu_load64(at) : perf->latest_time + 1;
	perf->latest_time = upmu_most(perf->latest_time, record->time);
	at += 8 * (size_t)__builtin_popcountll(
			  type & (PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
	if (type & PERF_SAMPLE_CPU)
		record->cpu = (int)upmu_load32(at);
	return true;
}

static const char *text_after(struct upmu_arena *arena, const uint8_t *bytes, size_t size,
                              size_t offset)
{
	const char *text = (const char *)bytes + offset;

	return upmu_arena_copy(arena, text, strnlen(text, size - offset));
}

static const uint8_t *keep_build_id(struct upmu_perf *perf, const uint8_t *id, size_t bytes)
{
	uint8_t *copy = upmu_arena_alloc(&perf->arena, UPMU_BUILD_ID_BYTES);

	return copy ? memcpy(copy, id, upmu_least(bytes, UPMU_BUILD_ID_BYTES)) : NULL;
}

static int note_task(struct upmu_perf *perf, const struct record *record,
                     struct upmu_task_note note)
{
	note.time = record->time;
	note.order = perf->note_count;
	UPMU_PUSH(&perf->arena, perf->tasks, note);
	return count_note(perf);
}

static int note_mapping(struct upmu_perf *perf, struct record *record, size_t fixed_bytes)
{
	struct upmu_perf_mmap2 fields = {0};
	const struct upmu_perf_mmap *mmap = &fields.mmap;
	unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	bool has_id = fixed_bytes == sizeof fields && record->misc & UPMU_PERF_MISC_MMAP_BUILD_ID;

	if (!open_record(perf, record, &fields, fixed_bytes) ||
	    record->misc & PERF_RECORD_MISC_MMAP_DATA || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    mode == PERF_RECORD_MISC_GUEST_USER)
		return 0;

	struct upmu_task_note note = {
		.change = UPMU_TASK_MAPPED,
		.pid = mode == PERF_RECORD_MISC_KERNEL ? -1 : mmap->pid,
		.tid = mmap->tid,
		.name = text_after(&perf->arena, record->bytes, record->size, fixed_bytes),
		.build_id =
			has_id ? keep_build_id(perf, fields.build_id, fields.build_id_size) : NULL,
		.mapping = {.start = mmap->address,
	                    .end = mmap->address + upmu_least(mmap->length, ~mmap->address),
	                    .offset = mmap->offset},
	};
	return note_task(perf, record, note);
}

static int note_thread(struct upmu_perf *perf, struct record *record, enum upmu_task_change change)
{
	struct upmu_perf_task fields;

	if (!open_record(perf, record, &fields, sizeof fields))
		return 0;

	struct upmu_task_note note = {.change = change, .pid = fields.pid, .tid = fields.tid};
	if (change == UPMU_TASK_NAMED)
		note.name =
			text_after(&perf->trace->arena, record->bytes, record->size, sizeof fields);
	return note_task(perf, record, note);
}

static int note_fork(struct upmu_perf *perf, struct record *record)
{
	struct upmu_perf_fork fields;

	if (!open_record(perf, record, &fields, sizeof fields))
		return 0;

	/* perf marks the forks that it makes up for running processes, whose mappings follow. */
	bool inherits = !(record->misc & PERF_RECORD_MISC_COMM_EXEC);
	return note_task(perf, record,
	                 (struct upmu_task_note){
				 .change = inherits ? UPMU_TASK_FORKED : UPMU_TASK_RAN,
				 .pid = fields.pid,
				 .tid = fields.tid,
				 .parent_pid = fields.parent_pid,
				 .parent_tid = fields.parent_tid,
			 });
}

static int note_stretch(struct upmu_perf *perf, struct record *record)
{
	struct upmu_perf_aux fields;

	if (!open_record(perf, record, &fields, sizeof fields))
		return 0;
	UPMU_PUSH(&perf->arena, perf->stretches,
	          (struct upmu_aux_note){
			  .offset = fields.offset,
			  .bytes = fields.size,
			  .time = record->time,
			  .order = perf->note_count,
			  .flags = (uint32_t)fields.flags,
			  .cpu = record->cpu,
			  .tid = record->tid,
		  });
	return count_note(perf);
}

int upmu_perf_note_chunk(struct upmu_perf *perf, const struct upmu_perf_auxtrace *record,
                         uint64_t file_offset, uint64_t bytes)
{
	if (bytes)
		UPMU_PUSH(&perf->arena, perf->chunks,
		          (struct upmu_aux_note){
				  .offset = record->offset,
				  .bytes = bytes,
				  .time = perf->latest_time,
				  .file_offset = file_offset,
				  .order = perf->note_count,
				  .is_cut = bytes < record->size,
				  .cpu = record->cpu,
				  .tid = record->tid,
			  });
	return count_note(perf);
}

static int note_hw_id(struct upmu_perf *perf, struct record *record)
{
	struct upmu_perf_hw_id fields;

	if (!open_record(perf, record, &fields, sizeof fields))
		return 0;
	if (fields.version >> 4)
		return UPMU_FAIL(ENOTSUP, ("cannot decode %s", perf->trace->name),
		                 ("its trace IDs are given in version %d, and upmu knows version 0",
		                  fields.version >> 4),
		                 ("use a newer upmu"));
	UPMU_PUSH(&perf->arena, perf->hw_ids,
	          (struct upmu_hw_id_note){record->cpu,
	                                   fields.version ? upmu_load32(fields.sink) : 0,
	                                   fields.trace_id & 0x7f});
	return count_note(perf);
}

void upmu_perf_note_build_id(struct upmu_perf *perf, const uint8_t *record, size_t size)
{
	struct upmu_perf_build_id fields;

	if (size < sizeof fields || perf->files.count >= UPMU_PERF_MOST_NOTES) {
		perf->bad_records++;
		return;
	}
	memcpy(&fields, record, sizeof fields);

	bool has_size = fields.header.misc & UPMU_PERF_MISC_BUILD_ID_SIZE;
	UPMU_PUSH(&perf->arena, perf->files,
	          (struct upmu_file_note){
			  text_after(&perf->arena, record, size, sizeof fields),
			  keep_build_id(perf, fields.build_id,
	                                has_size ? fields.size : UPMU_BUILD_ID_BYTES),
		  });
}

static void add_source(struct upmu_trace *trace, uint64_t magic, int cpu, const uint32_t *values)
{
	struct upmu_source source = {.cpu = cpu};
	bool is_ete = magic == UPMU_PERF_MAGIC_ETE;
	char name[40];

	if (magic == UPMU_PERF_MAGIC_ETM3) {
		source.etmcr = values[UPMU_PERF_ETMCR];
		source.etmidr = values[UPMU_PERF_ETMIDR];
		source.etmccer = values[UPMU_PERF_ETMCCER];
		source.dialect.trace_id = values[UPMU_PERF_ETMTRACEIDR] & 0x7f;
		source.protocol = upmu_bits(source.etmidr, 11, 8) == 3 ? UPMU_PTM : UPMU_ETM3;
		UPMU_PUSH(&trace->arena, trace->sources, source);
		return;
	}

	struct upmu_trace_tracer tracer = {
		.trcconfigr = values[UPMU_PERF_TRCCONFIGR],
		.trctraceidr = values[UPMU_PERF_TRCTRACEIDR],
		.trcidr0 = values[UPMU_PERF_TRCIDR0],
		.trcidr1 = values[UPMU_PERF_TRCIDR1],
		.trcidr2 = values[UPMU_PERF_TRCIDR2],
		.trcidr8 = values[UPMU_PERF_TRCIDR8],
		.trcdevarch = is_ete ? values[UPMU_PERF_TRCDEVARCH] : 0,
	};
	source.shares_clock =
		values[is_ete ? UPMU_PERF_ETE_PARAMETERS : UPMU_PERF_ETM4_PARAMETERS] == 1;
	snprintf(name, sizeof name, "the tracer of CPU %d", cpu);
	upmu_recording_add_tracer(trace, source, &tracer, name);
}

static size_t least_parameters(uint64_t magic)
{
	if (magic == UPMU_PERF_MAGIC_ETM3)
		return UPMU_PERF_ETM3_PARAMETERS;
	if (magic == UPMU_PERF_MAGIC_ETM4)
		return UPMU_PERF_ETM4_PARAMETERS;
	return magic == UPMU_PERF_MAGIC_ETE ? UPMU_PERF_ETE_PARAMETERS : 0;
}

/* Gives how many words it took, or 0 if they are malformed. */
static size_t read_source(struct upmu_trace *trace, const uint8_t *words, size_t count,
                          bool has_count)
{
	uint32_t values[UPMU_PERF_ETE_PARAMETERS + 1] = {0};
	size_t first = has_count ? 3 : 2;

	if (count < first)
		return 0;

	uint64_t magic = upmu_load64(words), least = least_parameters(magic);
	uint64_t parameters = has_count ? upmu_load64(words + 16) : least;
	if (!least || parameters < least || parameters > count - first)
		return 0;
	for (size_t i = 0; i < upmu_least(parameters, UPMU_LENGTH(values)); i++)
		values[i] = upmu_load32(words + 8 * (first + i));
	add_source(trace, magic, (int)upmu_load32(words + 8), values);
	return first + parameters;
}

static int note_metadata(struct upmu_perf *perf, const uint8_t *record, size_t size)
{
	struct upmu_perf_auxtrace_info info = {0};
	size_t at = sizeof info, words = size >= at;

	memcpy(&info, record, upmu_least(size, sizeof info));
	if (perf->has_metadata)
		return 0;
	if (info.type != UPMU_PERF_AUXTRACE_CORESIGHT)
		return UPMU_FAIL(ENODATA, ("%s holds no CoreSight trace", perf->trace->name),
		                 ("its trace is of another kind (%" PRIu32
		                  "), such as Intel PT or SPE",
		                  info.type),
		                 ("decode it with `perf script`"));
	if (info.version > UPMU_PERF_CORESIGHT_VERSION)
		return UPMU_FAIL(ENOTSUP, ("cannot decode %s", perf->trace->name),
		                 ("its CoreSight metadata is version %" PRIu64
		                  ", and upmu knows 0 to %d",
		                  info.version, UPMU_PERF_CORESIGHT_VERSION),
		                 ("use a newer upmu, or record with an older perf"));
	for (uint32_t cpu = 0; words && cpu < info.cpu_count; cpu++, at += 8 * words)
		words = read_source(perf->trace, record + at, (size - at) / 8, info.version > 0);
	if (!words)
		return UPMU_FAIL(EBADMSG, ("cannot decode %s", perf->trace->name),
		                 ("the description of its tracers is malformed"),
		                 ("the file is damaged; copy or record it again"));
	perf->has_metadata = true;
	return 0;
}

static void note_clock(struct upmu_perf *perf, const uint8_t *record, size_t size)
{
	struct upmu_perf_time_conv fields = {.has_zero = true};

	memcpy(&fields, record, upmu_least(size, sizeof fields));
	if (fields.has_zero && fields.shift < 64)
		perf->trace->clock = (struct upmu_clock){
			.shift = fields.shift,
			.multiplier = fields.multiplier,
			.zero = fields.zero,
			.base = fields.is_short ? fields.cycles : 0,
			.mask = fields.is_short ? fields.mask : UINT64_MAX,
		};
}

static int note_piped_attr(struct upmu_perf *perf, const uint8_t *attr, size_t size)
{
	size_t attr_bytes = size >= 8 ? upmu_least(upmu_load32(attr + 4), size) : size;

	return upmu_perf_note_attr(perf, attr, attr_bytes, attr + attr_bytes, size - attr_bytes);
}

int upmu_perf_note_record(struct upmu_perf *perf, const uint8_t *bytes, size_t size)
{
	struct record record = {bytes, size, upmu_load16(bytes + 4), .tid = -1, .cpu = -1};

	switch (upmu_load32(bytes)) {
	case PERF_RECORD_MMAP:
		return note_mapping(perf, &record, sizeof(struct upmu_perf_mmap));
	case PERF_RECORD_MMAP2:
		return note_mapping(perf, &record, sizeof(struct upmu_perf_mmap2));
	case PERF_RECORD_COMM:
		return note_thread(perf, &record, UPMU_TASK_NAMED);
	case PERF_RECORD_ITRACE_START:
		return note_thread(perf, &record, UPMU_TASK_RAN);
	case PERF_RECORD_FORK:
		return note_fork(perf, &record);
	case PERF_RECORD_AUX:
		return note_stretch(perf, &record);
	case PERF_RECORD_LOST:
		perf->lost_records += size >= 24 ? upmu_load64(bytes + 16) : 1;
		return 0;
	case UPMU_PERF_RECORD_HW_ID:
		return note_hw_id(perf, &record);
	case UPMU_PERF_RECORD_ATTR:
		return note_piped_attr(perf, bytes + 8, size - 8);
	case UPMU_PERF_RECORD_BUILD_ID:
		upmu_perf_note_build_id(perf, bytes, size);
		return 0;
	case UPMU_PERF_RECORD_AUXTRACE_INFO:
		return note_metadata(perf, bytes, size);
	case UPMU_PERF_RECORD_TIME_CONV:
		note_clock(perf, bytes, size);
		return 0;
	default:
		return 0;
	}
}
