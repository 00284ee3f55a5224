/* SPDX-License-Identifier: MIT */
/* Decoding a capture of GCC's cc1, beside OpenCSD: bench-trace UPMU SNAPSHOT */
#include <limits.h>
#include <opencsd/c_api/opencsd_c_api.h>
#include <string.h>
#include <sys/stat.h>
#include <upmu/trace.h>

#include "programs.h"

#define MIB ((size_t)1 << 20)
#define TRACE_FILE "cstrace.bin"

struct counts {
	uint64_t ranges;
	uint64_t instructions;
};

struct file {
	uint8_t *bytes;
	size_t size;
};

/* As the snapshot describes them. Only the tracer with ID 0x12 wrote anything. */
static const ocsd_etmv4_cfg tracer = {
	.reg_idr0 = 0x28000ea1,
	.reg_idr1 = 0x4100f400,
	.reg_idr2 = 0x488,
	.reg_configr = 1,
	.reg_traceidr = 0x12,
	.arch_ver = ARCH_V8,
	.core_prof = profile_CortexA,
};
static struct {
	const char *name;
	uint64_t address;
	struct file file;
} dumps[] = {
	{"cc1.init_dump.bin", 0x4001d8, {0}},
	{"cc1.text_dump.bin", 0x400200, {0}},
	{"cc1__libc_freeres_fn_dump.bin", 0x5ce9c0, {0}},
	{"cc1__libc_thread_freeres_fn_dump.bin", 0x5cf610, {0}},
	{"cc1.fini_dump.bin", 0x5cf700, {0}},
};

static char upmu[PATH_MAX], snapshot[PATH_MAX], scratch[PATH_MAX];
static struct file capture;
static struct counts our_counts, their_counts;
static double peak_kib;

static struct file read_file(const char *name)
{
	char path[2 * PATH_MAX];
	struct stat status;

	snprintf(path, sizeof path, "%s/%s", snapshot, name);
	FILE *stream = fopen(path, "rb");
	REQUIRE(stream && fstat(fileno(stream), &status) == 0);

	struct file file = {malloc((size_t)status.st_size), (size_t)status.st_size};
	REQUIRE(file.bytes && fread(file.bytes, 1, file.size, stream) == file.size);
	fclose(stream);
	return file;
}

static ocsd_datapath_resp_t count_theirs(const void *context, const ocsd_trc_index_t index,
                                         const uint8_t id, const ocsd_generic_trace_elem *element)
{
	(void)context, (void)index, (void)id;
	if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE) {
		their_counts.ranges++;
		their_counts.instructions += element->num_instr_range;
	}
	return OCSD_RESP_CONT;
}

