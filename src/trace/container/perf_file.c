/* SPDX-License-Identifier: MIT */
#include <inttypes.h>
#include <stdlib.h>

#include "trace/container/input.h"
#include "trace/container/perf.h"
#include "trace/container/unzstd.h"

#define MOST_RECORD_BYTES ((size_t)1 << 16)
#define MOST_ATTRS 65536
#define HEADER_BYTES sizeof(struct perf_event_header)

struct file {
	struct upmu_perf perf;
	const char *name;
	uint64_t size;
	int error;
	uint64_t window_offset;
	size_t window_bytes;
	struct upmu_unzstd *unzstd;
	size_t plain_count; /* the start of a record that the next compressed one completes */
	uint8_t window[MOST_RECORD_BYTES];
	uint8_t plain[2 * MOST_RECORD_BYTES];
};

/* Until the next call. NULL past the end, or with `error` set. */
static const uint8_t *bytes_at(struct file *file, uint64_t offset, size_t count)
{
	if (offset > file->size || count > file->size - offset || count > sizeof file->window)
		return NULL;
	if (offset < file->window_offset ||
	    offset + count > file->window_offset + file->window_bytes) {
		/* Little more than is asked, since trace that is not wanted yet may follow. */
		size_t bytes = upmu_least(upmu_most(count, 8192), file->size - offset);

		file->window_bytes = 0;
		if (!file->error)
			file->error = upmu_input_read(file->perf.trace->fd, file->name,
			                              file->window, bytes, offset);
		if (file->error)
			return NULL;
		file->window_offset = offset;
		file->window_bytes = bytes;
	}
	return file->window + (offset - file->window_offset);
}

static bool copy_at(struct file *file, uint64_t offset, void *to, size_t count)
{
	const uint8_t *bytes = bytes_at(file, offset, count);

	return bytes && memcpy(to, bytes, count);
}

static int refuse(const struct file *file, const char *why)
{
	if (file->error)
		return file->error;
	return UPMU_FAIL(
		EBADMSG, ("cannot decode %s", file->name), ("%s", why),
		("give the perf.data of `perf record -e cs_etm//u`, or a snapshot's folder"));
}

static int take_plain(const uint8_t *bytes, size_t count, void *context)
{
	struct file *file = context;
	struct perf_event_header header;
	size_t at = 0;
	int result = 0;

	memcpy(file->plain + file->plain_count, bytes, count);
	file->plain_count += count;
	for (; !result && file->plain_count - at >= sizeof header; at += header.size) {
		memcpy(&header, file->plain + at, sizeof header);
		if (header.size < sizeof header || header.type == UPMU_PERF_RECORD_AUXTRACE)
			return refuse(file, "its compressed records are malformed");
		if (header.size > file->plain_count - at)
			break;
		result = upmu_perf_note_record(&file->perf, file->plain + at, header.size);
	}
	memmove(file->plain, file->plain + at, file->plain_count -= at);
	return result;
}

static int take_compressed(struct file *file, const uint8_t *bytes, size_t count, bool has_length)
{
	int result = file->unzstd ? 0 : upmu_unzstd_open(&file->unzstd, file->name);

	if (has_length && count >= 8) {
		count = upmu_least(count - 8, upmu_load64(bytes));
		bytes += 8;
	}
	return result ?: upmu_unzstd_feed(file->unzstd, bytes, count, take_plain, file);
}

/* `*next` is where the record's header says that it ends, and moves past whatever follows it. */
static int take_record(struct file *file, const uint8_t *record, size_t size, uint64_t *next,
                       uint64_t end)
{
	uint32_t type = upmu_load32(record);
	struct upmu_perf_auxtrace chunk;
	uint64_t start = *next;

	if (type == UPMU_PERF_RECORD_AUXTRACE && size >= sizeof chunk) {
		memcpy(&chunk, record, sizeof chunk);
		*next += upmu_least(chunk.size, end - start + 1);
		return upmu_perf_note_chunk(&file->perf, &chunk, start,
		                            upmu_least(chunk.size, end - start));
	}
	if (type == UPMU_PERF_RECORD_COMPRESSED || type == UPMU_PERF_RECORD_COMPRESSED2)
		return take_compressed(file, record + HEADER_BYTES, size - HEADER_BYTES,
		                       type == UPMU_PERF_RECORD_COMPRESSED2);
	if (type == UPMU_PERF_RECORD_TRACING_DATA && size >= HEADER_BYTES + 4)
		*next += upmu_load32(record + HEADER_BYTES);
	return upmu_perf_note_record(&file->perf, record, size);
}

static int read_records(struct file *file, uint64_t offset, uint64_t end, bool is_cut)
{
	struct upmu_trace *trace = file->perf.trace;
	struct perf_event_header header;
	int result = 0;

	while (!result && offset < end && copy_at(file, offset, &header, sizeof header)) {
		bool is_foreign = header.type >= UPMU_PERF_RECORD_FIRST_SIMPLEPERF;
		uint64_t size = header.size | (is_foreign ? (uint64_t)header.misc << 16 : 0);

		if (size < sizeof header) {
			UPMU_WARN(trace,
			          "%s is damaged at offset %" PRIu64 ", and its last %" PRIu64
			          " bytes are left out",
			          file->name, offset, end - offset);
			file->perf.is_cut = true;
			return 0;
		}
		if (size > end - offset)
			break;

		const uint8_t *record = is_foreign ? NULL : bytes_at(file, offset, size);
		offset += size;
		if (record)
			result = take_record(file, record, size, &offset, end);
	}
	if (offset != end || is_cut) {
		UPMU_WARN(trace, "%s was cut short at offset %" PRIu64 ", so its end is missing",
		          file->name, end);
		file->perf.is_cut = true;
	}
	return result ?: file->error;
}

