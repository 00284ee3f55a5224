/* SPDX-License-Identifier: MIT */
#include "trace/streams.h"

#include <stdlib.h>
#include <unistd.h>

#include "os/files.h"
#include "trace/container/input.h"
#include "trace/legacy.h"

#define PIECE_BYTES ((size_t)32 * 1024)
/* A stream with no sync in this many bytes is cut anyway, and then decoded by one thread. */
#define MOST_PART_BYTES ((size_t)512 * 1024)
/* Enough for a decoder that starts at a sync to fall into step with one that came from before. */
#define OVERLAP_BYTES 128
#define SPECULATIVE_OVERLAP_BYTES 768

static struct upmu_cursor cursor_at_start(const struct upmu_trace *trace,
                                          const struct upmu_buffer *buffer)
{
	return (struct upmu_cursor){.trace = trace, .buffer = buffer, .fd = trace->fd};
}

static void close_cursor(struct upmu_cursor *cursor)
{
	if (cursor->trace && cursor->fd != cursor->trace->fd)
		close(cursor->fd);
	cursor->trace = NULL;
}

/* Gives how many bytes it read, without moving: 0 at the end. */
static ssize_t peek(struct upmu_cursor *cursor, uint8_t *bytes, size_t most)
{
	const struct upmu_buffer *buffer = cursor->buffer;

	while (cursor->within == buffer->extents[cursor->extent].bytes) {
		if (cursor->extent + 1 == buffer->extent_count)
			return 0;
		cursor->extent++;
		cursor->within = 0;
	}
	if (cursor->fd < 0) {
		int fd = upmu_os_open(buffer->path, 0);

		if (fd < 0)
			return UPMU_FAIL(-fd, ("cannot read the trace in %s", buffer->path),
			                 ("%s", upmu_errno_text(-fd)),
			                 ("check the file's permissions"));
		cursor->fd = fd;
	}

	const struct upmu_extent *extent = &buffer->extents[cursor->extent];
	size_t count = upmu_least(most, extent->bytes - cursor->within);
	int result = upmu_input_read(cursor->fd, buffer->path, bytes, count,
	                             extent->offset + cursor->within);
	return result ? result : (ssize_t)count;
}

void upmu_stream_free(struct upmu_stream *stream)
{
	if (!stream)
		return;
	upmu_legacy_close(stream->legacy);
	close_cursor(&stream->locator);
	free(stream);
}

struct tally {
	int trace_id;
	uint64_t count;
};

static int count_bytes(int trace_id, const uint8_t *bytes, size_t count, void *context)
{
	struct tally *tally = context;

	(void)bytes;
	tally->count += trace_id == tally->trace_id ? count : 0;
	return 0;
}

/* Moves over what of these bytes lies wholly before `offset`. False if that is not all. */
static bool pass_before(struct upmu_stream *stream, const uint8_t *bytes, size_t count,
                        uint64_t offset)
{
	struct upmu_cursor *cursor = &stream->locator;

	if (cursor->buffer->framing == UPMU_UNFRAMED) {
		size_t step = upmu_least(count, offset - stream->located);

		cursor->within += step;
		stream->located += step;
		return step == count;
	}
	for (size_t at = 0; at < count;) {
		struct upmu_trace_frames frames = cursor->frames;
		struct tally tally = {stream->source->dialect.trace_id, stream->located};
		struct upmu_frames_sink sink = {count_bytes, &tally, 0};
		size_t step = upmu_least(count - at, UPMU_FRAME_BYTES - frames.partial_count);

		step = upmu_frames_split(&frames, bytes + at, step, &sink);
		if (tally.count > offset)
			return false;
		cursor->frames = frames;
		cursor->within += step;
		stream->located = tally.count;
		at += step;
	}
	return true;
}

uint64_t upmu_stream_locate(struct upmu_stream *stream, uint64_t offset)
{
	struct upmu_cursor *cursor = &stream->locator;
	uint8_t bytes[4096];
	ssize_t count;

	do
		count = peek(cursor, bytes, sizeof bytes);
	while (count > 0 && offset >= stream->located &&
	       pass_before(stream, bytes, (size_t)count, offset));
	return cursor->buffer->extents[cursor->extent].offset + cursor->within;
}

static bool reserve(struct upmu_bytes *bytes, size_t more)
{
	if (bytes->capacity - bytes->count >= more)
		return true;

	size_t capacity =
		upmu_most(2 * bytes->capacity, upmu_most(bytes->count + more, PIECE_BYTES));
	uint8_t *data = realloc(bytes->data, capacity);
	if (data)
		*bytes = (struct upmu_bytes){data, bytes->count, capacity};
	return data;
}

static bool append(struct upmu_bytes *to, const uint8_t *bytes, size_t count)
{
	if (!reserve(to, count))
		return false;
	if (count)
		memcpy(to->data + to->count, bytes, count);
	to->count += count;
	return true;
}