/* It is given the trace and the code in memory, while upmu reads its files. */
static double opencsd(void)
{
	double began = now_ns(CLOCK_MONOTONIC);
	dcd_tree_handle_t tree =
		ocsd_create_dcd_tree(OCSD_TRC_SRC_FRAME_FORMATTED, OCSD_DFRMTR_FRAME_MEM_ALIGN);
	uint32_t taken;
	unsigned char id;

	their_counts = (struct counts){0};
	REQUIRE(!ocsd_dt_create_decoder(tree, OCSD_BUILTIN_DCD_ETMV4I, OCSD_CREATE_FLG_FULL_DECODER,
	                                &tracer, &id));
	for (size_t i = 0; i < LENGTH(dumps); i++)
		REQUIRE(!ocsd_dt_add_buffer_mem_acc(tree, dumps[i].address, OCSD_MEM_SPACE_ANY,
		                                    dumps[i].file.bytes,
		                                    (uint32_t)dumps[i].file.size));
	REQUIRE(!ocsd_dt_set_gen_elem_outfn(tree, count_theirs, NULL));
	ocsd_dt_process_data(tree, OCSD_OP_DATA, 0, (uint32_t)capture.size, capture.bytes, &taken);
	REQUIRE(taken == capture.size);
	ocsd_dt_process_data(tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
	ocsd_destroy_dcd_tree(tree);
	return (now_ns(CLOCK_MONOTONIC) - began) / 1e6;
}

static int count_ours(const struct upmu_trace_batch *batch, void *context)
{
	struct counts counts = our_counts;

	(void)context;
	if (!batch->other_kinds) {
		counts.ranges += batch->count;
		for (size_t i = 0; i < batch->count; i++)
			counts.instructions += batch->elements[i].count;
	}
	for (size_t i = 0; batch->other_kinds && i < batch->count; i++)
		if (batch->elements[i].kind == UPMU_TRACE_RANGE) {
			counts.ranges++;
			counts.instructions += batch->elements[i].count;
		}
	our_counts = counts;
	return 0;
}

static double decode(const char *path, unsigned threads)
{
	struct upmu_trace_decoding decoding = {
		.size = sizeof decoding, .on_batch = count_ours, .threads = threads};
	double began = now_ns(CLOCK_MONOTONIC);
	struct upmu_trace *trace;

	our_counts = (struct counts){0};
	REQUIRE(upmu_trace_open(&trace, path, NULL) == 0);
	REQUIRE(upmu_trace_decode(trace, &decoding, NULL) == 0);
	upmu_trace_close(trace);
	return (now_ns(CLOCK_MONOTONIC) - began) / 1e6;
}

static double library(void)
{
	return decode(snapshot, 1);
}

static double command(const char *format, const char *threads, const char *path)
{
	struct cost cost =
		RUN_SILENT(upmu, "trace", "decode", "--format", format, "--threads", threads, path);

	peak_kib = cost.peak_kib > peak_kib ? cost.peak_kib : peak_kib;
	return cost.wall_ns / 1e6;
}

static double summary(void)
{
	return command("summary", "1", snapshot);
}

static double ranges(void)
{
	return command("ranges", "1", snapshot);
}

static double lister(void)
{
	return RUN_SILENT("trc_pkt_lister", "-ss_dir", snapshot, "-decode_only", "-logstdout")
	               .wall_ns /
	       1e6;
}

/* Each defines a contestant that decodes one of the long snapshots. */
#define LONG_COMMAND(name, threads, folder)                                                        \
	static double name(void)                                                                   \
	{                                                                                          \
		return command("summary", threads, folder);                                        \
	}
#define LONG_LIBRARY(name, threads)                                                                \
	static double name(void)                                                                   \
	{                                                                                          \
		return decode("256", threads);                                                     \
	}

LONG_COMMAND(one_thread, "1", "256")
LONG_COMMAND(two_threads, "2", "256")
LONG_COMMAND(tenth, "2", "100")
LONG_COMMAND(whole, "2", "1024")
LONG_LIBRARY(one_thread_counting, 1)
LONG_LIBRARY(two_threads_counting, 2)

/* The snapshot, with its trace repeated to that many MiB. */
static void write_long(const char *mebibytes)
{
	char path[PATH_MAX];

	RUN("cp", "-R", "--no-preserve=mode", snapshot, mebibytes);
	snprintf(path, sizeof path, "%s/" TRACE_FILE, mebibytes);

	FILE *stream = fopen(path, "wb");
	REQUIRE(stream);
	for (size_t left = strtoul(mebibytes, NULL, 10) * MIB; left;) {
		size_t count = left < capture.size ? left : capture.size;

		REQUIRE(fwrite(capture.bytes, 1, count, stream) == count);
		left -= count;
	}
	/* So that writing it back does not take a CPU during the race. */
	REQUIRE(fflush(stream) == 0 && fsync(fileno(stream)) == 0 && fclose(stream) == 0);
}

static void race_short(void)
{
	double best[3];

	race(15, 3, (contestant *const[]){opencsd, library, summary}, best);
	REQUIRE(our_counts.ranges && our_counts.ranges == their_counts.ranges &&
	        our_counts.instructions == their_counts.instructions);
	report_better("cc1-a, one thread, counting each range", "ms", best[1], "OpenCSD, the same",
	              best[0], 35);
	report_better("decode --format summary --threads 1", "ms", best[2], "OpenCSD, counting",
	              best[0], 25);
	race(2, 2, (contestant *const[]){lister, ranges}, best);
	report_better("decode --format ranges --threads 1", "ms", best[1],
	              "trc_pkt_lister -decode_only", best[0], 60);
}

static void race_long(void)
{
	double best[4];

	write_long("256");
	race(4, 4,
	     (contestant *const[]){one_thread, two_threads, one_thread_counting,
	                           two_threads_counting},
	     best);
	report_better("256 MiB of one stream, summary, two threads", "ms", best[1], "one thread",
	              best[0], 1.7);
	report_better("the same, counting each range", "ms", best[3], "one thread", best[2], 1.7);
	write_long("100");
	write_long("1024");
	peak_kib = 0;
	race(3, 2, (contestant *const[]){tenth, whole}, best);
	report_within("1 GiB, summary, two threads", "ms", best[1], "100 MiB", best[0], 11);
	report_within("its peak memory", "MiB", peak_kib / 1024, "the limit", 256, 1);
}

static void remove_scratch(void)
{
	RUN("rm", "-rf", scratch);
}

int main(int argc, char **argv)
{
	REQUIRE(argc >= 3 && realpath(argv[1], upmu));
	if (!realpath(argv[2], snapshot)) {
		printf("trace: left out, since the capture %s is absent\n", argv[2]);
		return 0;
	}
	capture = read_file(TRACE_FILE);
	for (size_t i = 0; i < LENGTH(dumps); i++)
		dumps[i].file = read_file(dumps[i].name);
	/* The lister leaves a log where it runs. */
	snprintf(scratch, sizeof scratch, "%s/upmu-bench-XXXXXX", getenv("TMPDIR") ?: "/var/tmp");
	REQUIRE(mkdtemp(scratch) && atexit(remove_scratch) == 0 && chdir(scratch) == 0);

	const char *part = getenv("UPMU_BENCH_PART") ?: "";
	if (strcmp(part, "long") != 0)
		race_short();
	if (strcmp(part, "short") != 0)
		race_long();
	return 0;
}