static int read_attrs(struct file *file, const struct upmu_perf_file_header *header)
{
	struct upmu_perf_section ids;
	uint8_t attr[PERF_ATTR_SIZE_VER0];
	int result = 0;

	if (header->attr_size < sizeof attr + sizeof ids ||
	    header->attrs.size / header->attr_size > MOST_ATTRS)
		return refuse(file, "its list of events is malformed");
	for (uint64_t i = 0; !result && i < header->attrs.size / header->attr_size; i++) {
		uint64_t at = header->attrs.offset + i * header->attr_size;

		if (!copy_at(file, at, attr, sizeof attr) ||
		    !copy_at(file, at + header->attr_size - sizeof ids, &ids, sizeof ids))
			return refuse(file, "it ends within its list of events");
		ids.size = upmu_least(ids.size, sizeof file->window);

		const uint8_t *bytes = bytes_at(file, ids.offset, ids.size);
		result = upmu_perf_note_attr(&file->perf, attr, sizeof attr, bytes,
		                             bytes ? ids.size : 0);
	}
	return result;
}

static void read_build_ids(struct file *file, const struct upmu_perf_file_header *header)
{
	uint64_t bit = UINT64_C(1) << UPMU_PERF_FEATURE_BUILD_ID;
	size_t index = (size_t)__builtin_popcountll(header->features[0] & (bit - 1));
	struct upmu_perf_section section;
	struct perf_event_header record;

	if (!(header->features[0] & bit))
		return;
	if (!copy_at(file, header->data.offset + header->data.size + index * sizeof section,
	             &section, sizeof section) ||
	    section.offset > file->size || section.size > file->size - section.offset) {
		UPMU_WARN(file->perf.trace,
		          "%s was cut short before its build ids, so files are not checked against "
		          "them",
		          file->name);
		return;
	}
	for (uint64_t at = section.offset; at < section.offset + section.size; at += record.size) {
		const uint8_t *bytes;

		if (!copy_at(file, at, &record, sizeof record) || record.size < sizeof record ||
		    !(bytes = bytes_at(file, at, record.size)))
			return;
		upmu_perf_note_build_id(&file->perf, bytes, record.size);
	}
}

static int read_file(struct file *file)
{
	struct upmu_perf_file_header header = {0};

	if (!file->size)
		return refuse(file, "it is empty");
	copy_at(file, 0, &header, upmu_least(sizeof header, file->size));
	if (header.magic == __builtin_bswap64(UPMU_PERF_MAGIC))
		return refuse(file, "it was recorded on a big-endian machine");
	if (header.magic != UPMU_PERF_MAGIC)
		return refuse(file, "it does not begin as perf.data does, with PERFILE2");
	if (header.size == UPMU_PERF_PIPE_HEADER_BYTES && file->size >= header.size)
		return read_records(file, header.size, file->size, false);
	if (file->size < sizeof header)
		return refuse(file, "it ends within its header");

	int result = read_attrs(file, &header);
	if (result)
		return result;
	if (header.data.offset < sizeof header || header.data.offset > file->size)
		return refuse(file, "its header puts its records outside the file");
	/* A recorder that was killed never wrote the size. */
	if (!header.data.size || header.data.size > file->size - header.data.offset)
		return read_records(file, header.data.offset, file->size, true);
	read_build_ids(file, &header);
	return read_records(file, header.data.offset, header.data.offset + header.data.size, false);
}

static int interpret(struct upmu_perf *perf)
{
	struct upmu_trace *trace = perf->trace;
	const char *remark = upmu_trace_warning(trace, 0);

	if (!perf->has_metadata || !trace->sources.count)
		return UPMU_FAIL(
			ENODATA, ("%s holds no CoreSight trace", trace->name),
			("%s", remark ?: "it describes no tracer"),
			("record with `perf record -e cs_etm//u`, or simpleperf's cs-etm"));
	trace->contexts_name_threads = true;
	upmu_perf_build_spaces(perf);
	upmu_perf_build_buffers(perf);
	if (perf->lost_records)
		UPMU_WARN(trace,
		          "the kernel dropped %" PRIu64 " records, which may have told of mappings",
		          perf->lost_records);
	if (perf->bad_records)
		UPMU_WARN(trace, "%" PRIu64 " malformed records are left out", perf->bad_records);
	if (!trace->buffers.count)
		UPMU_WARN(trace, "%s describes its tracers, but they wrote nothing", trace->name);
	return 0;
}

int upmu_perf_data_read(struct upmu_trace *trace, uint64_t file_bytes)
{
	struct file *file = malloc(sizeof *file);

	if (!file)
		return UPMU_FAIL_MEMORY();
	memset(file, 0, offsetof(struct file, window));
	file->perf.trace = trace;
	file->name = trace->name;
	file->size = file_bytes;

	int result = read_file(file);
	if (!result && !file->perf.arena.failed)
		result = interpret(&file->perf);
	trace->arena.failed |= file->perf.arena.failed;
	upmu_unzstd_close(file->unzstd);
	upmu_arena_free(&file->perf.arena);
	free(file);
	return result;
}
