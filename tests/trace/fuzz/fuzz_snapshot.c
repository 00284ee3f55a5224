/* SPDX-License-Identifier: MIT */
/* Any bytes as a snapshot: the files below, in that order, with a line of "%%%%" between them. */
#include <fcntl.h>
#include <unistd.h>

#include "fuzz.h"
#include "tree.h"

#define SEPARATOR "\n%%%%\n"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static const char *const names[] = {"snapshot.ini", "trace.ini", "cpu.ini", "etm0.ini",
	                                    "etm1.ini",     "trace.bin", "code.bin"};
	const uint8_t *end = bytes + size;
	struct upmu_trace *trace;

	for (size_t i = 0; i < UPMU_LENGTH(names); i++) {
		const uint8_t *stop =
			memmem(bytes, (size_t)(end - bytes), SEPARATOR, strlen(SEPARATOR)) ?: end;
		int fd = open(tree_path("%s", names[i]), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

		REQUIRE(write(fd, bytes, (size_t)(stop - bytes)) == stop - bytes);
		REQUIRE(ftruncate(fd, stop - bytes) == 0 && close(fd) == 0);
		bytes = stop == end ? end : stop + strlen(SEPARATOR);
	}

	int result = upmu_trace_open(&trace, tree_root(), NULL);
	check_recording(result, trace);
	return 0;
}