static struct upmu_stream *new_stream(const struct upmu_streams *streams,
                                      const struct upmu_source *source)
{
	const struct upmu_trace *trace = streams->trace;
	const struct upmu_buffer *buffer = streams->cursor.buffer;
	struct upmu_stream *stream = malloc(sizeof *stream);

	if (!stream)
		return NULL;
	memset(stream, 0, offsetof(struct upmu_stream, state.queue));
	stream->source = source;
	stream->buffer_index = (size_t)(buffer - trace->buffers.items);
	stream->setting = (struct upmu_setting){
		.dialect = &source->dialect,
		.clock = source->shares_clock && trace->clock.multiplier ? &trace->clock : NULL,
		.time = buffer->time,
		.tid = buffer->tid,
		.contexts_name_threads = trace->contexts_name_threads,
	};
	stream->locator = cursor_at_start(trace, buffer);
	stream->locator.frames = streams->first_frames;
	return stream;
}

static int take_bytes(int trace_id, const uint8_t *bytes, size_t count, void *context)
{
	struct upmu_streams *streams = context;
	struct upmu_lane *lane = &streams->lanes[trace_id];

	if (!lane->source) {
		streams->totals.foreign_bytes += streams->is_first_pass ? count : 0;
		return 0;
	}
	lane->is_seen = streams->has_data = true;
	if (streams->wanted_id >= 0 && trace_id != streams->wanted_id)
		return 0;
	if (!lane->stream && !(lane->stream = new_stream(streams, lane->source)))
		return UPMU_FAIL_MEMORY();
	lane->is_open = true;
	streams->totals.stream_bytes += count;
	return append(&lane->bytes, bytes, count) ? 0 : UPMU_FAIL_MEMORY();
}

static int read_more(struct upmu_streams *streams)
{
	struct upmu_cursor *cursor = &streams->cursor;
	const struct upmu_buffer *buffer = cursor->buffer;

	if (streams->piece_at == streams->piece_count) {
		bool is_first = !cursor->extent && !cursor->within;
		ssize_t count = peek(cursor, streams->piece, PIECE_BYTES);

		if (count <= 0) {
			/* A sink writes whole frames, but a port's capture may end anywhere. */
			streams->totals.truncations +=
				streams->is_first_pass && buffer->framing == UPMU_FRAMED &&
				!cursor->frames.from_port && buffer->bytes % UPMU_FRAME_BYTES;
			streams->step = UPMU_AT_END;
			return (int)count;
		}
		if (is_first && buffer->framing == UPMU_FRAMED &&
		    upmu_frames_look_like_port(streams->piece, (size_t)count))
			cursor->frames.from_port = cursor->frames.seeks_sync = true;
		if (is_first)
			streams->first_frames = cursor->frames;
		cursor->within += (size_t)count;
		streams->piece_at = 0;
		streams->piece_count = (size_t)count;
	}

	const uint8_t *bytes = streams->piece + streams->piece_at;
	size_t count = streams->piece_count - streams->piece_at;
	if (buffer->framing == UPMU_UNFRAMED) {
		streams->piece_at += count;
		return take_bytes(buffer->source->dialect.trace_id, bytes, count, streams);
	}

	struct upmu_frames_sink sink = {take_bytes, streams, 0};
	streams->piece_at += upmu_frames_split(&cursor->frames, bytes, count, &sink);
	if (cursor->frames.at_barrier && streams->has_data) {
		streams->totals.truncations += streams->is_first_pass;
		streams->has_data = false;
		streams->step = UPMU_AT_BARRIER;
	}
	return sink.result;
}

static void begin_pass(struct upmu_streams *streams, const struct upmu_buffer *buffer,
                       int wanted_id)
{
	close_cursor(&streams->cursor);
	streams->cursor = cursor_at_start(streams->trace, buffer);
	streams->wanted_id = wanted_id;
	streams->has_data = false;
	streams->piece_at = streams->piece_count = 0;
	streams->step = UPMU_READING;
}

static void begin_buffer(struct upmu_streams *streams, const struct upmu_buffer *buffer)
{
	struct upmu_lane *lanes = streams->lanes;

	for (size_t i = 0; i < streams->id_count; i++)
		lanes[streams->ids[i]] = (struct upmu_lane){.bytes = lanes[streams->ids[i]].bytes};
	lanes[buffer->source->dialect.trace_id].source = buffer->source;
	UPMU_EACH(source, streams->trace->sources)
		if (buffer->framing != UPMU_UNFRAMED && source->sink == buffer->sink &&
		    !lanes[source->dialect.trace_id].source)
			lanes[source->dialect.trace_id].source = source;
	streams->id_count = 0;
	for (uint8_t id = 0; id < UPMU_TRACE_IDS; id++)
		if (lanes[id].source)
			streams->ids[streams->id_count++] = id;
	streams->done_before = streams->totals.buffer_bytes;
	streams->done_within = 0;
	streams->totals.buffers++;
	streams->totals.buffer_bytes += buffer->bytes;
	streams->totals.truncations += buffer->is_truncated;
	streams->is_first_pass = true;
	begin_pass(streams, buffer, streams->by_trace_id ? streams->ids[0] : -1);
}

