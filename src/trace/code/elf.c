/* SPDX-License-Identifier: MIT */
#include "trace/code/elf.h"

#include <elf.h>

#include "trace/bytes.h"

static bool holds(const struct upmu_elf *elf, uint64_t offset, uint64_t bytes)
{
	return offset <= elf->size && bytes <= elf->size - offset;
}

/* 0 outside the file. */
static uint64_t number_at(const struct upmu_elf *elf, uint64_t offset, size_t bytes)
{
	uint64_t number = 0;

	if (holds(elf, offset, bytes))
		memcpy(&number, elf->bytes + offset, bytes);
	return number;
}

#define MEMBER(elf, at, type, name)                                                                \
	number_at(elf, (at) + offsetof(type, name), sizeof((type){0}.name))
#define FIELD(elf, at, type, name)                                                                 \
	((elf)->is_64 ? MEMBER(elf, at, Elf64_##type, name) : MEMBER(elf, at, Elf32_##type, name))
#define SIZE(elf, type) ((elf)->is_64 ? sizeof(Elf64_##type) : sizeof(Elf32_##type))

bool upmu_elf_open(struct upmu_elf *elf, const uint8_t *bytes, size_t size)
{
	if (size < sizeof(Elf32_Ehdr) || memcmp(bytes, ELFMAG, SELFMAG) != 0 ||
	    bytes[EI_DATA] != ELFDATA2LSB)
		return false;
	*elf = (struct upmu_elf){
		.bytes = bytes,
		.size = size,
		.is_64 = bytes[EI_CLASS] == ELFCLASS64,
		.type = upmu_load16(bytes + offsetof(Elf32_Ehdr, e_type)),
		.machine = upmu_load16(bytes + offsetof(Elf32_Ehdr, e_machine)),
	};
	return true;
}

bool upmu_elf_segment(const struct upmu_elf *elf, size_t index, struct upmu_segment *segment)
{
	uint64_t at = FIELD(elf, 0, Ehdr, e_phoff) + index * SIZE(elf, Phdr);

	if (index >= FIELD(elf, 0, Ehdr, e_phnum) || !holds(elf, at, SIZE(elf, Phdr)))
		return false;

	uint64_t offset = upmu_least(FIELD(elf, at, Phdr, p_offset), elf->size);
	*segment = (struct upmu_segment){
		.type = (uint32_t)FIELD(elf, at, Phdr, p_type),
		.flags = (uint32_t)FIELD(elf, at, Phdr, p_flags),
		.address = FIELD(elf, at, Phdr, p_vaddr),
		.offset = offset,
		.bytes = upmu_least(FIELD(elf, at, Phdr, p_filesz), elf->size - offset),
	};
	return true;
}

static bool find_in_notes(const uint8_t *notes, uint64_t bytes, uint8_t *id)
{
	for (uint64_t at = 0; at + sizeof(Elf32_Nhdr) <= bytes;) {
		Elf32_Nhdr note;

		memcpy(&note, notes + at, sizeof note);
		uint64_t name = at + sizeof note;
		uint64_t value = name + ((note.n_namesz + UINT64_C(3)) & ~UINT64_C(3));
		if (value + note.n_descsz > bytes)
			break;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
		    memcmp(notes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
			memset(id, 0, UPMU_BUILD_ID_BYTES);
			memcpy(id, notes + value, upmu_least(note.n_descsz, UPMU_BUILD_ID_BYTES));
			return true;
		}
		at = value + ((note.n_descsz + UINT64_C(3)) & ~UINT64_C(3));
	}
	return false;
}

bool upmu_elf_build_id(const struct upmu_elf *elf, uint8_t id[static UPMU_BUILD_ID_BYTES])
{
	struct upmu_segment segment;

	for (size_t index = 0; upmu_elf_segment(elf, index, &segment); index++)
		if (segment.type == PT_NOTE &&
		    find_in_notes(elf->bytes + segment.offset, segment.bytes, id))
			return true;
	return false;
}

static uint64_t section_at(const struct upmu_elf *elf, uint64_t index)
{
	return FIELD(elf, 0, Ehdr, e_shoff) + index * SIZE(elf, Shdr);
}

bool upmu_elf_symbol(const struct upmu_elf *elf, const char *name, uint64_t *address)
{
	uint64_t index = 0, sections = FIELD(elf, 0, Ehdr, e_shnum);
	size_t name_bytes = strlen(name) + 1;

	while (index < sections && FIELD(elf, section_at(elf, index), Shdr, sh_type) != SHT_SYMTAB)
		index++;

	uint64_t table = section_at(elf, index);
	uint64_t start = FIELD(elf, table, Shdr, sh_offset),
		 bytes = FIELD(elf, table, Shdr, sh_size);
	uint64_t strings = section_at(elf, FIELD(elf, table, Shdr, sh_link));
	uint64_t names = FIELD(elf, strings, Shdr, sh_offset);

	if (index == sections || !holds(elf, start, bytes))
		return false;
	for (uint64_t at = start; at < start + bytes; at += SIZE(elf, Sym)) {
		uint64_t text = names + FIELD(elf, at, Sym, st_name);

		if (holds(elf, text, name_bytes) &&
		    memcmp(elf->bytes + text, name, name_bytes) == 0) {
			*address = FIELD(elf, at, Sym, st_value);
			return true;
		}
	}
	return false;
}
