/* SPDX-License-Identifier: MIT */
/* The decoder's layers alone, and whole recordings cut at any byte or split at every sync. */
#include <fcntl.h>
#include <glob.h>

#include "check.h"
#include "digest.h"
#include "os/files.h"
#include "tree.h"

#define SYNC 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80
/* Trace Info, then 0x1000 with an AArch64 context. */
#define START SYNC, 0x01, 0x00, 0x82, 0x00, 0x08, 0x00, 0x00, 0x30
#define FRAME_SYNC 0xff, 0xff, 0xff, 0x7f
/* ID 0x10; 0xa1; 0xb3, whose bit 0 is a flag; 0xc1; ID 0x12, but late; 0xd1; 0xe0 0xe1; ID 0. */
#define FRAME_HEAD 0x21, 0xa1, 0xb2, 0xc1, 0x25, 0xd1
#define FRAME_TAIL 0xe0, 0xe1, 0x01, 0, 0, 0, 0, 0, 0, 0x06
#define FRAME_TEXT "10:a1 10:b3 10:c1 10:d1 12:e0 12:e1 "
#define NOP 0xd503201f

static const struct upmu_trace_tracer tracer = {
	.size = sizeof tracer, .trcidr0 = 0x28000ea1, .trcidr1 = 0x4100f403, .trcidr2 = 0x488};
static char seen[1024];

#define SEE(...) snprintf(seen + strlen(seen), sizeof seen - strlen(seen), __VA_ARGS__)

static int see_bytes(int trace_id, const uint8_t *bytes, size_t count, void *context)
{
	(void)context;
	if (trace_id == UPMU_TRACE_BARRIER)
		SEE("barrier ");
	for (size_t i = 0; i < count; i++)
		SEE("%x:%x ", trace_id, bytes[i]);
	return 0;
}

static void expect_frames(const uint8_t *bytes, size_t size, bool from_port, const char *expected)
{
	for (size_t piece = 1; piece <= size; piece++) {
		struct upmu_trace_frames_options options = {sizeof options, from_port};
		struct upmu_trace_frames *frames;

		*seen = '\0';
		assert_int_equal(upmu_trace_frames_open(&frames, &options), 0);
		for (size_t at = 0; at < size; at += piece)
			upmu_trace_frames_feed(frames, bytes + at, upmu_least(piece, size - at),
			                       see_bytes, NULL);
		upmu_trace_frames_close(frames);
		assert_string_equal(seen, expected);
	}
}

static void frames_with_barriers_and_syncs(void **state)
{
	const uint8_t memory[] = {FRAME_HEAD, FRAME_TAIL, FRAME_SYNC, FRAME_SYNC,
	                          FRAME_SYNC, FRAME_SYNC, FRAME_HEAD, FRAME_TAIL};
	const uint8_t port[] = {0x21,       0x55,       0x55,       FRAME_SYNC, FRAME_HEAD,
	                        0xff,       0x7f,       FRAME_TAIL, FRAME_SYNC, FRAME_SYNC,
	                        FRAME_SYNC, FRAME_SYNC, FRAME_HEAD, FRAME_TAIL};

	(void)state;
	expect_frames(memory, sizeof memory, false, FRAME_TEXT "barrier " FRAME_TEXT);
	expect_frames(port, sizeof port, true, FRAME_TEXT FRAME_TEXT);
}

static int see_elements(const struct upmu_trace_batch *batch, void *context)
{
	(void)context;
	for (size_t i = 0; i < batch->count; i++) {
		const struct upmu_trace_element *element = &batch->elements[i];

		if (element->kind == UPMU_TRACE_RANGE)
			SEE("%x-%x%c ", (int)element->address, (int)element->end,
			    "NE"[element->flags & 1]);
		if (element->kind == UPMU_TRACE_GAP)
			SEE("gap@%x ", (int)element->address);
		if (element->kind == UPMU_TRACE_LOSS)
			SEE("loss%d@%d ", element->detail, (int)element->value);
	}
	return 0;
}

static void a_flow_goes_on_after_a_gap_and_damage(void **state)
{
	/* B.EQ goes back to the first. */
	const uint32_t code[] = {NOP, 0x54ffffe0, NOP};
	const uint8_t stream[] = {0x55,  START, 0xf9, 0xf7, 0x08, 0xf7,
	                          START, 0xf7,  0x00, 0x05, 0xf7};

	(void)state;
	for (size_t piece = 1; piece <= sizeof stream; piece++) {
		struct upmu_trace_totals totals = UPMU_INIT(upmu_trace_totals);
		struct upmu_trace_flow *flow;

		*seen = '\0';
		assert_int_equal(upmu_trace_flow_open(&flow, &tracer, see_elements, NULL), 0);
		assert_int_equal(upmu_trace_flow_map(flow, 0x1000, code, sizeof code), 0);
		for (size_t at = 0; at < sizeof stream; at += piece)
			upmu_trace_flow_feed(flow, stream + at,
			                     upmu_least(piece, sizeof stream - at));
		assert_int_equal(upmu_trace_flow_end(flow, &totals), 0);
		upmu_trace_flow_close(flow);
		assert_string_equal(seen, "1000-1008E 1000-1008N 1008-100cE gap@100c loss2@23 "
		                          "1000-1008E loss0@0 ");
		assert_int_equal(totals.lost_branches, 2);
		assert_int_equal(totals.skipped_bytes, 4);
	}
}

