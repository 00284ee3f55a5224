/* SPDX-License-Identifier: MIT */
/* The public calls of upmu/symbols.h, but for source lines. */
#include "trace/symbols/symbols.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/shortage.h"
#include "base/sized.h"
#include "base/text.h"

static void read_segments(struct upmu_symbols *symbols)
{
	GElf_Phdr segment;

	for (int i = 0; upmu_libelf.gelf_getphdr(symbols->file.elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD)
			UPMU_PUSH(&symbols->arena, symbols->segments, segment);
}

int upmu_symbols_open(struct upmu_symbols **symbols, const char *path,
                      const struct upmu_symbols_options *options)
{
	struct upmu_symbols_options wanted;

	if (!symbols || !path)
		return UPMU_FAIL_ARGUMENT("`symbols` or `path` is null");
	*symbols = NULL;
	int result = upmu_sized_import(&wanted, sizeof wanted, options);
	if (result < 0)
		return result;
	struct upmu_symbols *opened = calloc(1, sizeof *opened);
	if (!opened)
		return UPMU_FAIL_MEMORY();
	unsigned mark = upmu_shortages();
	opened->path = upmu_arena_copy(&opened->arena, path, strlen(path));
	result = upmu_symbols_open_files(opened, wanted.symfs);
	if (!result) {
		read_segments(opened);
		upmu_symbols_read_functions(opened);
	}
	result = upmu_unless_short(mark, result, "read symbols");
	if (result < 0)
		upmu_symbols_close(opened);
	else
		*symbols = opened;
	return result;
}

void upmu_symbols_close(struct upmu_symbols *symbols)
{
	if (!symbols)
		return;
	upmu_symbols_close_lines(symbols);
	upmu_elf_file_close(&symbols->debug);
	upmu_elf_file_close(&symbols->file);
	upmu_arena_free(&symbols->arena);
	free(symbols);
}

int upmu_symbols_info(const struct upmu_symbols *symbols, struct upmu_symbols_info *info)
{
	if (!symbols)
		return UPMU_FAIL_ARGUMENT("`symbols` is null");
	const GElf_Ehdr *header = &symbols->file.header;
	struct upmu_symbols_info ours = {
		.build_id = symbols->file.build_id,
		.entry = header->e_machine == EM_ARM ? header->e_entry & ~UINT64_C(1)
	                                             : header->e_entry,
		.function_count = symbols->functions.count,
	};

	return upmu_sized_export(info, &ours, sizeof ours);
}

const GElf_Phdr *upmu_symbols_code_at(const struct upmu_symbols *symbols, uint64_t address)
{
	UPMU_EACH(segment, symbols->segments)
		if (segment->p_flags & PF_X && address - segment->p_vaddr < segment->p_memsz)
			return segment;
	return NULL;
}

static int export_function(const struct upmu_symbols *symbols, size_t index, const char *name,
                           struct upmu_function *function)
{
	const struct upmu_symbol *symbol = &symbols->functions.items[index];
	const GElf_Phdr *segment = upmu_symbols_code_at(symbols, symbol->address);
	struct upmu_function ours = {
		.name = name ? name : symbol->name,
		.index = index,
		.address = symbol->address,
		.bytes = symbol->bytes,
		.offset = segment ? symbol->address - segment->p_vaddr + segment->p_offset : 0,
	};

	return upmu_sized_export(function, &ours, sizeof ours);
}

int upmu_symbols_function(const struct upmu_symbols *symbols, size_t index,
                          struct upmu_function *function)
{
	if (!symbols)
		return UPMU_FAIL_ARGUMENT("`symbols` is null");
	if (index >= symbols->functions.count)
		return UPMU_FAIL(ENOENT, ("no more functions in %s", symbols->path),
		                 ("it has %zu", symbols->functions.count), ("stop at the last"));
	return export_function(symbols, index, NULL, function);
}

int upmu_symbols_from(const struct upmu_symbols *symbols, uint64_t address,
                      struct upmu_function *function)
{
	if (!symbols)
		return UPMU_FAIL_ARGUMENT("`symbols` is null");
	return upmu_symbols_function(symbols, upmu_symbols_index_from(symbols, address), function);
}

static int fail_name(const struct upmu_symbols *symbols, const char *name)
{
	struct upmu_nearest nearest = {.wanted = name};
	GElf_Shdr header;

	UPMU_EACH(symbol, symbols->names)
		upmu_nearest_offer(&nearest, symbol->name);
	if (!upmu_elf_file_section(&symbols->file, ".symtab", &header) && !symbols->debug.elf)
		upmu_error_why("it is stripped, so only the functions that it exports have names");
	else
		upmu_error_why("no symbol has that name, as when a function is always inlined");
	if (*nearest.best)
		upmu_error_fix("did you mean %s?", nearest.best);
	else
		upmu_error_fix("use a name that nm(1) lists");
	upmu_error_what("no function %s in %s", name, symbols->path);
	upmu_error_finish(ENOENT, 0);
	return -ENOENT;
}

int upmu_symbols_find(const struct upmu_symbols *symbols, const char *name, size_t rank,
                      struct upmu_function *function)
{
	size_t found = 0;
	size_t last = SIZE_MAX;

	if (!symbols || !name)
		return UPMU_FAIL_ARGUMENT("`symbols` or `name` is null");
	UPMU_EACH(symbol, symbols->names) {
		if (strcmp(symbol->name, name) != 0)
			continue;
		size_t index = upmu_symbols_index_from(symbols, symbol->address);

		if (index == last || index == symbols->functions.count ||
		    symbols->functions.items[index].address != symbol->address)
			continue;
		if (found++ == rank)
			return export_function(symbols, index, symbol->name, function);
		last = index;
	}
	if (!found)
		return fail_name(symbols, name);
	return UPMU_FAIL(ENOENT, ("no more functions named %s in %s", name, symbols->path),
	                 ("it has %zu", found), ("stop at the last"));
}

int upmu_symbols_address(const struct upmu_symbols *symbols, uint64_t offset, uint64_t *address)
{
	if (!symbols || !address)
		return UPMU_FAIL_ARGUMENT("`symbols` or `address` is null");
	UPMU_EACH(segment, symbols->segments) {
		if (offset - segment->p_offset < segment->p_filesz) {
			*address = offset - segment->p_offset + segment->p_vaddr;
			return 0;
		}
	}
	return UPMU_FAIL(ENOENT,
	                 ("offset %#" PRIx64 " of %s has no address", offset, symbols->path),
	                 ("no segment loads it"), ("check that this is the file that ran"));
}

int upmu_symbols_read(const struct upmu_symbols *symbols, uint64_t address, void *bytes,
                      size_t count)
{
	size_t size = 0;

	if (!symbols || !bytes)
		return UPMU_FAIL_ARGUMENT("`symbols` or `bytes` is null");
	const char *file = upmu_libelf.elf_rawfile(symbols->file.elf, &size);

	UPMU_EACH(segment, symbols->segments) {
		uint64_t within = address - segment->p_vaddr;
		uint64_t offset = segment->p_offset + within;

		if (file && within < segment->p_filesz && count <= segment->p_filesz - within &&
		    offset < size && count <= size - offset) {
			memcpy(bytes, file + offset, count);
			return 0;
		}
	}
	return UPMU_FAIL(ENOENT, ("cannot read %s at %#" PRIx64, symbols->path, address),
	                 ("no segment holds %zu bytes there", count),
	                 ("check that this is the file that ran"));
}
