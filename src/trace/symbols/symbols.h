/* SPDX-License-Identifier: MIT */
/* An ELF file as libelf sees it, with its debug file and its functions. */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>
#include <upmu/symbols.h>

#include "base/arena.h"
#include "base/optional.h"

#define UPMU_LIBELF_FUNCTIONS(F)                                                                   \
	F(elf_version)                                                                             \
	F(elf_begin)                                                                               \
	F(elf_end)                                                                                 \
	F(elf_rawfile)                                                                             \
	F(elf_nextscn)                                                                             \
	F(elf_getscn)                                                                              \
	F(elf_getdata)                                                                             \
	F(elf_strptr)                                                                              \
	F(elf_getshdrstrndx)                                                                       \
	F(gelf_getehdr)                                                                            \
	F(gelf_getphdr)                                                                            \
	F(gelf_getshdr)                                                                            \
	F(gelf_getsym)                                                                             \
	F(gelf_getrela)                                                                            \
	F(gelf_getnote)

typedef UPMU_OPTIONAL_TABLE(UPMU_LIBELF_FUNCTIONS) upmu_libelf_table;
extern upmu_libelf_table upmu_libelf;

struct upmu_elf_file {
	Elf *elf; /* NULL unless it is open */
	int fd;
	GElf_Ehdr header;
	const char *build_id;
};

struct upmu_symbol {
	const char *name;
	uint64_t address;
	uint64_t bytes;
	unsigned obscurity; /* of a function's names, the least obscure is shown */
	bool is_sized;      /* else `bytes` reaches to the end of its section */
};

struct upmu_symbols {
	struct upmu_arena arena;
	const char *path;
	struct upmu_elf_file file;
	struct upmu_elf_file debug;
	UPMU_VECTOR(GElf_Phdr) segments;
	/* Both in order of address. */
	UPMU_VECTOR(struct upmu_symbol) names;
	UPMU_VECTOR(struct upmu_symbol) functions;
	Dwarf *dwarf;
};

/* Opens `file`, and `debug` if the first lacks something that can be found elsewhere. */
int upmu_symbols_open_files(struct upmu_symbols *symbols, const char *symfs);
void upmu_elf_file_close(struct upmu_elf_file *file);

/* NULL if there is none. Fills `header` otherwise. */
Elf_Scn *upmu_elf_file_section(const struct upmu_elf_file *file, const char *name,
                               GElf_Shdr *header);

/* Running out of memory shows in the arena. */
void upmu_symbols_read_functions(struct upmu_symbols *symbols);

/* The index of the first function that ends after `address`, which may be their count. */
size_t upmu_symbols_index_from(const struct upmu_symbols *symbols, uint64_t address);

/* The executable segment that holds `address`, or NULL. */
const GElf_Phdr *upmu_symbols_code_at(const struct upmu_symbols *symbols, uint64_t address);

void upmu_symbols_close_lines(struct upmu_symbols *symbols);
