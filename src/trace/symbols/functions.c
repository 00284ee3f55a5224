/* SPDX-License-Identifier: MIT */
/* Turns symbol tables into functions that do not overlap. */
#include <stdlib.h>
#include <string.h>

#include "trace/symbols/symbols.h"

enum {
	ARM64_PLT_HEADER_BYTES = 32,
	/* Each outweighs all that follow. Leading underscores count 1 each. */
	OBSCURE_UNSIZED = 1 << 30,
	OBSCURE_LOCAL = 1 << 29,
};

struct table {
	Elf *elf;
	Elf_Data *entries;
	size_t strings;
};

static bool open_table(struct table *table, Elf *elf, Elf_Scn *section)
{
	GElf_Shdr header;

	if (!section || !upmu_libelf.gelf_getshdr(section, &header))
		return false;
	*table = (struct table){elf, upmu_libelf.elf_getdata(section, NULL), header.sh_link};
	return table->entries && table->entries->d_buf;
}

/* NULL past the last. */
static const char *read_entry(const struct table *table, int index, GElf_Sym *entry)
{
	if (!upmu_libelf.gelf_getsym(table->entries, index, entry))
		return NULL;
	const char *name = upmu_libelf.elf_strptr(table->elf, table->strings, entry->st_name);

	return name ? name : "";
}

static void add_entry(struct upmu_symbols *symbols, Elf *elf, const char *name,
                      const GElf_Sym *entry)
{
	int type = GELF_ST_TYPE(entry->st_info);
	bool is_local = GELF_ST_BIND(entry->st_info) == STB_LOCAL;
	uint64_t address = entry->st_value;
	GElf_Shdr section;

	/* Assembly code often gives its functions no type. */
	if (!*name ||
	    (type != STT_FUNC && type != STT_GNU_IFUNC && (type != STT_NOTYPE || is_local)))
		return;
	if (entry->st_shndx >= SHN_LORESERVE ||
	    !upmu_libelf.gelf_getshdr(upmu_libelf.elf_getscn(elf, entry->st_shndx), &section) ||
	    !(section.sh_flags & SHF_EXECINSTR))
		return;
	if (symbols->file.header.e_machine == EM_ARM)
		address &= ~UINT64_C(1);
	uint64_t room = section.sh_addr + section.sh_size - address;

	if (address - section.sh_addr >= section.sh_size || address + room < address)
		return;
	unsigned obscurity =
		(entry->st_size ? 0 : OBSCURE_UNSIZED) + (is_local ? OBSCURE_LOCAL : 0);
	struct upmu_symbol symbol = {
		/* A static table spells out the version, as in memcpy@@GLIBC_2.17. */
		.name = strchr(name, '@')
	                        ? upmu_arena_copy(&symbols->arena, name, strcspn(name, "@"))
	                        : name,
		.address = address,
		.bytes = entry->st_size && entry->st_size < room ? entry->st_size : room,
		.obscurity = obscurity + (unsigned)strspn(name, "_"),
		.is_sized = entry->st_size,
	};

	UPMU_PUSH(&symbols->arena, symbols->names, symbol);
}

static bool add_table(struct upmu_symbols *symbols, const struct upmu_elf_file *file,
                      const char *section)
{
	struct table table;
	GElf_Shdr header;
	GElf_Sym entry;
	const char *name;

	if (!open_table(&table, file->elf, upmu_elf_file_section(file, section, &header)))
		return false;
	for (int i = 0; (name = read_entry(&table, i, &entry)); i++)
		add_entry(symbols, file->elf, name, &entry);
	return true;
}

/* On arm64 the stubs have one size, and the order of their relocations. */
static void add_stubs(struct upmu_symbols *symbols)
{
	const struct upmu_elf_file *file = &symbols->file;
	GElf_Shdr stubs;
	GElf_Shdr header;
	GElf_Rela relocation;
	GElf_Sym entry;
	struct table table;
	Elf_Scn *section = upmu_elf_file_section(file, ".rela.plt", &header);
	Elf_Data *relocations = section ? upmu_libelf.elf_getdata(section, NULL) : NULL;
	int count = 0;

	if (file->header.e_machine != EM_AARCH64 || !relocations ||
	    !upmu_elf_file_section(file, ".plt", &stubs) ||
	    stubs.sh_size < ARM64_PLT_HEADER_BYTES ||
	    !open_table(&table, file->elf, upmu_libelf.elf_getscn(file->elf, header.sh_link)))
		return;
	while (upmu_libelf.gelf_getrela(relocations, count, &relocation) &&
	       GELF_R_TYPE(relocation.r_info) != R_AARCH64_TLSDESC)
		count++;

	/* Lazy thread-local lookups add a stub as long as the header, at the end. */
	uint64_t all = stubs.sh_size - ARM64_PLT_HEADER_BYTES;
	if (upmu_libelf.gelf_getrela(relocations, count, &relocation))
		all -= ARM64_PLT_HEADER_BYTES;
	if (all != 16 * (uint64_t)count && all != 24 * (uint64_t)count)
		return;
	for (int i = 0; i < count && upmu_libelf.gelf_getrela(relocations, i, &relocation); i++) {
		const char *name = read_entry(&table, (int)GELF_R_SYM(relocation.r_info), &entry);
		struct upmu_symbol stub = {.bytes = all / count, .is_sized = true};

		if (!name || !*name)
			continue;
		stub.name = upmu_arena_printf(&symbols->arena, "%s@plt", name);
		stub.address = stubs.sh_addr + ARM64_PLT_HEADER_BYTES + i * stub.bytes;
		UPMU_PUSH(&symbols->arena, symbols->names, stub);
	}
}

static int compare_symbols(const void *first, const void *second)
{
	const struct upmu_symbol *a = first;
	const struct upmu_symbol *b = second;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	if (a->obscurity != b->obscurity)
		return a->obscurity < b->obscurity ? -1 : 1;
	return strcmp(a->name, b->name);
}

void upmu_symbols_read_functions(struct upmu_symbols *symbols)
{
	if (!add_table(symbols, &symbols->file, ".symtab") &&
	    !add_table(symbols, &symbols->debug, ".symtab"))
		add_table(symbols, &symbols->file, ".dynsym");
	add_stubs(symbols);
	if (symbols->names.count)
		qsort(symbols->names.items, symbols->names.count, sizeof *symbols->names.items,
		      compare_symbols);

	struct upmu_symbol *last = NULL;
	UPMU_EACH(symbol, symbols->names) {
		if (last && symbol->address - last->address < last->bytes) {
			/* Another name, or a mere label within a function. */
			if (symbol->address == last->address ||
			    (last->is_sized && !symbol->is_sized))
				continue;
			last->bytes = symbol->address - last->address;
		}
		if (!UPMU_PUSH(&symbols->arena, symbols->functions, *symbol))
			return;
		last = &symbols->functions.items[symbols->functions.count - 1];
	}
}

size_t upmu_symbols_index_from(const struct upmu_symbols *symbols, uint64_t address)
{
	size_t low = 0;

	for (size_t high = symbols->functions.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		const struct upmu_symbol *function = &symbols->functions.items[middle];

		if (function->address + function->bytes <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
