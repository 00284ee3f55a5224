/* SPDX-License-Identifier: MIT */
#include "cli/trace/progress.h"

#include <unistd.h>

#include "cli/cli.h"
#include "cli/output/terminal.h"

#define PROGRESS_DELAY_NS (500 * UPMU_NS_PER_MS)
#define PROGRESS_PERIOD_NS (200 * UPMU_NS_PER_MS)

struct progress progress_begin(void)
{
	return (struct progress){.is_wanted = terminal_of(STDERR_FILENO).moves_cursor,
	                         .began_ns = upmu_now_ns()};
}

void progress_show(struct progress *progress, uint64_t done, uint64_t total)
{
	struct buffer out = {0};
	uint64_t now = progress->is_wanted && total ? upmu_now_ns() : 0;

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
