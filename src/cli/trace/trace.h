/* SPDX-License-Identifier: MIT */
/* What the subcommands of `upmu trace` share: opening a recording, and saying how it went. */
#ifndef UPMU_CLI_TRACE_TRACE_H
#define UPMU_CLI_TRACE_TRACE_H

#include <upmu/trace.h>

#include "cli/options.h"
#include "cli/output/buffer.h"

extern const struct subcommand trace_record_subcommand;
extern const struct subcommand trace_decode_subcommand;
extern const struct subcommand trace_report_subcommand;

/* Starts zeroed. */
struct trace_flags {
	const char *symfs;
	const char *vmlinux;
	const char *build_id_cache;
	long threads; /* 0 for the default */
};

enum {
	TRACE_OPTION_SYMFS = OPTION_FIRST_LONG,
	TRACE_OPTION_VMLINUX,
	TRACE_OPTION_BUILD_ID_CACHE,
	TRACE_OPTION_THREADS,
	TRACE_OPTION_FIRST_OWN,
};

/* Rows for a table of options. */
/* clang-format off */
#define TRACE_OPTIONS \
	{TRACE_OPTION_SYMFS, "symfs", "DIR", \
	 "seek mapped files beneath DIR, by their path and then by their name", NULL}, \
	{TRACE_OPTION_VMLINUX, "vmlinux", "FILE", "the kernel's ELF image", NULL}, \
	{TRACE_OPTION_BUILD_ID_CACHE, "buildid-dir", "DIR", \
	 "perf's build-id cache (default: ~/.debug)", NULL}, \
	{TRACE_OPTION_THREADS, "threads", "N", \
	 "decode in N threads (default: one a CPU, up to 8)", NULL}
/* clang-format on */

/* Takes the current option, which is one of those. */
int trace_take_option(const struct option_parser *parser, struct trace_flags *flags);
unsigned trace_thread_count(const struct trace_flags *flags);

/* "-" is standard input. Prints the failure, or the recording's warnings. */
int trace_open(const char *input, const struct trace_flags *flags, struct upmu_trace **trace);

/* A line on standard error, once a run has been long. It does nothing unless that is a terminal. */
struct progress {
	bool is_wanted;
	bool is_shown;
	uint64_t began_ns;
	uint64_t shown_ns;
};

struct progress progress_begin(void);
void progress_show(struct progress *progress, uint64_t done, uint64_t total);
void progress_end(struct progress *progress);

/* The gaps and the damage that decoding met. Starts zeroed but for `trace`. */
struct troubles {
	struct upmu_trace *trace;
	struct gap_cause *causes;
	size_t cause_count;
	struct damage *damages; /* the first few in the recording */
	size_t damage_count;
};

/* Cheap for a batch that has neither. */
void troubles_note(struct troubles *troubles, const struct upmu_trace_batch *batch);
/* A line for each, after `prefix`. */
void troubles_put(struct troubles *troubles, const struct upmu_trace_totals *totals,
                  const char *prefix, struct buffer *out);
void troubles_free(struct troubles *troubles);

#endif
