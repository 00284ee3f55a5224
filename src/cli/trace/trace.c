/* SPDX-License-Identifier: MIT */
/* upmu trace SUBCOMMAND */
#include "cli/trace/trace.h"

#include <sched.h>
#include <unistd.h>

#include "cli/family.h"
#include "cli/output/escape.h"
#include "cli/output/terminal.h"

/* Each has a table of its own, and delivery is one at a time, so more gain little. */
#define MOST_DEFAULT_THREADS 8
#define PROGRESS_DELAY_NS (500 * NS_PER_MS)
#define PROGRESS_PERIOD_NS (200 * NS_PER_MS)

static const struct subcommand *const members[] = {
	&trace_record_subcommand,
	&trace_decode_subcommand,
	&trace_report_subcommand,
};

static const struct family family = {"upmu trace", members, COUNT_OF(members)};

int trace_take_option(const struct option_parser *parser, struct trace_flags *flags)
{
	switch (parser->option->id) {
	case TRACE_OPTION_SYMFS:
		flags->symfs = parser->value;
		return 0;
	case TRACE_OPTION_VMLINUX:
		flags->vmlinux = parser->value;
		return 0;
	case TRACE_OPTION_BUILD_ID_CACHE:
		flags->build_id_cache = parser->value;
		return 0;
	default:
		return option_number(parser, 1, UPMU_TRACE_MAX_THREADS, "threads", &flags->threads);
	}
}

unsigned trace_thread_count(const struct trace_flags *flags)
{
	cpu_set_t cpus;

	if (flags->threads)
		return (unsigned)flags->threads;
	/* It fails only where there are more CPUs than the set has room for. */
	if (sched_getaffinity(0, sizeof cpus, &cpus) != 0 ||
	    CPU_COUNT(&cpus) > MOST_DEFAULT_THREADS)
		return MOST_DEFAULT_THREADS;
	return (unsigned)CPU_COUNT(&cpus);
}

int trace_open(const char *input, const struct trace_flags *flags, struct upmu_trace **trace)
{
	struct upmu_trace_options options = UPMU_INIT(upmu_trace_options);
	bool is_piped = strcmp(input, "-") == 0;
	struct buffer out = {0};
	const char *warning;

	options.symfs = flags->symfs;
	options.vmlinux = flags->vmlinux;
	options.build_id_cache = flags->build_id_cache;
	if (is_piped && isatty(STDIN_FILENO))
		return cli_misuse("it is a terminal", "pipe a recording in, or name its file",
		                  "cannot read a recording from standard input");
	if (is_piped ? upmu_trace_open_fd(trace, STDIN_FILENO, "standard input", &options)
	             : upmu_trace_open(trace, input, &options))
		return cli_fail_library(NULL);
	for (size_t i = 0; (warning = upmu_trace_warning(*trace, i)); i++) {
		buffer_text(&out, "upmu: ");
		escape_terminal(&out, warning);
		buffer_char(&out, '\n');
	}
	buffer_say(&out);
	return 0;
}

struct progress progress_begin(void)
{
	return (struct progress){.is_wanted = terminal_of(STDERR_FILENO).moves_cursor,
	                         .began_ns = cli_now_ns()};
}

void progress_show(struct progress *progress, uint64_t done, uint64_t total)
{
	struct buffer out = {0};
	uint64_t now = progress->is_wanted && total ? cli_now_ns() : 0;

	if (now < progress->began_ns + PROGRESS_DELAY_NS ||
	    now < progress->shown_ns + PROGRESS_PERIOD_NS)
		return;
	buffer_format(&out, "\rdecoding: %.0f%% of %.1f MiB, at %.1f MiB/s\033[K",
	              100.0 * (double)done / (double)total, (double)total / (1 << 20),
	              (double)done / (1 << 20) * 1e9 / (double)(now - progress->began_ns));
	buffer_say(&out);
	progress->shown_ns = now;
	progress->is_shown = true;
}

void progress_end(struct progress *progress)
{
	struct buffer out = {0};

	if (progress->is_shown)
		buffer_text(&out, "\r\033[K");
	buffer_say(&out);
	progress->is_shown = false;
}

static int run_trace(struct option_parser *parser)
{
	struct subcommand described = trace_subcommand;
	struct buffer epilogue = {0};

	family_describe(&family, &epilogue);
	described.epilogue = buffer_string(&epilogue);
	parser->subcommand = &described;

	int id = option_next(parser);
	parser->subcommand = &trace_subcommand;
	buffer_free(&epilogue);
	if (id < 0)
		return id;
	if (id == OPTION_END)
		return cli_misuse(
			"`upmu trace` does its work through subcommands",
			"try `upmu trace decode perf.data`; `upmu trace --help` lists all",
			"no subcommand was given");
	return family_run(&family, parser->value, parser->rest, parser->root);
}

static const struct option_spec no_options[] = {{0}};

const struct subcommand trace_subcommand = {
	.name = "trace",
	.summary = "Follow every branch that an Arm core took, from CoreSight trace",
	.usage = "SUBCOMMAND [ARGUMENTS]",
	.options = no_options,
	.run = run_trace,
};