static void more_blocks_than_the_table_holds(void **state)
{
	enum {
		BLOCKS = 600000,
		ALL_N = 0xf8
	};
	static uint32_t code[BLOCKS];
	static uint8_t atoms[BLOCKS / 3];
	const uint8_t start[] = {START};
	struct digest digest = {.totals.size = sizeof digest.totals};
	struct upmu_trace_flow *flow;

	(void)state;
	for (size_t i = 0; i < BLOCKS; i++)
		code[i] = 0x54000040;
	memset(atoms, ALL_N, sizeof atoms);
	assert_int_equal(upmu_trace_flow_open(&flow, &tracer, digest_batch, &digest), 0);
	upmu_trace_flow_map(flow, 0x1000, code, sizeof code);
	upmu_trace_flow_feed(flow, start, sizeof start);
	upmu_trace_flow_feed(flow, atoms, sizeof atoms);
	assert_int_equal(digest.instructions, BLOCKS);
	assert_int_equal(digest.counts[UPMU_TRACE_GAP], 0);
	upmu_trace_flow_feed(flow, atoms, 1);
	assert_int_equal(digest.counts[UPMU_TRACE_GAP], 1);
	upmu_trace_flow_close(flow);
}

static void threads_give_what_one_gives(void **state)
{
	size_t right_guesses = 0, wrong_guesses = 0;
	glob_t found;

	(void)state;
	assert_int_equal(
		glob(UPMU_PATH("%s/*/expected.ranges*", shared_fixture("etm")), 0, NULL, &found),
		0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct digest alone, together;
		struct upmu_trace *trace;

		*strrchr(found.gl_pathv[i], '/') = '\0';
		assert_int_equal(upmu_trace_open(&trace, found.gl_pathv[i], NULL), 0);
		assert_int_equal(digest_recording(trace, 1, true, &alone), 0);
		assert_int_equal(digest_recording(trace, 3, false, &together), 0);
		assert_true(digests_agree(&alone, &together));
		right_guesses += trace->right_guesses;
		wrong_guesses += trace->wrong_guesses;
		upmu_trace_close(trace);
	}
	globfree(&found);
	assert_true(right_guesses > 150 && right_guesses > 5 * wrong_guesses);
}

static int stop_soon(const struct upmu_trace_batch *batch, void *calls)
{
	(void)batch;
	return ++*(int *)calls == 3 ? 7 : 0;
}

static void a_callback_stops_every_thread(void **state)
{
	struct upmu_trace *trace;

	(void)state;
	assert_int_equal(upmu_trace_open(&trace, shared_fixture("etm/cc1-a"), NULL), 0);
	for (unsigned threads = 1; threads <= 4; threads++) {
		int calls = 0;
		struct upmu_trace_decoding decoding = {.size = sizeof decoding,
		                                       .on_batch = stop_soon,
		                                       .context = &calls,
		                                       .threads = threads};

		assert_int_equal(upmu_trace_decode(trace, &decoding, NULL), 7);
		assert_int_equal(calls, 3);
	}
	upmu_trace_close(trace);
}

/* Every byte with UPMU_TRACE_EVERY_CUT set, and otherwise some hundreds of them. */
static void cut_everywhere(const char *capture, const char *file)
{
	const char *input = strstr(file, "perf.data") ? file : "";
	uint64_t ranges = UINT64_MAX;
	int status;

	pid_t child = fork();
	if (!child)
		_exit(execlp("cp", "cp", "-RT", "--no-preserve=mode", shared_fixture(capture),
		             tree_root(), NULL));
	assert_true(waitpid(child, &status, 0) == child && !status);

	int fd = open(tree_path("%s", file), O_WRONLY | O_CLOEXEC);
	off_t size = lseek(fd, 0, SEEK_END),
	      step = getenv("UPMU_TRACE_EVERY_CUT") ? 1 : size / 300 | 1;
	assert_true(size > 0);
	for (; size >= 0; size -= step) {
		struct upmu_trace *trace;
		struct digest digest;

		assert_int_equal(ftruncate(fd, size), 0);
		if (upmu_trace_open(&trace, tree_path("%s", input), NULL)) {
			assert_true(ranges != UINT64_MAX && *upmu_last_error()->why);
			continue;
		}
		assert_int_equal(digest_recording(trace, 1, true, &digest), 0);
		assert_true(digest.totals.ranges <= ranges);
		ranges = digest.totals.ranges;
		upmu_trace_close(trace);
	}
	close(fd);
}

static void a_capture_may_be_cut_at_any_byte(void **state)
{
	(void)state;
	shared_fixture("etm");
	tree_root();
	cut_everywhere("etm/ete_spec_1", "session1.bin");
	cut_everywhere("etm/ete_ip", "session1.bin");
	cut_everywhere("etm/a57_single_step", "CSTMC_TRACE_FIFO.bin");
	cut_everywhere("etm/simpleperf-etm4", "perf.data");
	cut_everywhere("etm/simpleperf-ete-small", "perf.data");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_with_barriers_and_syncs),
		cmocka_unit_test(a_flow_goes_on_after_a_gap_and_damage),
		cmocka_unit_test(more_blocks_than_the_table_holds),
		cmocka_unit_test(threads_give_what_one_gives),
		cmocka_unit_test(a_callback_stops_every_thread),
		cmocka_unit_test(a_capture_may_be_cut_at_any_byte),
	};

	return RUN_TESTS(tests);
}