/* False if there is none left. The first pass over a buffer shows which others it needs. */
static bool next_pass(struct upmu_streams *streams)
{
	for (size_t i = 0; streams->by_trace_id && i < streams->id_count; i++)
		if (streams->ids[i] > streams->wanted_id &&
		    streams->lanes[streams->ids[i]].is_seen) {
			streams->is_first_pass = false;
			begin_pass(streams, streams->cursor.buffer, streams->ids[i]);
			return true;
		}
	if (streams->next_buffer == streams->trace->buffers.count)
		return false;

	size_t next = streams->next_buffer++;
	if (streams->by_time)
		next = streams->trace->chronology[next];
	begin_buffer(streams, &streams->trace->buffers.items[next]);
	return true;
}

/* The lane's first `count` bytes, of which it keeps the last `overlap`. */
static int hand_out(struct upmu_streams *streams, struct upmu_lane *lane, struct upmu_part *part,
                    size_t count, size_t overlap)
{
	struct upmu_bytes spare = {part->bytes.data, 0, part->bytes.capacity};
	size_t gone = count - overlap;

	if (gone < lane->bytes.count &&
	    !append(&spare, lane->bytes.data + gone, lane->bytes.count - gone))
		return UPMU_FAIL_MEMORY();
	streams->done_within += gone;
	*part = (struct upmu_part){
		.stream = lane->stream,
		.bytes = {lane->bytes.data, count, lane->bytes.capacity},
		.offset = lane->offset,
		.overlap = lane->overlap,
		.is_first = !lane->has_begun,
		.progress = streams->done_before +
	                    upmu_least(streams->done_within + streams->done_within / 15,
	                               streams->cursor.buffer->bytes),
	};
	lane->bytes = spare;
	lane->offset += gone;
	lane->overlap = overlap;
	lane->has_begun = true;
	return 1;
}

static int cut_part(struct upmu_streams *streams, struct upmu_lane *lane, struct upmu_part *part)
{
	size_t count = lane->bytes.count, least = streams->part_bytes + lane->overlap;
	size_t overlap =
		lane->source->dialect.max_speculation ? SPECULATIVE_OVERLAP_BYTES : OVERLAP_BYTES;

	if (!streams->part_bytes || lane->source->protocol != UPMU_ETM4)
		return count >= PIECE_BYTES / 2 ? hand_out(streams, lane, part, count, 0) : 0;
	if (count <= least + overlap)
		return 0;

	const uint8_t *sync = upmu_find_sync(lane->bytes.data + least, count - least - overlap);
	if (sync)
		return hand_out(streams, lane, part, (size_t)(sync - lane->bytes.data) + overlap,
		                overlap);
	return count >= MOST_PART_BYTES ? hand_out(streams, lane, part, count, 0) : 0;
}

static int close_lane(struct upmu_streams *streams, struct upmu_lane *lane, struct upmu_part *part)
{
	bool is_end = streams->step == UPMU_AT_END, was_open = lane->is_open;

	if (is_end ? !lane->stream : !was_open)
		return 0;

	int result = hand_out(streams, lane, part, lane->bytes.count, 0);
	if (result < 0)
		return result;
	part->is_last = true;
	part->is_truncated = was_open && (!is_end || streams->cursor.buffer->is_truncated ||
	                                  streams->cursor.buffer->is_cut);
	part->ends_stream = is_end;
	lane->is_open = lane->has_begun = false;
	if (is_end)
		lane->stream = NULL;
	return result;
}

int upmu_streams_next(struct upmu_streams *streams, struct upmu_part *part)
{
	int result = 0;

	if (!streams->piece && !(streams->piece = malloc(PIECE_BYTES)))
		return UPMU_FAIL_MEMORY();
	while (!result) {
		if (streams->step == UPMU_BETWEEN_PASSES && !next_pass(streams))
			return 0;
		for (size_t i = 0; !result && i < streams->id_count; i++) {
			struct upmu_lane *lane = &streams->lanes[streams->ids[i]];

			result = cut_part(streams, lane, part);
			if (!result && streams->step != UPMU_READING)
				result = close_lane(streams, lane, part);
		}
		if (result)
			break;
		if (streams->step == UPMU_READING)
			result = read_more(streams);
		else
			streams->step =
				streams->step == UPMU_AT_END ? UPMU_BETWEEN_PASSES : UPMU_READING;
	}
	return result;
}

void upmu_streams_free(struct upmu_streams *streams)
{
	for (size_t id = 0; id < UPMU_TRACE_IDS; id++) {
		upmu_stream_free(streams->lanes[id].stream);
		free(streams->lanes[id].bytes.data);
	}
	close_cursor(&streams->cursor);
	free(streams->piece);
}
