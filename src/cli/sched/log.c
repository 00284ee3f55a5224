/* SPDX-License-Identifier: MIT */
#include "cli/sched/log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

int log_open(struct sched_log *log, const char *path, const char *policy)
{
	bool is_piped = path && strcmp(path, "-") == 0;

	*log = (struct sched_log){
		.fd = -1, .path = is_piped ? "standard output" : path, .policy = policy};
	if (!path)
		return 0;
	/* A restart, as by systemd, must not wipe out the record of the run that failed. */
	log->fd = is_piped ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
	                   : open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
	return log->fd < 0 ? fail_write(log->path, errno) : 0;
}

struct buffer *log_begin(struct sched_log *log, uint64_t now_ns, const char *action,
                         const char *reason)
{
	if (log->fd < 0)
		return NULL;
	buffer_char(&log->out, '{');
	put_json_key(&log->out, "time");
	buffer_seconds(&log->out, now_ns - log->began_ns);
	put_json_text(&log->out, "policy", log->policy);
	put_json_text(&log->out, "action", action);
	put_json_text(&log->out, "reason", reason);
	return &log->out;
}

void log_end(struct sched_log *log)
{
	buffer_text(&log->out, "}\n");
}

void log_flush(struct sched_log *log)
{
	if (log->fd < 0 || !log->out.length || buffer_write(&log->out, log->fd, log->path) == 0)
		return;
	close(log->fd);
	log->fd = -1;
	log->has_failed = true;
}

void log_close(struct sched_log *log)
{
	log_flush(log);
	if (log->fd >= 0)
		close(log->fd);
	buffer_free(&log->out);
}
