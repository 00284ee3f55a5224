/* SPDX-License-Identifier: MIT */
/* Where code is in this machine's memory, and what identifies it. */
#pragma once

#include <sys/types.h>

#include "trace/code/elf.h"

struct upmu_code_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	const char *path; /* "" if no file backs it */
};

/* Calls back for each executable mapping until that gives true. Gives a plain errno. */
int upmu_each_code_mapping(pid_t pid, bool (*callback)(const struct upmu_code_mapping *, void *),
                           void *context);

/* False, and nothing to unmap, unless it is a regular file of ELF. */
bool upmu_elf_map(struct upmu_elf *elf, int fd);
void upmu_elf_unmap(struct upmu_elf *elf);

/* Of the file that `pid` knows as `path`, or of the vDSO. Gives its length, or 0. */
size_t upmu_mapped_build_id(pid_t pid, const char *path, uint8_t id[static UPMU_BUILD_ID_BYTES]);
size_t upmu_kernel_build_id(uint8_t id[static UPMU_BUILD_ID_BYTES]);

/* `*end` is where the next begins. Gives -ENOENT, or -EACCES if the addresses are hidden. */
int upmu_kernel_symbol(const char *name, uint64_t *start, uint64_t *end);

/* Puts the vDSO in perf's build-id cache, as perf would. Gives a plain errno. */
int upmu_cache_vdso(const char *cache);
