/* SPDX-License-Identifier: MIT */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <upmu/upmu.h>

#define PART_BYTES 512

static __thread struct {
	struct upmu_error error;
	char what[PART_BYTES];
	char why[PART_BYTES];
	char fix[PART_BYTES];
	char text[3 * PART_BYTES + 32];
	char errno_text[64];
} last;

#define FORMAT_INTO(part)                                                                          \
	do {                                                                                       \
		va_list arguments;                                                                 \
		va_start(arguments, format);                                                       \
		vsnprintf(part, sizeof(part), format, arguments);                                  \
		va_end(arguments);                                                                 \
	} while (0)

void upmu_error_what(const char *format, ...)
{
	FORMAT_INTO(last.what);
}

void upmu_error_why(const char *format, ...)
{
	FORMAT_INTO(last.why);
}

void upmu_error_fix(const char *format, ...)
{
	FORMAT_INTO(last.fix);
}

void upmu_error_finish(int code, int column)
{
	last.error.code = code;
	last.error.column = column;
	snprintf(last.text, sizeof last.text, "%s\n  why: %s\n  fix: %s", last.what, last.why,
	         last.fix);
}

static const char *usual_fix(int code)
{
	switch (code) {
	case EMFILE:
		return "raise the hard limit on descriptors (ulimit -Hn), or count fewer events";
	case ENFILE:
		return "raise the sysctl fs.file-max";
	case EAGAIN:
		return "raise the limit on processes (ulimit -u, or the cgroup's pids.max)";
	case ENOMEM:
		return "free some memory";
	case EINTR:
		return "call again";
	case EACCES:
	case EPERM:
	case ENOSYS:
		return "allow it in the sandbox or security policy, or run with more privilege";
	default:
		return "try again, and report this message if it lasts";
	}
}

void upmu_error_system(int code, const char *doing)
{
	upmu_error_what("cannot %s", doing);
	upmu_error_why("%s", upmu_errno_text(code));
	upmu_error_fix("%s", usual_fix(code));
	upmu_error_finish(code, 0);
}

const char *upmu_errno_text(int code)
{
	return strerror_r(code, last.errno_text, sizeof last.errno_text);
}

const struct upmu_error *upmu_last_error(void)
{
	last.error.size = sizeof last.error;
	last.error.what = last.what;
	last.error.why = last.why;
	last.error.fix = last.fix;
	last.error.text = last.text;
	return &last.error;
}
