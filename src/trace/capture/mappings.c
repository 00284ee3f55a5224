/* SPDX-License-Identifier: MIT */
#include "trace/capture/mappings.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "os/files.h"
#include "trace/bytes.h"

#define VDSO "[vdso]"

struct walk {
	bool (*callback)(const struct upmu_code_mapping *, void *);
	void *context;
};

struct symbol_search {
	const char *name;
	bool is_found;
	uint64_t start;
	uint64_t end;
};

static const char *after_word(const char *text)
{
	text += strcspn(text, " ");
	return text + strspn(text, " ");
}

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
static bool take_mapping(char *line, void *context)
{
	const struct walk *walk = context;
	const char *at = line, *permissions = after_word(line), *offset = after_word(permissions);
	struct upmu_code_mapping mapping = {.path = after_word(after_word(after_word(offset)))};

	return strlen(permissions) > 2 && permissions[2] == 'x' &&
	       upmu_scan_number(&at, 16, &mapping.start) == 0 && *at++ == '-' &&
	       upmu_scan_number(&at, 16, &mapping.end) == 0 &&
	       upmu_scan_number(&offset, 16, &mapping.offset) == 0 &&
	       walk->callback(&mapping, walk->context);
}

int upmu_each_code_mapping(pid_t pid, bool (*callback)(const struct upmu_code_mapping *, void *),
                           void *context)
{
	return upmu_os_each_line(UPMU_PATH("/proc/%d/maps", pid), take_mapping,
	                         &(struct walk){callback, context});
}

/* The kernel links it with its section headers last. */
static bool open_vdso(struct upmu_elf *elf)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how it is given. */
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	return header &&
	       upmu_elf_open(elf, (const uint8_t *)header,
	                     header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);
}

/* Shorter IDs, of MD5 or a fast hash, come padded with zeros. */
static size_t build_id_of(const struct upmu_elf *elf, uint8_t *id)
{
	if (!upmu_elf_build_id(elf, id))
		return 0;
	return upmu_load32(id + 16) ? UPMU_BUILD_ID_BYTES : upmu_load64(id + 8) ? 16 : 8;
}

static int open_mapped(pid_t pid, const char *path)
{
	int flags = O_NONBLOCK | O_NOCTTY;
	int fd = upmu_os_open(UPMU_PATH("/proc/%d/root%s", pid, path), flags);

	return fd >= 0 ? fd : upmu_os_open(path, flags);
}

bool upmu_elf_map(struct upmu_elf *elf, int fd)
{
	void *bytes = MAP_FAILED;
	struct stat status;

	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
		bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes != MAP_FAILED && upmu_elf_open(elf, bytes, (size_t)status.st_size))
		return true;
	if (bytes != MAP_FAILED)
		munmap(bytes, (size_t)status.st_size);
	*elf = (struct upmu_elf){0};
	return false;
}

void upmu_elf_unmap(struct upmu_elf *elf)
{
	if (elf->bytes)
		munmap((void *)elf->bytes, elf->size);
	elf->bytes = NULL;
}

size_t upmu_mapped_build_id(pid_t pid, const char *path, uint8_t id[static UPMU_BUILD_ID_BYTES])
{
	struct upmu_elf elf;

	if (strcmp(path, VDSO) == 0)
		return open_vdso(&elf) ? build_id_of(&elf, id) : 0;
	if (*path != '/' || upmu_starts_with(path, "//") || upmu_starts_with(path, "/dev/"))
		return 0;

	int fd = open_mapped(pid, path);
	if (fd < 0)
		return 0;

	size_t length = upmu_elf_map(&elf, fd) ? build_id_of(&elf, id) : 0;
	upmu_elf_unmap(&elf);
	close(fd);
	return length;
}

size_t upmu_kernel_build_id(uint8_t id[static UPMU_BUILD_ID_BYTES])
{
	uint8_t notes[4096];
	int fd = upmu_os_open("/sys/kernel/notes", 0);
	ssize_t count = fd < 0 ? 0 : read(fd, notes, sizeof notes);
	Elf64_Nhdr note;

	if (fd >= 0)
		close(fd);
	for (uint64_t at = 0; count > 0 && at + sizeof note <= (size_t)count;) {
		memcpy(&note, notes + at, sizeof note);

		uint64_t name = at + sizeof note, body = name + (note.n_namesz + 3ULL) / 4 * 4;
		at = body + (note.n_descsz + 3ULL) / 4 * 4;
		if (at <= (size_t)count && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
		    memcmp(notes + name, "GNU", 4) == 0 && note.n_descsz <= UPMU_BUILD_ID_BYTES) {
			memcpy(id, notes + body, note.n_descsz);
			return note.n_descsz;
		}
	}
	return 0;
}

/* ADDRESS TYPE NAME, and perhaps a tab and the module. */
static bool take_symbol(char *line, void *context)
{
	struct symbol_search *search = context;
	const char *at = line;
	uint64_t address;

	line[strcspn(line, "\t")] = '\0';
	if (upmu_scan_number(&at, 16, &address) < 0)
		return false;
	if (search->is_found && address != search->start) {
		search->end = upmu_most(address, search->start);
		return true;
	}
	if (!search->is_found && strcmp(after_word(after_word(line)), search->name) == 0)
		*search = (struct symbol_search){search->name, true, address, address};
	return search->is_found && !address;
}

int upmu_kernel_symbol(const char *name, uint64_t *start, uint64_t *end)
{
	struct symbol_search search = {.name = name};
	int result = upmu_os_each_line("/proc/kallsyms", take_symbol, &search);

	*start = search.start;
	*end = search.end;
	return result < 0 || (search.is_found && !search.start) ? -EACCES
	       : search.is_found                                ? 0
	                                                        : -ENOENT;
}

static int write_whole(const char *path, const struct upmu_elf *elf)
{
	const char *scratch = UPMU_PATH("%s.%d", path, gettid());
	int fd = open(scratch, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd < 0)
		return -errno;

	int result = write(fd, elf->bytes, elf->size) == (ssize_t)elf->size ? 0 : -ENOSPC;
	close(fd);
	if (result == 0 && rename(scratch, path) < 0)
		result = -errno;
	if (result < 0)
		unlink(scratch);
	return result;
}

int upmu_cache_vdso(const char *cache)
{
	uint8_t id[UPMU_BUILD_ID_BYTES];
	char text[2 * UPMU_BUILD_ID_BYTES + 1] = "";
	struct upmu_elf elf;
	size_t length = open_vdso(&elf) ? build_id_of(&elf, id) : 0;

	for (size_t i = 0; i < length; i++)
		(void)snprintf(text + 2 * i, 3, "%02x", id[i]);

	const char *link = UPMU_PATH("%s/.build-id/%.2s/%s", cache, text, text + 2);
	if (!length || upmu_os_exists(UPMU_PATH("%s/vdso", link)) == 0)
		return 0;

	const char *folders[] = {
		cache,
		UPMU_PATH("%s/.build-id", cache),
		UPMU_PATH("%s/.build-id/%.2s", cache, text),
		UPMU_PATH("%s/" VDSO, cache),
		UPMU_PATH("%s/" VDSO "/%s", cache, text),
	};
	for (size_t i = 0; i < UPMU_LENGTH(folders); i++)
		if (mkdir(folders[i], 0755) < 0 && errno != EEXIST)
			return -errno;

	int result = write_whole(UPMU_PATH("%s/" VDSO "/%s/vdso", cache, text), &elf);
	if (result == 0 && symlink(UPMU_PATH("../../" VDSO "/%s", text), link) < 0 &&
	    errno != EEXIST)
		result = -errno;
	return result;
}
