/* SPDX-License-Identifier: MIT */
/*
 * The layout of perf.data, for readers and writers. Records of types below 64 are the kernel's, as
 * <linux/perf_event.h> describes them, and end with the fields that sample_id_all adds.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#define UPMU_PERF_MAGIC UINT64_C(0x32454c4946524550) /* "PERFILE2" */

struct upmu_perf_section {
	uint64_t offset;
	uint64_t size;
};

/*
 * A pipe has only the first two fields, and then records. In a file, the data is followed by a
 * section for each bit of `features`. A writer fills in `data.size` last.
 */
struct upmu_perf_file_header {
	uint64_t magic;
	uint64_t size;
	uint64_t attr_size; /* a perf_event_attr, and the section of its IDs */
	struct upmu_perf_section attrs;
	struct upmu_perf_section data;
	struct upmu_perf_section event_types;
	uint64_t features[4];
};

#define UPMU_PERF_PIPE_HEADER_BYTES 16

enum upmu_perf_feature {
	UPMU_PERF_FEATURE_BUILD_ID = 2, /* upmu_perf_build_id records */
	UPMU_PERF_FEATURE_ARCH = 6,
	UPMU_PERF_FEATURE_AUXTRACE = 18,
};

enum upmu_perf_record {
	UPMU_PERF_RECORD_HW_ID = 21, /* PERF_RECORD_AUX_OUTPUT_HW_ID, since Linux 5.16 */
	UPMU_PERF_RECORD_ATTR = 64,  /* a perf_event_attr, then its IDs */
	UPMU_PERF_RECORD_TRACING_DATA = 66,
	UPMU_PERF_RECORD_BUILD_ID = 67,
	UPMU_PERF_RECORD_FINISHED_ROUND = 68,
	UPMU_PERF_RECORD_AUXTRACE_INFO = 70,
	UPMU_PERF_RECORD_AUXTRACE = 71,
	UPMU_PERF_RECORD_TIME_CONV = 79,
	UPMU_PERF_RECORD_COMPRESSED = 81,  /* a piece of one zstd stream of records */
	UPMU_PERF_RECORD_COMPRESSED2 = 83, /* the same, after its length in 8 bytes */
	/* simpleperf's own have the high half of their size in `misc`. */
	UPMU_PERF_RECORD_FIRST_SIMPLEPERF = 32768,
};

#define UPMU_PERF_MISC_MMAP_BUILD_ID (1 << 14)
#define UPMU_PERF_MISC_BUILD_ID_SIZE (1 << 15)
#define UPMU_PERF_AUX_RAW 0x100 /* one tracer's stream, without frames */

/* In an MMAP record the file's name follows. */
struct upmu_perf_mmap {
	struct perf_event_header header;
	int32_t pid;
	int32_t tid;
	uint64_t address;
	uint64_t length;
	uint64_t offset;
};

struct upmu_perf_mmap2 {
	struct upmu_perf_mmap mmap;
	/* Without UPMU_PERF_MISC_MMAP_BUILD_ID, these three hold the device and the inode. */
	uint8_t build_id_size;
	uint8_t reserved[3];
	uint8_t build_id[20];
	uint32_t prot;
	uint32_t flags;
};

/* In a COMM record the name follows. ITRACE_START is the same without one. */
struct upmu_perf_task {
	struct perf_event_header header;
	int32_t pid;
	int32_t tid;
};

/* And EXIT. */
struct upmu_perf_fork {
	struct perf_event_header header;
	int32_t pid;
	int32_t parent_pid;
	int32_t tid;
	int32_t parent_tid;
	uint64_t time;
};

/* A stretch of the AUX area that was written without a break. */
struct upmu_perf_aux {
	struct perf_event_header header;
	uint64_t offset;
	uint64_t size;
	uint64_t flags;
};

/* `size` bytes of the AUX area follow, which `header.size` does not count. */
struct upmu_perf_auxtrace {
	struct perf_event_header header;
	uint64_t size; /* padded to 8 */
	uint64_t offset;
	uint64_t reference;
	uint32_t index;
	int32_t tid;
	int32_t cpu; /* -1 for a thread's area */
	uint32_t reserved;
};

struct upmu_perf_hw_id {
	struct perf_event_header header;
	uint8_t trace_id;
	uint8_t sink[4];
	uint8_t reserved[2];
	uint8_t version; /* the major in the high four bits; 0.1 added the sink */
};

/* The file's name follows. */
struct upmu_perf_build_id {
	struct perf_event_header header;
	int32_t pid;
	uint8_t build_id[20];
	uint8_t size; /* with UPMU_PERF_MISC_BUILD_ID_SIZE */
	uint8_t reserved[3];
};

struct upmu_perf_time_conv {
	struct perf_event_header header;
	uint64_t shift;
	uint64_t multiplier;
	uint64_t zero;
	/* Old releases end here. */
	uint64_t cycles;
	uint64_t mask;
	uint8_t has_zero;
	uint8_t is_short;
	uint8_t reserved[6];
};

#define UPMU_PERF_AUXTRACE_CORESIGHT 3
#define UPMU_PERF_CORESIGHT_VERSION 2 /* the newest */

/*
 * For each CPU, 64-bit words follow: a magic number, the CPU, from version 1 the count of its
 * parameters, and those.
 */
struct upmu_perf_auxtrace_info {
	struct perf_event_header header;
	uint32_t type;
	uint32_t reserved;
	uint64_t version;
	uint32_t cpu_count;
	uint32_t pmu_type;
	uint64_t is_snapshot;
};

#define UPMU_PERF_MAGIC_ETM3 UINT64_C(0x3030303030303030) /* and PTM */
#define UPMU_PERF_MAGIC_ETM4 UINT64_C(0x4040404040404040)
#define UPMU_PERF_MAGIC_ETE UINT64_C(0x5050505050505050)

enum upmu_perf_etm3_parameter {
	UPMU_PERF_ETMCR,
	UPMU_PERF_ETMTRACEIDR,
	UPMU_PERF_ETMCCER,
	UPMU_PERF_ETMIDR,
	UPMU_PERF_ETM3_PARAMETERS,
};

/* After either kind's last may come a 1, to say that timestamps count the virtual timer. */
enum upmu_perf_etm4_parameter {
	UPMU_PERF_TRCCONFIGR,
	UPMU_PERF_TRCTRACEIDR,
	UPMU_PERF_TRCIDR0,
	UPMU_PERF_TRCIDR1,
	UPMU_PERF_TRCIDR2,
	UPMU_PERF_TRCIDR8,
	UPMU_PERF_TRCAUTHSTATUS,
	UPMU_PERF_ETM4_PARAMETERS,
	UPMU_PERF_TRCDEVARCH = UPMU_PERF_ETM4_PARAMETERS,
	UPMU_PERF_ETE_PARAMETERS,
};
