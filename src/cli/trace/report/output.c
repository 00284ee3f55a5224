/* SPDX-License-Identifier: MIT */
#include "cli/trace/report/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/optional.h"
#include "base/text.h"

#define DRAIN_BYTES 65536

char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

#define CXX_FUNCTIONS(F) F(__cxa_demangle)
static UPMU_OPTIONAL_TABLE(CXX_FUNCTIONS) cxx;

static int flush(struct output *output)
{
	if (!output->path)
		return buffer_write(&output->text, STDOUT_FILENO, "standard output");
	if (!output->is_open)
		output->fd = open(output->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	output->is_open = output->fd >= 0;
	if (!output->is_open)
		return fail_write(output->path, errno);
	return buffer_write(&output->text, output->fd, output->path);
}

int output_drain(struct output *output)
{
	return output->text.length < DRAIN_BYTES ? 0 : flush(output);
}

int output_finish(struct output *output, int result)
{
	if (!result)
		result = flush(output);
	if (output->is_open && close(output->fd) && !result)
		result = fail_write(output->path, errno);
	buffer_free(&output->text);
	return result;
}

/* Without the C++ library, names stay as the linker has them. */
static void put_demangled(struct buffer *out, const char *name)
{
	static int loaded = 1;
	size_t length = strcspn(name, "@");
	char *bare = cli_copy(name);
	char *plain = NULL;

	if (loaded > 0)
		loaded = UPMU_OPTIONAL_LOAD(cxx, CXX_FUNCTIONS, "libstdc++.so.6", "libstdc++6",
		                            "demangle");
	bare[length] = '\0';
	if (!loaded)
		plain = cxx.__cxa_demangle(bare, NULL, NULL, NULL);
	buffer_text(out, plain ? plain : bare);
	buffer_text(out, name + length);
	free(plain);
	free(bare);
}

const char *label_of(const struct profile *profile, struct function *function)
{
	struct buffer text = {0};

	if (function->label)
		return function->label;
	if (function->file && !function->is_named) {
		const char *name = basename(function->file->name);

		buffer_format(&text, *name == '[' ? "%s" : "[%s]", name);
	} else if (profile->demangles && upmu_starts_with(function->name, "_Z")) {
		put_demangled(&text, function->name);
	} else {
		buffer_text(&text, function->name);
	}
	function->label = cli_copy(buffer_string(&text));
	buffer_free(&text);
	return function->label;
}

void warn_that(const char *format, ...)
{
	struct buffer out = {0};
	char text[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	buffer_text(&out, "upmu: warning: ");
	escape_terminal(&out, text);
	buffer_char(&out, '\n');
	buffer_say(&out);
}

void warn_of_library_error(void)
{
	const struct upmu_error *error = upmu_last_error();

	warn_that("%s: %s; %s", error->what, error->why, error->fix);
}
