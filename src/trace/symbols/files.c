/* SPDX-License-Identifier: MIT */
/* Opens an ELF file, and finds the debug file of one that is stripped. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/shortage.h"
#include "os/files.h"
#include "trace/symbols/symbols.h"

upmu_libelf_table upmu_libelf;

Elf_Scn *upmu_elf_file_section(const struct upmu_elf_file *file, const char *name,
                               GElf_Shdr *header)
{
	size_t names;

	if (!file->elf || upmu_libelf.elf_getshdrstrndx(file->elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = upmu_libelf.elf_nextscn(file->elf, section));) {
		if (!upmu_libelf.gelf_getshdr(section, header))
			continue;
		const char *found = upmu_libelf.elf_strptr(file->elf, names, header->sh_name);

		if (found && !strcmp(found, name))
			return section;
	}
	return NULL;
}

static const char *build_id_in(struct upmu_arena *arena, Elf_Data *notes)
{
	size_t name;
	size_t body;
	GElf_Nhdr note;

	for (size_t at = 0; (at = upmu_libelf.gelf_getnote(notes, at, &note, &name, &body));) {
		const uint8_t *bytes = notes->d_buf;

		if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof ELF_NOTE_GNU ||
		    memcmp(bytes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) != 0)
			continue;
		char *text = upmu_arena_alloc(arena, 2 * (size_t)note.n_descsz + 1);

		for (size_t i = 0; text && i < note.n_descsz; i++)
			snprintf(text + 2 * i, 3, "%02x", bytes[body + i]);
		return text;
	}
	return NULL;
}

/* The kernel keeps its build ID among other notes, in a section of another name. */
static const char *build_id_of(struct upmu_arena *arena, Elf *elf)
{
	for (Elf_Scn *section = NULL; (section = upmu_libelf.elf_nextscn(elf, section));) {
		GElf_Shdr header;

		errno = 0;
		if (!upmu_libelf.gelf_getshdr(section, &header)) {
			upmu_note_shortage(-errno);
			continue;
		}
		if (header.sh_type != SHT_NOTE)
			continue;
		Elf_Data *notes = upmu_libelf.elf_getdata(section, NULL);
		const char *build_id = notes ? build_id_in(arena, notes) : NULL;

		if (!notes)
			upmu_note_shortage(-errno);
		if (build_id)
			return build_id;
	}
	return "";
}

void upmu_elf_file_close(struct upmu_elf_file *file)
{
	if (!file->elf)
		return;
	upmu_libelf.elf_end(file->elf);
	close(file->fd);
	file->elf = NULL;
}

static int open_file(struct upmu_arena *arena, struct upmu_elf_file *file, const char *path)
{
	struct stat status;

	/* Opening a named pipe must not wait. */
	file->fd = upmu_os_open(path, O_NONBLOCK);
	if (file->fd < 0)
		return file->fd;
	errno = 0;
	if (!fstat(file->fd, &status) && S_ISREG(status.st_mode))
		file->elf = upmu_libelf.elf_begin(file->fd, ELF_C_READ_MMAP, NULL);
	if (!file->elf) {
		upmu_note_shortage(-errno);
		close(file->fd);
		return -ENOEXEC;
	}
	if (!upmu_libelf.gelf_getehdr(file->elf, &file->header)) {
		upmu_elf_file_close(file);
		return -ENOEXEC;
	}
	file->build_id = build_id_of(arena, file->elf);
	return 0;
}

static bool try_debug_file(struct upmu_symbols *symbols, const char *path)
{
	if (open_file(&symbols->arena, &symbols->debug, path))
		return false;
	if (strcmp(symbols->debug.build_id, symbols->file.build_id) != 0)
		upmu_elf_file_close(&symbols->debug);
	return symbols->debug.elf;
}

static bool try_debug_link(struct upmu_symbols *symbols)
{
	GElf_Shdr header;
	Elf_Scn *section = upmu_elf_file_section(&symbols->file, ".gnu_debuglink", &header);
	Elf_Data *link = section ? upmu_libelf.elf_getdata(section, NULL) : NULL;
	const char *path = symbols->path;
	const char *slash = strrchr(path, '/');
	int folder = slash ? (int)(slash + 1 - path) : 0;

	if (!link || !link->d_buf || !memchr(link->d_buf, 0, link->d_size))
		return false;
	const char *name = link->d_buf;

	/* The debug file may have the file's own name, so the nearest place comes last. */
	return try_debug_file(symbols, UPMU_PATH("%.*s.debug/%s", folder, path, name)) ||
	       try_debug_file(symbols, UPMU_PATH("/usr/lib/debug/%.*s%s", folder, path, name)) ||
	       try_debug_file(symbols, UPMU_PATH("%.*s%s", folder, path, name));
}

static bool try_root(struct upmu_symbols *symbols, const char *root)
{
	const char *id = symbols->file.build_id;

	return root && try_debug_file(symbols, UPMU_PATH("%s/usr/lib/debug/.build-id/%.2s/%s.debug",
	                                                 root, id, id + 2));
}

int upmu_symbols_open_files(struct upmu_symbols *symbols, const char *symfs)
{
	const char *path = symbols->path;
	GElf_Shdr header;
	int result = UPMU_OPTIONAL_LOAD(upmu_libelf, UPMU_LIBELF_FUNCTIONS, "libelf.so.1",
	                                "libelf1", "read symbols");

	if (result < 0)
		return result;
	upmu_libelf.elf_version(EV_CURRENT);
	result = open_file(&symbols->arena, &symbols->file, path);
	if (result < 0)
		return UPMU_FAIL(
			-result, ("cannot read the symbols of %s", path),
			("%s", result == -ENOEXEC ? "it is no ELF file" : upmu_errno_text(-result)),
			("name a program or a shared library that you can read"));
	if (!*symbols->file.build_id ||
	    upmu_elf_file_section(&symbols->file, ".debug_info", &header))
		return 0;
	if (!try_root(symbols, symfs) && !try_root(symbols, ""))
		try_debug_link(symbols);
	return 0;
}
