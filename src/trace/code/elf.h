/* SPDX-License-Identifier: MIT */
/* The little that decoding needs of an ELF file, read in place and trusting nothing in it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UPMU_BUILD_ID_BYTES 20

struct upmu_elf {
	const uint8_t *bytes;
	size_t size;
	bool is_64;
	uint16_t type;
	uint16_t machine;
};

struct upmu_segment {
	uint32_t type;
	uint32_t flags;
	uint64_t address;
	uint64_t offset;
	uint64_t bytes; /* that the file really holds */
};

/* False unless it is little-endian ELF. */
bool upmu_elf_open(struct upmu_elf *elf, const uint8_t *bytes, size_t size);

/* False past the last. */
bool upmu_elf_segment(const struct upmu_elf *elf, size_t index, struct upmu_segment *segment);

/* Cut, or padded with zeros, as perf records it. */
bool upmu_elf_build_id(const struct upmu_elf *elf, uint8_t id[static UPMU_BUILD_ID_BYTES]);

bool upmu_elf_symbol(const struct upmu_elf *elf, const char *name, uint64_t *address);
