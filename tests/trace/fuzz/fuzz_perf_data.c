/* SPDX-License-Identifier: MIT */
/* Any bytes as perf.data. From any ELF header on, they are also the kernel and the file "code". */
#include <fcntl.h>
#include <unistd.h>

#include "fuzz.h"
#include "tree.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct upmu_trace_options options = {.size = sizeof options, .symfs = tree_root()};
	const uint8_t *elf = memmem(bytes, size, "\177ELF", 4) ?: bytes;
	size_t elf_size = size - (size_t)(elf - bytes);
	struct upmu_trace *trace;

	int fd = open(tree_path("perf.data"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	int code = open(tree_path("code"), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	REQUIRE(pwrite(fd, bytes, size, 0) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
	REQUIRE(pwrite(code, elf, elf_size, 0) == (ssize_t)elf_size &&
	        ftruncate(code, (off_t)elf_size) == 0);
	close(code);
	options.build_id_cache = tree_root();
	options.vmlinux = size % 2 ? NULL : tree_path("code");

	int result = upmu_trace_open_fd(&trace, fd, "input", &options);
	close(fd);
	check_recording(result, trace);
	return 0;
}
