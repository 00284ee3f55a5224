/* SPDX-License-Identifier: MIT */
/* Finds the file and the functions that a traced range lies in. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/trace/report/output.h"

#define FIRST_WIDE_T32 0xe8 /* the second byte of a four-byte instruction is at least this */

void profile_init(struct profile *profile)
{
	*profile = (struct profile){.demangles = true};
	profile->nowhere.unnamed = (struct function){.name = "[unknown]", .is_missing = true};
}

static void free_file(struct file *file)
{
	for (size_t i = 0; i < file->functions.count; i++)
		free(((struct function *)file->functions.values[i])->label);
	map_free(&file->functions);
	map_free(&file->blocks);
	map_free(&file->calls);
	upmu_symbols_close(file->symbols);
	free(file->unnamed.label);
	free(file->name);
}

void profile_free(struct profile *profile)
{
	for (size_t i = 0; i < profile->files.count; i++)
		free_file(profile->files.values[i]);
	free_file(&profile->nowhere);
	map_free(&profile->files);
	map_free(&profile->paths);
}

static int open_symbols(const struct profile *profile, const char *path,
                        struct upmu_symbols **symbols)
{
	struct upmu_symbols_options options = UPMU_INIT(upmu_symbols_options);

	options.symfs = profile->symfs;
	return upmu_symbols_open(symbols, path, &options);
}

/* Copies of one build are one file. Without a build ID, only the very same file is. */
static struct map_key identity_of(const char *build_id, const char *path)
{
	struct stat status;

	if (*build_id)
		return MAP_KEY('b', map_hash_text(build_id), 0);
	if (!stat(path, &status))
		return MAP_KEY('i', status.st_dev, status.st_ino);
	return MAP_KEY('p', map_hash_text(path), 0);
}

static struct file *add_file(struct profile *profile, struct map_key identity, const char *name)
{
	struct file *file = map_add(&profile->files, identity, sizeof *file);

	file->name = cli_copy(name);
	file->unnamed = (struct function){.file = file, .name = "[unknown]"};
	return file;
}

/* Takes `symbols`, which may be NULL. */
static struct file *readable_file(struct profile *profile, const char *name, const char *path,
                                  struct upmu_symbols *symbols)
{
	struct upmu_symbols_info info = {.size = sizeof info, .build_id = ""};

	if (symbols)
		upmu_symbols_info(symbols, &info);
	struct map_key identity = identity_of(info.build_id, path);
	struct file *file = map_find(&profile->files, identity);

	if (file) {
		upmu_symbols_close(symbols);
		return file;
	}
	file = add_file(profile, identity, name);
	file->symbols = symbols;
	file->entry = info.entry;
	return file;
}

int profile_open_binary(struct profile *profile, const char *path)
{
	struct upmu_symbols *symbols;

	if (open_symbols(profile, path, &symbols))
		return cli_fail_library(NULL);
	profile->binary = readable_file(profile, path, path, symbols);
	return 0;
}

static struct file *unreadable_file(struct profile *profile,
                                    const struct upmu_trace_location *location)
{
	struct map_key identity = MAP_KEY('u', map_hash_text(location->name), 0);
	struct file *file = map_find(&profile->files, identity);

	if (!file) {
		file = add_file(profile, identity, location->name);
		file->unnamed.is_missing = true;
	}
	return file;
}

static struct file *file_at(struct profile *profile, const struct upmu_trace_location *location)
{
	if (*location->problem)
		return unreadable_file(profile, location);
	struct file **known = map_get(&profile->paths, MAP_KEY(map_hash_text(location->path), 0, 0),
	                              sizeof(void *));
	struct upmu_symbols *symbols;

	if (*known)
		return *known;
	int result = open_symbols(profile, location->path, &symbols);

	/* A snapshot's dumps are seldom ELF, and a missing library is the same for every file. */
	if (result && result != -ENOEXEC && !profile->lacks_libelf)
		warn_of_library_error();
	profile->lacks_libelf |= result == -ELIBACC || result == -ELIBBAD || result == -ENOTSUP;
	return *known = readable_file(profile, location->name, location->path, symbols);
}

/* Lowers `end` to where the next function begins or this one ends. */
static struct function *function_at(struct file *file, uint64_t address, uint64_t *end)
{
	struct upmu_function found = UPMU_INIT(upmu_function);

	if (upmu_symbols_from(file->symbols, address, &found))
		return &file->unnamed;
	uint64_t edge = found.address > address ? found.address : found.address + found.bytes;

	*end = edge < *end ? edge : *end;
	if (found.address > address)
		return &file->unnamed;
	struct function *function =
		map_get(&file->functions, MAP_KEY(found.index, 0, 0), sizeof *function);

	function->file = file;
	function->name = found.name;
	function->address = found.address;
	function->is_named = true;
	return function;
}

/* Counts the instructions that begin before `end`, and moves it to the next that does not. */
static uint32_t count_up_to(const struct file *file, unsigned isa, uint64_t address, uint64_t *end)
{
	uint32_t count = 0;

	for (uint8_t half[2] = {0}; address < *end; count++) {
		if (isa == UPMU_TRACE_T32)
			upmu_symbols_read(file->symbols, address, half, sizeof half);
		address += isa == UPMU_TRACE_T32 && half[1] < FIRST_WIDE_T32 ? 2 : 4;
	}
	*end = address;
	return count;
}

struct block *profile_blocks(struct profile *profile, struct upmu_trace *trace, uint32_t space,
                             const struct upmu_trace_element *range)
{
	struct upmu_trace_location location = UPMU_INIT(upmu_trace_location);
	struct file *file = &profile->nowhere;
	uint64_t address = range->address;

	if (!upmu_trace_locate(trace, space, address, &location)) {
		file = file_at(profile, &location);
		address = location.offset;
	}
	bool has_symbols = file->symbols && !upmu_symbols_address(file->symbols, address, &address);
	uint64_t end = address + (range->end - range->address);
	uint32_t count = range->count;
	struct block *first = NULL;

	for (struct block **link = &first;; link = &(*link)->rest) {
		struct map_key key = MAP_KEY(address, end, count);

		*link = map_find(&file->blocks, key);
		if (*link)
			return first;
		struct block *block = *link = map_add(&file->blocks, key, sizeof *block);
		uint64_t edge = end;

		block->function = has_symbols ? function_at(file, address, &edge) : &file->unnamed;
		block->is_entry = block->function->is_named && address == block->function->address;
		block->address = address;
		block->count = edge < end ? count_up_to(file, range->isa, address, &edge) : count;
		block->end = edge;
		if (edge >= end || block->count >= count) {
			block->count = count;
			block->end = end;
			return first;
		}
		address = edge;
		count -= block->count;
	}
}
